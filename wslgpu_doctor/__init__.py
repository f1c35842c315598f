"""Why a GPU program takes minutes to start. The public interface is `wslgpu_doctor.api`."""

__version__ = "0.2.0"

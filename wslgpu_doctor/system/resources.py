"""How many compiling processes this machine has room for."""

from pathlib import Path

from wslgpu_doctor.model import Gpu
from wslgpu_doctor.plumbing.units import GIB, MIB
from wslgpu_doctor.system import native

# A worker was measured at 400 MB of RAM and 526 MiB of GPU memory; the largest modules need more.
_RAM_PER_WORKER = 700 * MIB
_GPU_MEMORY_PER_WORKER = 600 * MIB
# Left for the desktop and for whatever else is running.
_RESERVE = GIB
usable_cores = native.host.usable_cores


def spare_cores() -> int:
    """Those beside a program that keeps one busy. At least one."""
    return max(usable_cores() - 1, 1)


def affordable_workers(wanted: int, gpu: Gpu, root: Path = Path("/")) -> int:
    """How many of the wanted compiling processes fit in free RAM and free GPU memory. At least one."""
    limits = [wanted, (native.host.available_memory(root) - _RESERVE) // _RAM_PER_WORKER]
    if gpu.memory_free is not None:
        limits.append((gpu.memory_free - _RESERVE) // _GPU_MEMORY_PER_WORKER)
    return max(min(limits), 1)

"""The choice of the system. mypy runs once for each, which holds both sides to the same functions."""

import sys

DRIVER_IS_MEASURED = sys.platform != "win32"
LOADS_DLLS = sys.platform == "win32"

TYPE_CHECKING = False
if TYPE_CHECKING:
    if sys.platform == "win32":
        from wslgpu_doctor.system.windows import (
            access,
            activity,
            descriptors,
            folders,
            host,
            identity,
            job,
            launching,
            mappings,
            processes,
            sockets,
            stacks,
            streams,
        )  # fmt: skip
    else:
        from wslgpu_doctor.system.linux import (
            access,
            activity,
            descriptors,
            folders,
            host,
            identity,
            job,
            launching,
            mappings,
            processes,
            sockets,
            stacks,
            streams,
        )  # fmt: skip

__all__ = [
    "access", "activity", "descriptors", "folders", "host", "identity", "job", "launching", "mappings", "processes",
    "sockets", "stacks", "streams",
]  # fmt: skip


def _load(name: str) -> object:
    """Each module is imported when it is first asked for, since every `run` waits for the tool's imports."""
    if name not in __all__:
        raise AttributeError(name)
    system = "windows" if sys.platform == "win32" else "linux"
    globals()[name] = __import__(f"{__package__}.{system}.{name}", fromlist=[name])
    return globals()[name]


# Hidden from mypy, which would otherwise accept any name.
globals()["__getattr__"] = _load

"""The calls of the probes and the hook that only Linux has."""

from __future__ import annotations

import os
import time

# Importing typing would cost a traced program milliseconds.
TYPE_CHECKING = False
if TYPE_CHECKING:
    import ctypes
    from collections.abc import Callable

DRIVER = "libcuda.so.1"
# The same clock as time.monotonic, in every process.
clock = time.perf_counter
_PR_SET_PDEATHSIG, _PR_SET_PTRACER = 1, 0x59616D61
_SIGKILL = 9


def tools_clock(epoch: int) -> Callable[[], float]:
    """The tool's time.monotonic, which was zero at that time.time_ns."""
    return clock


def take_turn(descriptor: int) -> None:
    """Before appending to a file. Here a single write is never mixed with another."""


def admit_tracer(pid: int) -> None:
    """Yama lets a process be traced only by its ancestors, and by the one it names here and that one's children."""
    if os.path.exists("/proc/sys/kernel/yama/ptrace_scope"):
        _prctl(_PR_SET_PTRACER, pid)


def submit_to_tool() -> None:
    """A probe dies with the tool, and lets it read its stack."""
    _prctl(_PR_SET_PDEATHSIG, _SIGKILL)
    admit_tracer(os.getppid())


def load_library(name: str) -> tuple[ctypes.CDLL, str]:
    import ctypes

    library = ctypes.CDLL(name)
    # A handle is the loader's `struct link_map`, whose second field is the path.
    return library, os.fsdecode(ctypes.cast(library._handle, ctypes.POINTER(ctypes.c_char_p))[1])


def mapped_libraries() -> list[str]:
    with open("/proc/self/maps", "rb") as maps:
        return sorted({os.fsdecode(line.split(None, 5)[-1].rstrip(b"\n")) for line in maps if b"/lib" in line})


def given_variables() -> dict[str, str]:
    """Those that the process was started with, whatever has changed since."""
    with open("/proc/self/environ", "rb") as file:
        return dict(entry.split("=", 1) for entry in os.fsdecode(file.read()).split("\0") if "=" in entry)


def is_running(pid: int) -> bool:
    """One that has ended, and has not been waited for, has no working folder."""
    return os.path.exists(f"/proc/{pid}/cwd")


def is_open(descriptor: int) -> bool:
    return os.path.lexists(f"/proc/self/fd/{descriptor}")


def flags_of_open_files() -> list[int]:
    """Those of regular files, other than the standard streams."""
    flags = []
    for number in os.listdir("/proc/self/fd"):
        if int(number) > 2 and os.path.isfile(f"/proc/self/fd/{number}"):
            with open(f"/proc/self/fdinfo/{number}") as info:
                flags.append(int(info.read().partition("flags:")[2].split()[0], 8))
    return flags


def _prctl(option: int, argument: int) -> None:
    # ctypes itself would cost several milliseconds, and import modules that a traced program may shadow.
    native = __import__("_ctypes")
    native.call_function(native.dlsym(native.dlopen(None), "prctl"), (option, argument, 0, 0, 0))

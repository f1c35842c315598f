"""The calls of the probes and the hook that only Windows has."""

from __future__ import annotations

import _winapi
import msvcrt
import os
import time

# Importing ctypes would cost a traced program milliseconds, and the hook does not need it.
TYPE_CHECKING = False
if TYPE_CHECKING:
    import ctypes
    from collections.abc import Callable

DRIVER = "nvcuda.dll"
_LOAD_WITH_ALTERED_SEARCH_PATH = 0x8
_SEM_FAILCRITICALERRORS, _SEM_NOGPFAULTERRORBOX = 0x1, 0x2
_MOST_MODULES = 8192
# Python 3.7 has no name for it.
_SYNCHRONIZE = 0x100000
# Far beyond the end of the file, where a lock hinders no reader.
_LOCKED_BYTE, _MOST_TRIES = 1 << 30, 200


def clock() -> float:
    """The tool's perf_counter. Before Python 3.10, that of Windows starts anew in each process."""
    import ctypes

    ticks, per_second = ctypes.c_int64(), ctypes.c_int64()
    ctypes.windll.kernel32.QueryPerformanceCounter(ctypes.byref(ticks))
    ctypes.windll.kernel32.QueryPerformanceFrequency(ctypes.byref(per_second))
    return ticks.value / per_second.value


def tools_clock(epoch: int) -> Callable[[], float]:
    """The tool's time.monotonic, which was zero at that time.time_ns. Each Python has its own source for that."""
    now, offset = time.perf_counter, (time.time_ns() - epoch) / 1e9 - time.perf_counter()
    return lambda: now() + offset


def take_turn(descriptor: int) -> None:
    """Before appending to a file, which is a seek and a write here. The lock ends when the file is closed."""
    os.lseek(descriptor, _LOCKED_BYTE, os.SEEK_SET)
    for _ in range(_MOST_TRIES):
        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
            return
        except OSError:
            time.sleep(0.001)


def is_running(pid: int) -> bool:
    try:
        handle = _winapi.OpenProcess(_SYNCHRONIZE, False, pid)
    except OSError:
        return False
    try:
        return _winapi.WaitForSingleObject(handle, 0) == _winapi.WAIT_TIMEOUT
    finally:
        _winapi.CloseHandle(handle)


def submit_to_tool() -> None:
    """A damaged DLL or a crash must not wait behind a dialog box. The tool's Job object does the rest."""
    msvcrt.SetErrorMode(_SEM_FAILCRITICALERRORS | _SEM_NOGPFAULTERRORBOX)


def load_library(name: str) -> tuple[ctypes.CDLL, str]:
    """By TensorFlow's call. From Python 3.8 on, ctypes would not search PATH."""
    import ctypes

    load = ctypes.WinDLL("kernel32", use_last_error=True).LoadLibraryExW
    load.restype = ctypes.c_void_p
    handle = load(name, None, _LOAD_WITH_ALTERED_SEARCH_PATH)
    if not handle:
        error = ctypes.WinError(ctypes.get_last_error())
        raise OSError(f"Could not load dynamic library '{name}': {error}")
    return ctypes.CDLL(name, handle=handle), _winapi.GetModuleFileName(handle)


def mapped_libraries() -> list[str]:
    import ctypes

    handles, this_process = (ctypes.c_void_p * _MOST_MODULES)(), ctypes.c_void_p(-1)
    ctypes.windll.kernel32.K32EnumProcessModules(this_process, handles, ctypes.sizeof(handles), (ctypes.c_int * 1)())
    return sorted(os.path.realpath(_winapi.GetModuleFileName(handle)) for handle in handles if handle)


def given_variables() -> dict[str, str]:
    """Those of CUDA that the process was started with, whatever has changed since."""
    import json

    return dict(json.loads(os.environ["WSLGPU_DOCTOR_GIVEN"]))

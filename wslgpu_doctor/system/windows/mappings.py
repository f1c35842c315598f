"""The code and the files that a process has mapped."""

import contextlib
import ctypes
import os
import time
from ctypes.wintypes import BOOL, DWORD, HANDLE, HMODULE, LPVOID

import psutil

from wslgpu_doctor.system.windows.descriptors import open_files
from wslgpu_doctor.system.windows.win32 import READ_MEMORY, function, opened_process, path_of_module

_MOST_MODULES = 8192
# Listing open files pauses the process, so that may take only this share of the time.
_LISTING_SHARE = 0.02
_SETTLING_SECONDS = 1

_list_modules = function("kernel32", "K32EnumProcessModules", BOOL, HANDLE, LPVOID, DWORD, LPVOID)
# Asking for one module's path walks the whole list, so they are kept, by process and address.
_paths: dict[tuple[int, int], str] = {}
_listed: dict[int, tuple[float, tuple[str, ...]]] = {}


def mapped_files(pid: int) -> list[str]:
    """The program and its libraries, by their real paths. Empty once it has ended."""
    modules, size, found = (HMODULE * _MOST_MODULES)(), DWORD(), []
    # The list cannot be read while the process is starting, or is changing it.
    with contextlib.suppress(OSError), opened_process(pid, READ_MEMORY) as process:
        _list_modules(process, modules, ctypes.sizeof(modules), ctypes.byref(size))
        for module in filter(None, modules[: size.value // ctypes.sizeof(HMODULE)]):
            if (pid, module) not in _paths:
                _paths[pid, module] = os.path.realpath(path_of_module(process, module))
            found.append(_paths[pid, module])
    return found


def files_in_use(pid: int) -> tuple[str, ...]:
    """Those that it has open or mapped, largest first, without libraries."""
    started = time.perf_counter()
    # One that is still being made must not be paused.
    if started >= _listed.setdefault(pid, (started + _SETTLING_SECONDS, ()))[0]:
        paths = {*(file.path for file in open_files(pid) or ()), *resident_kilobytes(pid)}
        sizes = {}
        for path in (path for path in paths if not path.lower().endswith((".dll", ".pyd", ".exe", ".nls", ".mui"))):
            with contextlib.suppress(OSError):
                sizes[path] = os.path.getsize(path)
        due = started + (time.perf_counter() - started) / _LISTING_SHARE
        _listed[pid] = due, tuple(sorted(filter(sizes.get, sizes), key=lambda path: -sizes[path]))
    return _listed[pid][1]


def resident_kilobytes(pid: int) -> dict[str, int]:
    """Windows tells only how much of each file is mapped, and not how much has been touched."""
    with contextlib.suppress(psutil.Error, OSError):
        return {each.path: each.rss // 1024 for each in psutil.Process(pid).memory_maps()}
    return {}


def shares_files_and_user(pid: int) -> bool:
    """Whether its paths mean here what they mean to it, and what is written here is its own."""
    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).username() == psutil.Process().username()
    return False

"""The files that a process has open. psutil's list lacks their modes, and is documented to lack drives other than C."""

import contextlib
import ctypes
import msvcrt
import os
import re
import stat
import threading
from collections.abc import Iterator
from ctypes.wintypes import BOOL, DWORD, HANDLE, INT, LONG, LPVOID, ULONG
from typing import NamedTuple

import psutil

from wslgpu_doctor.system.windows.win32 import close_handle, function, opened_process, path_of_file

_DUPLICATE_HANDLES, _SAME_ACCESS = 0x40, 0x2
_THIS_PROCESS, _DISK_FILE, _WRITE_DATA = -1, 1, 0x2
# Handles are multiples of four. Where their count is not known, as under Wine, a gap this long ends the search.
_LONGEST_GAP, _HIGHEST_HANDLE, _INVALID_HANDLE = 2048, 1 << 20, 6
_PATIENCE_SECONDS = 2
# The driver's folders hold nothing of the user's, and a file left open there would put a stop off for ever.
_DRIVERS_OWN = re.compile(r"(?i)\\(ProgramData|AppData\\\w+)\\NVIDIA( Corporation)?\\")

_duplicate = function("kernel32", "DuplicateHandle", BOOL, *[HANDLE] * 3, LPVOID, DWORD, BOOL, DWORD, checked=False)
_file_type = function("kernel32", "GetFileType", DWORD, HANDLE, checked=False)
_query_object = function("ntdll", "NtQueryObject", LONG, HANDLE, INT, LPVOID, ULONG, LPVOID, checked=False)


class File(NamedTuple):
    path: str
    status: os.stat_result
    is_writable: bool


def open_files(pid: int) -> list[File] | None:
    """None if they cannot be seen.

    The process is suspended meanwhile. Otherwise it could close a file and fail to rename it, since our copy is open.
    """
    found: list[list[File]] = []

    def read() -> None:
        with contextlib.suppress(OSError, psutil.Error), opened_process(pid, _DUPLICATE_HANDLES) as source:
            found.append(list(filter(None, map(_file, _copies(source, psutil.Process(pid).num_handles())))))

    # A question about a pipe can block while another call waits on it.
    reader = threading.Thread(target=read, daemon=True)
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        try:
            process.suspend()
            reader.start()
            reader.join(_PATIENCE_SECONDS)
        finally:
            process.resume()
    return found[0] if found else None


def written_files(pid: int) -> Iterator[tuple[str, int | None, int]]:
    """Those that it can leave half written, each with its last change, if that is known, and its creation.

    Windows may update a file's time only when it is closed. Raises PermissionError if they cannot be seen.
    """
    if (files := open_files(pid)) is None and psutil.pid_exists(pid):
        raise PermissionError
    streams = [os.fstat(number) for number in (1, 2)]
    for path, status, is_writable in files or ():
        if is_writable and not (_DRIVERS_OWN.search(path) or any(os.path.samestat(status, each) for each in streams)):
            yield path, None, getattr(status, "st_birthtime_ns", status.st_ctime_ns)


def _copies(source: int, count: int) -> Iterator[int]:
    number = last = 0
    copy = HANDLE()
    while (number := number + 4) <= last + 4 * _LONGEST_GAP or (count > 0 and number < _HIGHEST_HANDLE):
        if _duplicate(source, number, _THIS_PROCESS, ctypes.byref(copy), 0, False, _SAME_ACCESS) and copy.value:
            yield copy.value
        elif ctypes.get_last_error() == _INVALID_HANDLE:
            continue
        last, count = number, count - 1


def _file(handle: int) -> File | None:
    """It closes the handle."""
    if _file_type(handle) != _DISK_FILE:
        close_handle(handle)
        return None
    # PUBLIC_OBJECT_BASIC_INFORMATION, whose second field has the rights.
    facts = (ULONG * 14)()
    is_writable = bool(_query_object(handle, 0, facts, ctypes.sizeof(facts), None) or facts[1] & _WRITE_DATA)
    descriptor = msvcrt.open_osfhandle(handle, os.O_RDONLY)
    try:
        status = os.fstat(descriptor)
        return File(path_of_file(handle), status, is_writable) if stat.S_ISREG(status.st_mode) else None
    except OSError:
        # Left out, it could be taken for closed while it is half written.
        if is_writable:
            raise
        return None
    finally:
        os.close(descriptor)

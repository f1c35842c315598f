"""Who may change a file, and who holds it."""

import contextlib
import ctypes
import os
import shutil
from collections.abc import Iterator
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, LPVOID
from pathlib import Path

from wslgpu_doctor.model import UNSEEN_HOLDER
from wslgpu_doctor.system.windows.folders import home_of
from wslgpu_doctor.system.windows.win32 import INVALID_HANDLE, close_handle, create_file, function

_READ_DATA, _ADD_FILE = 0x1, 0x2
_SHARE_NOTHING, _SHARE_ALL = 0, 0x7
_OPEN_EXISTING, _BACKUP_SEMANTICS = 3, 0x02000000
_SHARING_VIOLATION, _WAIT_TIMEOUT = 32, 258

_create_mutex = function("kernel32", "CreateMutexW", HANDLE, LPVOID, BOOL, LPCWSTR)
_release_mutex = function("kernel32", "ReleaseMutex", BOOL, HANDLE)
_wait = function("kernel32", "WaitForSingleObject", DWORD, HANDLE, DWORD, checked=False)


def is_private(folder: Path) -> bool:
    """Windows closes a profile to other users. Elsewhere on a drive, by default, every user may write."""
    return folder.resolve().is_relative_to(home_of(os.environ).resolve())


def make_private(folder: Path) -> None:
    """It takes on the profile's rights."""
    folder.mkdir(parents=True, exist_ok=True)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """One run at a time. A mutex leaves no file behind, and ends with its process."""
    with contextlib.ExitStack() as stack:
        mutex = _create_mutex(None, False, f"wslgpu-doctor {folder.name}")
        stack.callback(close_handle, mutex)
        # In short waits, between which Ctrl-C is heard.
        while _wait(mutex, 100) == _WAIT_TIMEOUT:
            continue
        stack.callback(_release_mutex, mutex)
        yield


def lock_holder(path: str, waiter: int | None = None) -> str:
    """Windows tells that a file is open, and not who has it."""
    return UNSEEN_HOLDER if _error_of_opening(path, _READ_DATA, _SHARE_NOTHING) == _SHARING_VIOLATION else ""


def is_this_user() -> str:
    """A Python expression."""
    return f"os.environ.get('USERNAME') == {os.environ.get('USERNAME')!a}"


def other_owner(folder: Path) -> tuple[int, int] | None:
    """An administrator's terminal keeps the user's own account."""
    return None


def inherit_owner(new: Path, original: Path | None = None) -> None:
    """A new file takes on its folder's rights by itself."""


def may_add_files(folder: Path) -> bool:
    """os.access knows nothing of access control lists."""
    return not _error_of_opening(str(folder), _ADD_FILE, _SHARE_ALL)


def link(original: Path, name: Path) -> None:
    """A symbolic link needs a privilege, and a hard link cannot cross drives."""
    # Another process may evict it meanwhile.
    with contextlib.suppress(FileNotFoundError):
        try:
            os.link(original, name)
        except OSError:
            shutil.copyfile(original, name)


def _error_of_opening(path: str, rights: int, sharing: int) -> int:
    handle = create_file(path, rights, sharing, None, _OPEN_EXISTING, _BACKUP_SEMANTICS, None)
    if handle == INVALID_HANDLE:
        return ctypes.get_last_error()
    close_handle(handle)
    return 0

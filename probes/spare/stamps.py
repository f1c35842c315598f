"""Whether a file or a folder is still as it was."""

from __future__ import annotations

# By their own names, which the spare's shims pass over.
from _io import open as _open
from os import getcwd, listdir, readlink, sep, stat
from os import name as _system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .records import Listing

_KIND, _FOLDER = 0o170000, 0o040000


def of_file(path: str) -> Any:
    """None if there is none. Of a folder, only that it is there."""
    try:
        status = stat(path)
    except (OSError, ValueError):
        return None
    # Installers keep a file's time, but cannot set that of the last change to its entry.
    # Windows gives the time of its creation there.
    changed = max(status.st_ctime_ns, status.st_mtime_ns * (_system == "nt"))
    return "folder" if status.st_mode & _KIND == _FOLDER else (status.st_mtime_ns, changed, status.st_size)


def is_newer(stamp: object, moment: float) -> bool:
    """`moment` is by the wall clock."""
    return isinstance(stamp, tuple) and stamp[1] > moment * 1e9


def is_link(path: str) -> bool:
    try:
        return bool(readlink(path))
    except (OSError, ValueError):
        return False


def of_folder(path: str) -> Listing:
    try:
        return stat(path).st_mtime_ns, set(listdir(path)) - {"__pycache__"}
    except (OSError, ValueError):
        return 0, set()


def changed_entries(path: str, stamp: Listing) -> set[str]:
    try:
        if stat(path).st_mtime_ns == stamp[0]:
            return set()
    except OSError:
        pass
    return of_folder(path)[1] ^ stamp[1]


def short_name(path: str) -> str:
    """For a reason in the history. A file keeps its folders within a package or the project."""
    path, project = path.replace(sep, "/"), getcwd().replace(sep, "/") + "/"
    starts = ("/site-packages/", "/dist-packages/", project)
    return path.rpartition(next((start for start in starts if start in path), "/"))[2]


def read(path: str) -> bytes:
    """Empty for a file that cannot be read."""
    try:
        with _open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""

"""The files that processes have open, and who holds a lock."""

import contextlib
import ctypes
import fcntl
import os
import re
import stat
import struct
from collections.abc import Iterator

import psutil

from wslgpu_doctor.model import UNSEEN_HOLDER
from wslgpu_doctor.plumbing.files import read_text

_STATX_BTIME = 0x800


def descriptors(pid: int) -> dict[int, str]:
    """What each leads to: a path, or a name such as socket:[1234]."""
    found = {}
    with contextlib.suppress(OSError):
        for number in os.listdir(f"/proc/{pid}/fd"):
            with contextlib.suppress(OSError):
                found[int(number)] = os.readlink(f"/proc/{pid}/fd/{number}")
    return found


def written_files(pid: int) -> Iterator[tuple[str, int | None, int]]:
    """Those that it can leave half written, each with its last change and its creation."""
    for number, path in descriptors(pid).items():
        match = re.search(r"flags:\s*(\d+)", read_text(f"/proc/{pid}/fdinfo/{number}"))
        flags = int(match[1], 8) if match else 0
        if number > 2 and flags & os.O_ACCMODE and not flags & os.O_APPEND:
            with contextlib.suppress(OSError):
                status = os.stat(f"/proc/{pid}/fd/{number}")
                if (
                    stat.S_ISREG(status.st_mode)
                    and status.st_nlink
                    and not path.startswith(("/dev/", "/proc/", "/sys/"))
                ):
                    yield path, status.st_mtime_ns, _birth(path)


def lock_holder(path: str, waiter: int | None = None) -> str:
    """The process that has locked this file, or else one that has it open. Empty only if it has none."""
    try:
        status = os.stat(path)
    except OSError:
        return UNSEEN_HOLDER
    # The table gives a device that differs from the file's own under overlayfs and btrfs.
    locks = re.findall(rf"(?m)^\d+: [A-Z].* (\d+) \w+:\w+:{status.st_ino} ", read_text("/proc/locks"))
    real = os.path.realpath(path)
    for pid in dict.fromkeys([*map(int, locks), *psutil.pids()]):
        if pid != waiter and real in descriptors(pid).values():
            return f"{pid} ({read_text(f'/proc/{pid}/comm').strip()})"
    # Whoever made the file holds it, and another user's open files are hidden.
    return next(iter(locks), "" if status.st_uid == os.geteuid() and _is_unlocked(path) else UNSEEN_HOLDER)


def _is_unlocked(path: str) -> bool:
    """A lock that the kernel keeps ends with its holder. So it proves one, even in another container."""
    try:
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _birth(path: str) -> int:
    """Zero where the file system or the C library does not tell. os.stat has no such field on Linux."""
    answer = ctypes.create_string_buffer(256)
    statx = getattr(ctypes.CDLL(None), "statx", None)
    if statx is None or statx(0, os.fsencode(path), 0, _STATX_BTIME, answer):
        return 0
    known, seconds, nanoseconds = struct.unpack_from("I76xqI", answer)
    return int(seconds * 10**9 + nanoseconds) if known & _STATX_BTIME else 0

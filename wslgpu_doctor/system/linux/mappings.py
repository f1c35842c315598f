"""The code that a process has mapped. psutil's memory_maps costs fifty times as much as reading the list here."""

import contextlib
import os
import re

from wslgpu_doctor.plumbing.files import read_bytes
from wslgpu_doctor.system.linux.descriptors import descriptors

_CODE = re.compile(rb" r-xp \S+ \S+ \d+ +(/.*)")
_LIBRARY = re.compile(r"\.so(\.\d[^/]*)?$")
_RESIDENT = re.compile(rb"^\S+ \S{4} \S+ \S+ \d+ +(/.*)\n(?:[A-Z].*\n)*?Rss: +(\d+)", re.MULTILINE)


def mapped_files(pid: int) -> list[str]:
    """The program and its libraries, by their real paths. Empty once it has ended."""
    return [os.fsdecode(path) for path in dict.fromkeys(_CODE.findall(read_bytes(f"/proc/{pid}/maps")))]


def files_in_use(pid: int) -> tuple[str, ...]:
    """Those that it has open or mapped, largest first, without libraries."""
    mapped = map(os.fsdecode, re.findall(rb" \d+ +(/.*)", read_bytes(f"/proc/{pid}/maps")))
    paths = {path for path in (*mapped, *descriptors(pid).values()) if not _LIBRARY.search(path)}
    sizes = {}
    for path in paths:
        with contextlib.suppress(OSError):
            sizes[path] = os.path.getsize(path) if path.startswith("/") else 0
    return tuple(sorted(filter(sizes.get, sizes), key=lambda path: -sizes[path]))


def resident_kilobytes(pid: int) -> dict[str, int]:
    """How much of each file the process has touched."""
    sizes: dict[str, int] = {}
    for name, size in _RESIDENT.findall(read_bytes(f"/proc/{pid}/smaps")):
        path = os.fsdecode(name)
        sizes[path] = sizes.get(path, 0) + int(size)
    return sizes


def shares_files_and_user(pid: int) -> bool:
    """Whether its paths mean here what they mean to it, and what is written here is its own."""
    try:
        return os.path.samefile("/", f"/proc/{pid}/root") and os.stat(f"/proc/{pid}").st_uid == os.geteuid()
    except OSError:
        return False

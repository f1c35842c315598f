"""What kind of Windows this is. `root` is taken only because Linux's functions take it."""

import contextlib
import ctypes
import os
import sys
from collections.abc import Mapping
from ctypes.wintypes import BOOL, DWORD, LPCWSTR, LPVOID, LPWSTR, MAX_PATH, UINT
from pathlib import Path
from typing import Literal

import psutil

from wslgpu_doctor.model import Host, Place, PlaceKind
from wslgpu_doctor.plumbing.shell_syntax import ShellSyntax
from wslgpu_doctor.system.file_timing import seconds_per_file
from wslgpu_doctor.system.windows.folders import cache_path
from wslgpu_doctor.system.windows.win32 import function

_SHELLS: dict[str, ShellSyntax] = {"cmd": "cmd", "powershell": "powershell", "pwsh": "powershell"}
_DRIVE_REMOTE = 4

_drive_type = function("kernel32", "GetDriveTypeW", UINT, LPCWSTR, checked=False)
_describe_volume = function(
    "kernel32", "GetVolumeInformationW", BOOL, LPCWSTR, LPWSTR, DWORD, *[LPVOID] * 3, LPWSTR, DWORD, checked=False
)


def read_host(
    environ: Mapping[str, str], *, environment: Path | None = None, working_folder: Path | None = None
) -> Host:
    places = (
        _place("environment", environment),
        _place("working folder", working_folder),
        _place("cache", cache_path(environ)),
    )
    return Host(
        platform="windows",
        kernel=".".join(map(str, sys.getwindowsversion()[:3])),
        cores=usable_cores(),
        memory_bytes=psutil.virtual_memory().total,
        places=tuple(filter(None, places)),
        shell=shell_syntax(environ),
    )


def shell_syntax(environ: Mapping[str, str]) -> ShellSyntax:
    """That of the nearest shell above this process. No variable tells, since each shell inherits the other's."""
    with contextlib.suppress(psutil.Error, OSError):
        for parent in psutil.Process().parents():
            if syntax := _SHELLS.get(Path(*parent.cmdline()[:1]).stem.lower()):
                return syntax
    return "powershell"


def usable_cores(root: Path | None = None) -> int:
    # Windows gives no mask for a process that spans more than 64 cores.
    return len(psutil.Process().cpu_affinity()) or os.cpu_count() or 1


def available_memory(root: Path | None = None) -> int:
    return psutil.virtual_memory().available


def numa_node(pci_bus_id: str | None, root: Path) -> str | None:
    return None


def place_kind(path: Path, *, on_wsl: bool = False, in_container: bool = False) -> tuple[str, PlaceKind]:
    """The file system under a path, and what kind it is."""
    drive, name = path.absolute().anchor, ctypes.create_unicode_buffer(MAX_PATH + 1)
    _describe_volume(drive, None, 0, None, None, None, name, len(name))
    return name.value, "network" if _drive_type(drive) == _DRIVE_REMOTE else "local"


def _place(role: Literal["environment", "working folder", "cache"], path: Path | None) -> Place | None:
    if path is None:
        return None
    file_system, kind = place_kind(path)
    seconds = seconds_per_file(path) if kind == "network" else None
    return Place(role=role, path=str(path), file_system=file_system, kind=kind, seconds_per_file=seconds)

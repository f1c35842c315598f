"""Where this system keeps a user's things."""

import os
from collections.abc import Mapping
from pathlib import Path

from wslgpu_doctor.plumbing.files import nearest_existing
from wslgpu_doctor.system import native

home_of = native.folders.home_of
cache_path = native.folders.cache_path
record_path = native.folders.record_path
temporary_folder = native.folders.temporary_folder
is_private = native.access.is_private
make_private = native.access.make_private


def abbreviated(path: Path, environ: Mapping[str, str]) -> str:
    home = home_of(environ)
    return str("~" / path.relative_to(home) if path.is_relative_to(home) else path)


def expanded(path: str, environ: Mapping[str, str]) -> Path:
    return home_of(environ) / path[2:] if path[:2] in ("~", "~/", f"~{os.sep}") else Path(path)


def is_writable(folder: Path) -> bool:
    """Whether files can be added to it, or it can be made."""
    nearest = nearest_existing(folder)
    return os.path.isdir(nearest) and native.access.may_add_files(nearest)

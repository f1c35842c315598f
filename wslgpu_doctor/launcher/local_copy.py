"""The trade-off for weight-loading: a copy on the local disk of the hub's models that lie on a slow one."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from wslgpu_doctor.launcher.history import History
from wslgpu_doctor.launcher.prefetch import model_files
from wslgpu_doctor.plumbing.files import files_under
from wslgpu_doctor.plumbing.units import binary_size
from wslgpu_doctor.remedy.edits import record_caches
from wslgpu_doctor.remedy.record import Filled
from wslgpu_doctor.system.folders import abbreviated, home_of, make_private
from wslgpu_doctor.system.native import host

# Left free on the local disk.
_MARGIN_BYTES = 2 << 30


def remote_models(history: History, environ: Mapping[str, str]) -> list[Path]:
    """Only the hub's models: HF_HUB_CACHE can redirect those, while any other path is written in the program."""
    models = {Path(found[1]) for path in model_files(history) if (found := re.match(r"(.*/models--[^/]+)/", path))}
    return sorted(model for model in models if _is_remote(model, environ))


def local_copy(history: History, environ: Mapping[str, str], say: Callable[[str], None]) -> dict[str, str]:
    """The hub's other entries are links, so that the program finds all that it found before."""
    folder = home_of(environ) / ".cache" / "wslgpu-doctor" / history.path.name
    models = [] if _is_remote(folder, environ) else remote_models(history, environ)
    for model in (
        model for model in models if (folder / model.name).is_symlink() or not (folder / model.name).exists()
    ):
        make_private(folder)
        size = sum(file.lstat().st_size for file in files_under(model))
        if shutil.disk_usage(folder).free < size + _MARGIN_BYTES:
            say(f"{model.name} is not copied, since the local disk has no room for {binary_size(size)}")
            continue
        say(f"copying {binary_size(size)} to {folder}, once")
        record_caches([Filled(kind="folder", path=abbreviated(folder, environ))], environ)
        try:
            _copy(model, folder)
        except OSError:
            say(f"{model.name} could not be copied, so it is read where it is")
            continue
        if not (folder / ".origin").exists():
            (folder / ".origin").symlink_to(model.parent)
    for entry in (folder / ".origin").resolve().glob("*--*"):
        if not os.path.lexists(folder / entry.name):
            (folder / entry.name).symlink_to(entry)
    return {"HF_HUB_CACHE": str(folder)} if (folder / ".origin").exists() else {}


def _copy(model: Path, folder: Path) -> None:
    """Under another name at first, so that a copy that is cut short is never used."""
    with tempfile.TemporaryDirectory(prefix=".", dir=folder) as scratch:
        partial = shutil.copytree(model, Path(scratch, model.name), symlinks=True)
        (folder / model.name).unlink(missing_ok=True)
        partial.rename(folder / model.name)


def _is_remote(path: Path, environ: Mapping[str, str]) -> bool:
    on_wsl = host.read_host(environ).is_wsl
    file_system, place = host.place_kind(path, on_wsl=on_wsl, in_container=False)
    return place in ("windows-drive", "network") or file_system.startswith(("fuse", "9p", "virtiofs"))

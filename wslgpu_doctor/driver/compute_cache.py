"""The driver's compute cache: where it is, what it may hold, and scratch copies that leave it untouched."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from wslgpu_doctor.cuda.variables import LIMIT
from wslgpu_doctor.model import MAX_CACHE_BYTES, Cache, version_numbers
from wslgpu_doctor.plumbing.files import SCRATCH, matching, nearest_existing
from wslgpu_doctor.plumbing.units import GIB, MIB
from wslgpu_doctor.system import native
from wslgpu_doctor.system.folders import cache_path, is_writable

# The default grew from 256 MiB to 1 GiB in a release that NVIDIA does not name. Drivers from before CUDA 12 are
# taken to have the smaller one.
_FIRST_DRIVER_TAKEN_AS_1_GIB = (525,)
# The bytes that a scratch cache began with. Unless they are symbolic links, its first entries look like new ones.
_SHOWN = "WSLGPU_DOCTOR_SHOWN_BYTES"


def read_cache(environ: Mapping[str, str], driver_version: str | None = None) -> Cache:
    path = cache_path(environ)
    setting = environ.get(LIMIT)
    limit = default_limit(driver_version) if setting is None else effective_limit(setting)
    sizes = [status.st_size for _, status in cache_entries(path)]
    nearest = nearest_existing(path)
    spares = native.folders.spare_cache_paths(environ)
    return Cache(
        path=str(path),
        limit_bytes=limit,
        limit_setting=setting,
        limit_valid=_is_valid(setting),
        used_bytes=sum(sizes),
        entries=len(sizes),
        disabled=_is_disabled(environ),
        writable=_takes_entries(path),
        spare_path=None if _takes_entries(path) else next((str(each) for each in spares if _takes_entries(each)), None),
        disk_free_bytes=shutil.disk_usage(nearest).free if os.path.exists(nearest) else None,
    )


def keeps_entries(environ: Mapping[str, str]) -> bool:
    """Without reading the entries, of which there may be thousands."""
    is_on = _is_valid(environ.get(LIMIT)) and not _is_disabled(environ)
    return is_on and _takes_entries(cache_path(environ))


def _is_valid(setting: str | None) -> bool:
    return (
        setting is None
        or (limit := effective_limit(setting)) >= 256 * MIB
        or (limit > 0 and setting.strip().isdecimal())
    )


def _is_disabled(environ: Mapping[str, str]) -> bool:
    return _leading_number(environ.get("CUDA_CACHE_DISABLE", "")) == 1


def _takes_entries(path: Path) -> bool:
    return is_writable(path) and (not os.path.exists(path / "index") or os.access(path / "index", os.W_OK))


def default_limit(driver_version: str | None) -> int:
    old = driver_version is not None and version_numbers(driver_version) < _FIRST_DRIVER_TAKEN_AS_1_GIB
    return 256 * MIB if old else GIB


def effective_limit(setting: str) -> int:
    """The driver reads leading decimal digits only, so 4G is four bytes. A negative number wraps around."""
    number = _leading_number(setting)
    return MAX_CACHE_BYTES if number < 0 else min(number, MAX_CACHE_BYTES)


def cache_entries(path: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """They lie two one-digit folders down, so a path such as /tmp is cheap to read too."""
    for entry in matching(path, "[0-9a-f]/[0-9a-f]/*"):
        # Another process may evict it meanwhile.
        with contextlib.suppress(OSError):
            yield entry, entry.stat()


@contextlib.contextmanager
def scratch_cache(environ: Mapping[str, str], *, showing: Path | None) -> Iterator[dict[str, str]]:
    """Variables for a child whose cache is a throwaway folder.

    It holds links to the entries of `showing`, and has room for all that the child compiles. Linux's driver replaces
    a damaged entry's link rather than writing through it.
    """
    with tempfile.TemporaryDirectory(prefix=SCRATCH, ignore_cleanup_errors=True) as folder:
        variables = {**environ, "CUDA_CACHE_PATH": folder, LIMIT: str(MAX_CACHE_BYTES)}
        variables.pop("CUDA_CACHE_DISABLE", None)
        variables.pop(_SHOWN, None)
        for entry, _ in cache_entries(showing) if showing else ():
            link = Path(folder, *entry.parts[-3:])
            link.parent.mkdir(parents=True, exist_ok=True)
            native.access.link(entry, link)
        # Without an index, the driver empties a cache at its first store. It rewrites the index, so that is a copy.
        with contextlib.suppress(OSError):
            if showing:
                shutil.copyfile(showing / "index", Path(folder, "index"))
        yield variables | {_SHOWN: str(compiled_bytes(variables))}


def compiled_bytes(scratch: Mapping[str, str]) -> int:
    """What the driver has added to a scratch cache."""
    sizes = (status.st_size for entry, status in cache_entries(cache_path(scratch)) if not entry.is_symlink())
    return max(sum(sizes) - int(scratch.get(_SHOWN, 0)), 0)


def _leading_number(text: str) -> int:
    match = re.match(r"\s*([+-]?[0-9]{1,30})", text)
    return int(match[1]) if match else 0

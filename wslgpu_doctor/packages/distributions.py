"""The installed distributions, and the binaries that belong to each."""

import csv
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from email.parser import HeaderParser
from importlib import metadata
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec
from packaging.utils import canonicalize_name

from wslgpu_doctor.binaries.binary import LINUX_LIBRARY, WINDOWS_BINARY
from wslgpu_doctor.model import Package
from wslgpu_doctor.packages.frameworks import installer_of
from wslgpu_doctor.plumbing.files import files_under, matching, read_bytes, read_text

_CONDA_PLACES = re.compile(r"(bin|lib|targets/[^/]+/lib|Library/bin(/x64)?)/[^/]+")


class Distribution(NamedTuple):
    package: Package
    binaries: list[Path]


class _CondaRecord(msgspec.Struct):
    name: str
    version: str
    files: list[str] = []


class _FolderInfo(msgspec.Struct):
    editable: bool = False


class _DirectUrl(msgspec.Struct):
    url: str
    dir_info: _FolderInfo | None = None


def installed(import_paths: Sequence[str], prefix: Path | None, *, windows: bool) -> list[Distribution]:
    """Those that have binaries for this system. Of two with one name, Python imports the first."""
    found: dict[str, Distribution] = {}
    for folder in import_paths:
        for each in _in_folder(Path(folder), windows):
            if each.binaries:
                found.setdefault(each.package.name, each)
    for each in _of_conda(prefix, windows) if prefix else ():
        found.setdefault(each.package.name, each._replace(binaries=[])).binaries.extend(each.binaries)
    return list(found.values())


def package_of(fields: str, otherwise: str) -> Package:
    """From the text of a METADATA file."""
    headers = HeaderParser().parsestr(fields.partition("\n\n")[0])
    name, version = (str(headers.get(key, "")).strip()[:100] for key in ("Name", "Version"))
    return Package(name=canonicalize_name(name or otherwise), version=version or None)


def _path_of(url: str) -> Path:
    # Slow to import, and few packages are installed from a folder.
    from urllib.request import url2pathname

    return Path(url2pathname(urlsplit(url).path))


def _in_folder(folder: Path, windows: bool) -> Iterator[Distribution]:
    claimed: set[str] = set()
    for record in matching(folder, "*.dist-info", "*.egg-info", "EGG-INFO"):
        distribution = metadata.Distribution.at(record)
        # Distribution.files makes an object of each of an environment's 50,000 files, and then looks each up.
        names = _recorded_files(distribution)
        origin = _direct_url(record)
        source = _path_of(origin.url) if origin and origin.dir_info else None
        editable = bool(origin and origin.dir_info and origin.dir_info.editable)
        paths = [Path(os.path.normpath(folder / name)) for name in names if _may_be_binary(name, windows)]
        if editable or not names:
            tops = read_text(record / "top_level.txt").split() or [re.split("[-.]", record.name)[0]]
            roots = [source, source / "src"] if source and editable else [folder]
            entries = [entry for root in roots for top in tops if top.isidentifier() for entry in _named(root, top)]
            claimed.update(entry.name for entry in entries)
            paths += _under(entries, windows)
        claimed.update(name.partition("/")[0] for name in names)
        if paths := _present(paths):
            fields = read_text(record / "METADATA") or read_text(record / "PKG-INFO") or read_text(record)
            package = msgspec.structs.replace(
                package_of(fields, record.name.partition("-")[0]),
                installer=installer_of(record),
                from_index=origin is None and record.suffix == ".dist-info",
                source_folder=str(source) if source else None,
                editable=editable,
            )
            yield Distribution(package, paths)
    if folder.name in ("site-packages", "dist-packages"):
        yield from _unclaimed([entry for entry in matching(folder, "*") if entry.name not in claimed], windows)


def _recorded_files(distribution: metadata.Distribution) -> list[str]:
    try:
        rows = csv.reader((distribution.read_text("RECORD") or "").splitlines())
        return [row[0].replace("\\", "/") for row in rows if row and "\0" not in row[0]]
    except (OSError, ValueError, csv.Error):
        return []


def _direct_url(record: Path) -> _DirectUrl | None:
    try:
        origin = msgspec.json.decode(read_bytes(record / "direct_url.json"), type=_DirectUrl)
        urlsplit(origin.url)
    except (msgspec.MsgspecError, ValueError):
        return None
    return origin


def _unclaimed(entries: Sequence[Path], windows: bool) -> Iterator[Distribution]:
    """What was copied in by hand goes by its folder's name, together with its .libs folder."""
    groups: dict[str, list[Path]] = {}
    for entry in entries:
        groups.setdefault(canonicalize_name(entry.name.partition(".")[0]), []).append(entry)
    for name, group in groups.items():
        yield Distribution(Package(name=name), _present(_under(group, windows)))


def _of_conda(prefix: Path, windows: bool) -> Iterator[Distribution]:
    """Conda keeps libraries outside site-packages, in packages that pip does not know."""
    for path in matching(prefix, "conda-meta/*.json"):
        try:
            record = msgspec.json.decode(read_bytes(path), type=_CondaRecord)
        except (msgspec.MsgspecError, ValueError):
            continue
        names = [name.replace("\\", "/") for name in record.files]
        paths = [prefix / name for name in names if _CONDA_PLACES.fullmatch(name) and _may_be_binary(name, windows)]
        if paths := _present(paths):
            package = Package(name=record.name, version=record.version, installer="conda", from_index=True)
            yield Distribution(package, paths)


def _named(folder: Path, module: str) -> list[Path]:
    return matching(folder, module, f"{module}.*")


def _under(entries: Iterable[Path], windows: bool) -> list[Path]:
    files = (path for entry in entries for path in (files_under(entry) if os.path.isdir(entry) else [entry]))
    return [path for path in files if _may_be_binary(path.name, windows)]


def _may_be_binary(path: str, windows: bool) -> bool:
    name = path.rpartition("/")[2]
    return bool(WINDOWS_BINARY.search(name)) if windows else "." not in name or bool(LINUX_LIBRARY.search(name))


def _present(paths: Iterable[Path]) -> list[Path]:
    """Slim images remove recorded files. A file with no ending is a program only if it can be run."""
    return [path for path in paths if os.path.isfile(path) and ("." in path.name or os.access(path, os.X_OK))]

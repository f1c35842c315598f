"""Which packages lack bytecode, and why Python does not keep it."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from wslgpu_doctor.causes.no_bytecode import BYTECODE
from wslgpu_doctor.model import Interpreter, WorkCache, version_numbers
from wslgpu_doctor.plumbing.files import matching
from wslgpu_doctor.storage.work_caches import Storage
from wslgpu_doctor.system.folders import home_of, is_writable

# Large enough for their bytecode to matter.
_PACKAGES = ("torch", "tensorflow", "keras", "jax", "transformers", "diffusers", "lightning", "vllm", "sglang", "scipy")


class Compiled(NamedTuple):
    """One module, as the hook reports it."""

    seconds: float
    source: str
    bytecode: str | None
    writing_is_off: bool


def bytecode_of_run(compiled: Sequence[Compiled], python: Interpreter | None, storage: Storage) -> WorkCache:
    lost = [each for each in compiled if not (each.bytecode and os.path.exists(each.bytecode))]
    mostly_lost = sum(each.seconds for each in lost) > sum(each.seconds for each in compiled) / 2
    sources = [each.source for each in (lost if mostly_lost else compiled)]
    folders = sorted({_package_folder(Path(source), python.import_paths if python else ()) for source in sources})
    if mostly_lost:
        return _not_kept(folders, python, storage, writing_is_off=lost[0].writing_is_off)
    in_container = storage.host.container and storage.place(Path(compiled[-1].bytecode or ""))[1] == "ephemeral"
    return WorkCache(
        name=BYTECODE, state="container" if in_container else "lasting", filled=True, folders=tuple(folders)
    )


def bytecode_of_environment(python: Interpreter, storage: Storage) -> list[WorkCache]:
    return bytecode_of_packages(_PACKAGES, python, storage)


def bytecode_of_packages(names: Collection[str], python: Interpreter, storage: Storage) -> list[WorkCache]:
    """Only where it is missing and cannot be kept. Each name is that of a folder or a file on the import path."""
    off = bool(storage.environ.get("PYTHONDONTWRITEBYTECODE"))
    prefix = storage.environ.get("PYTHONPYCACHEPREFIX")

    def lacks_bytecode(package: Path) -> bool:
        source = package if package.suffix == ".py" else package / "__init__.py"
        kept_in = Path(prefix, *source.parent.parts[1:]) if prefix else source.parent / "__pycache__"
        compiled = kept_in / f"{source.stem}.cpython-{''.join(python.version.split('.')[:2])}.pyc"
        return os.path.isfile(source) and not os.path.exists(compiled) and (off or not is_writable(kept_in))

    installed = (entry for path in python.import_paths for entry in matching(Path(path), "*") if entry.name in names)
    folders = [str(package) for package in installed if lacks_bytecode(package)]
    return [_not_kept(folders, python, storage, writing_is_off=off)] if folders else []


def _not_kept(folders: list[str], python: Interpreter | None, storage: Storage, *, writing_is_off: bool) -> WorkCache:
    closed = [
        folder for folder in folders if not is_writable(Path(folder) if os.path.isdir(folder) else Path(folder).parent)
    ]
    wanted = {}
    # Bytecode can lie elsewhere from Python 3.8 on. The standard library's is then looked for there too.
    if (
        closed
        and python
        and version_numbers(python.version) >= (3, 8)
        and not storage.environ.get("PYTHONPYCACHEPREFIX")
    ):
        wanted["PYTHONPYCACHEPREFIX"] = str(home_of(storage.given) / ".cache" / BYTECODE)
    return WorkCache(
        name=BYTECODE, state="off" if writing_is_off else "unwritable", wanted=wanted, folders=tuple(folders)
    )


def _package_folder(source: Path, import_paths: Sequence[str]) -> str:
    """The top-level package that holds this file, or the file itself."""
    paths = (source, *source.parents)
    if package := next((path for path in paths if str(path.parent) in import_paths), None):
        return str(package)
    # The user's own packages and editable installs may lie off the import path.
    return str(next((path for path in paths if not os.path.exists(path.parent / "__init__.py")), source))

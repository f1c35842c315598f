"""The folders that cures keep their caches in, and what an undo says of them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from wslgpu_doctor.causes import CAUSES
from wslgpu_doctor.cuda.variables import LIMIT
from wslgpu_doctor.model import MAX_CACHE_BYTES, Action, Cure, Evidence, Interpreter, LeftCache
from wslgpu_doctor.packages.frameworks import find_frameworks
from wslgpu_doctor.plumbing.errors import DoctorError
from wslgpu_doctor.plumbing.files import files_under
from wslgpu_doctor.plumbing.shell_syntax import bytecode_removal, folder_removal, suffix_removal
from wslgpu_doctor.plumbing.units import counted, listed
from wslgpu_doctor.remedy.record import Filled
from wslgpu_doctor.storage.installed import installed_rules
from wslgpu_doctor.system.folders import abbreviated, expanded, is_private, is_writable
from wslgpu_doctor.system.host import shell_syntax

_RULES = {rule.variable: rule for cause in CAUSES for rule in cause.caches if not rule.holds_data}
_DRIVER, _BYTECODE = "CUDA_CACHE_PATH", "PYTHONPYCACHEPREFIX"


def folders_in(settings: Mapping[str, str]) -> list[Path]:
    named = (
        _RULES[name].folder_in(value) if name in _RULES else value
        for name, value in settings.items()
        if name in (*_RULES, _DRIVER, _BYTECODE)
    )
    return [Path(folder) for folder in named if folder]


def suits_one_environment(variable: str) -> bool:
    return variable in _RULES and _RULES[variable].own_folder is not None


def cache_folder(text: str) -> Path:
    """A shell leaves the ~ of --cache-dir=~/x alone, and gives nothing for a variable that is not set."""
    if not (text and text.isprintable()):
        raise DoctorError(f"--cache-dir takes a folder, not {text!r}")
    return Path(os.path.abspath(os.path.expanduser(text)))


def under(folder: Path, python: Interpreter, environ: Mapping[str, str]) -> list[Cure]:
    """`--cache-dir`: every cache of this environment that is safe to keep, and the driver's.

    Each name ends in -cache, since a folder named cuda or jax may well be the user's own.
    """
    driver = {_DRIVER: str(folder / "cuda-cache"), LIMIT: str(MAX_CACHE_BYTES)}
    cures = [
        Cure(code="ptx-jit", action=Action(grade="safe", summary="Keep the driver's cache.", variables={**driver}))
    ]
    environment = Evidence(source="diagnose", python=python, frameworks=tuple(find_frameworks(python.import_paths)))
    for cause, rule in installed_rules(python):
        if not (rule.holds_data or rule.risk):
            own = Path(folder, f"{rule.name}-cache", rule.own_folder(environment) if rule.own_folder else "")
            variables = {rule.variable: str(own), **dict(rule.needs), **rule.for_any_home(own, environ)}
            action = Action(grade="safe", summary=f"Keep {rule.title}.", variables={**variables})
            cures.append(Cure(code=cause.code, action=action))
    return cures


def check_usable(folders: Sequence[Path]) -> None:
    for folder in folders:
        if not is_writable(folder):
            raise DoctorError(f"{folder} is not a folder that you can write; choose another with --cache-dir")
        if not is_private(folder):
            raise DoctorError(
                f"others could change what is in {folder}, and a cache holds code that you will run; "
                "choose a folder of your own with --cache-dir"
            )


def left_behind(caches: Sequence[Filled], environ: Mapping[str, str]) -> Iterator[LeftCache]:
    whole = [each for each in caches if not each.suffix]

    def paths(*kinds: str, had_files: bool = False) -> list[str]:
        found = (expanded(each.path, environ) for each in whole if each.kind in kinds and each.had_files == had_files)
        return list(dict.fromkeys(str(path) for path in found if os.path.isfile(path) or any(files_under(path))))

    syntax = shell_syntax(environ)
    if folders := paths("folder", "driver"):
        commands = tuple(folder_removal(folder, syntax) for folder in folders)
        yield LeftCache(title=f"compiled code in {counted(len(folders), 'folder')}", commands=commands)
    if shared := paths("folder", "driver", had_files=True):
        yield LeftCache(title=f"{listed(shared)}, which held files before the fix", commands=())
    for folder, suffix in ((expanded(each.path, environ), each.suffix) for each in caches if each.suffix):
        if count := sum(file.name.endswith(suffix) for file in files_under(folder)):
            title = f"{counted(count, f'{suffix} file')} in {abbreviated(folder, environ)}"
            yield LeftCache(title=title, commands=(suffix_removal(str(folder), suffix, syntax),))
    if packages := [path for path in paths("bytecode") if os.path.isdir(path)]:
        # One folder makes a shorter command than dozens of packages.
        roots = packages if len(packages) == 1 else dict.fromkeys(map(os.path.dirname, packages))
        command = bytecode_removal(list(roots), syntax)
        yield LeftCache(title=f"the bytecode of {counted(len(packages), 'package')}", commands=(command,))

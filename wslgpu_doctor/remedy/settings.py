"""`fix`: makes a setting last, proves that it arrives, and takes it back."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from wslgpu_doctor.cuda.variables import LIMIT
from wslgpu_doctor.driver.compute_cache import default_limit, read_cache
from wslgpu_doctor.model import FixResult, Interpreter, Scope
from wslgpu_doctor.packages.interpreter import find_environment
from wslgpu_doctor.plumbing.errors import DoctorError
from wslgpu_doctor.plumbing.progress import Progress, no_progress
from wslgpu_doctor.plumbing.shell_syntax import assignment, removal
from wslgpu_doctor.plumbing.units import MIB, binary_size
from wslgpu_doctor.remedy import user_variables, verify
from wslgpu_doctor.remedy.caches import left_behind
from wslgpu_doctor.remedy.edits import Target, add_blocks, add_variables, remove_blocks
from wslgpu_doctor.remedy.record import Edit
from wslgpu_doctor.system.folders import expanded, is_writable
from wslgpu_doctor.system.host import read_host, shell_syntax
from wslgpu_doctor.system.linux import shells
from wslgpu_doctor.system.registry import registry
from wslgpu_doctor.system.rewriting import real

_PTH_FILE = "wslgpu_doctor_fix.pth"


def fix(
    settings: Mapping[str, str],
    *,
    environ: Mapping[str, str],
    scope: Scope = "shell",
    python: str | None = None,
    dry_run: bool = False,
    progress: Progress = no_progress,
) -> FixResult:
    interpreter = _own_environment(python, environ) if scope == "env" else None
    if interpreter:
        changes = add_blocks([_pth_target(interpreter)], settings, environ, dry_run=dry_run)
        checks = [] if dry_run else [verify.check_python(interpreter.path, settings, environ)]
    elif registry:
        changes = (add_variables(registry, settings, environ, dry_run=dry_run),)
        checks = [] if dry_run else [user_variables.check(registry, settings)]
    else:
        shell = shells.users_shell(environ)
        targets = [Target(path, shell.syntax) for path in shells.files_to_edit(shell, environ)]
        targets += [Target(path, "sh") for path in shells.vs_code_files(environ)]
        changes = add_blocks(targets, settings, environ, dry_run=dry_run)
        checks = [] if dry_run else list(verify.check_shell(shell, settings, environ, progress))
    stale = {} if interpreter or dry_run else {n: value for n, value in settings.items() if environ.get(n) != value}
    return FixResult(
        settings=dict(settings),
        dry_run=dry_run,
        files=changes,
        checks=tuple(checks),
        warnings=(*cautions(settings, environ), *_circumstances(environ)),
        environment=interpreter.prefix if interpreter else None,
        commands=tuple(assignment(name, value, shell_syntax(environ)) for name, value in stale.items()),
    )


def undo(
    *, environ: Mapping[str, str], scope: Scope | None = None, python: str | None = None, dry_run: bool = False
) -> FixResult:
    """Takes back every fix, or those of one scope. Naming a Python means its environment."""
    scope = scope or ("env" if python else None)
    pth = _pth_target(_own_environment(python, environ)) if python and scope == "env" else None

    def wanted(edit: Edit) -> bool:
        return real(expanded(edit.path, environ)) == real(pth.path) if pth else scope in (None, edit.scope)

    removed = remove_blocks(wanted, [pth] if pth else _usual_targets(scope, environ), environ, dry_run=dry_run)
    syntax = shell_syntax(environ)
    names = sorted({setting.name for setting in removed.settings})
    # Only what the block put into this shell: the same variable with another value is the user's own.
    lingering = [n for n in names if n in environ and (n, assignment(n, environ[n], syntax)) in removed.settings]
    commands = [removal(name, syntax) for name in lingering]
    for name, own, restored in removed.variables:
        names += [] if restored else [name]
        if own and own != restored and environ.get(name) == own.text:
            plain = restored and (os.path.expandvars(restored.text) if restored.expands else restored.text)
            commands.append(assignment(name, plain, syntax) if plain else removal(name, syntax))
    evicts = eviction(default_limit(None), environ, "The default") if LIMIT in names else None
    others = "Other fixes are still in place. `wslgpu-doctor fix --undo` takes back all." if removed.partial else None
    return FixResult(
        undone=True,
        dry_run=dry_run,
        files=removed.changes,
        left=tuple(left_behind(removed.caches, environ)),
        warnings=tuple(filter(None, (evicts, *removed.warnings, others))),
        commands=() if dry_run else tuple(commands),
    )


def _usual_targets(scope: Scope | None, environ: Mapping[str, str]) -> list[Target]:
    if scope != "env":
        return [] if registry else [Target(path, "sh") for path in shells.every_file(environ)]
    try:
        return [_pth_target(_own_environment(None, environ))]
    except DoctorError:
        # PATH leads to no environment, and the record names the others.
        return []


def cautions(settings: Mapping[str, str], environ: Mapping[str, str]) -> Iterator[str]:
    """Why the settings may do harm, or no good."""
    if not any(name.startswith("CUDA_CACHE_") for name in settings):
        return
    cache = read_cache({**environ, **settings})
    if LIMIT in settings and (warning := eviction(int(settings[LIMIT]), {**environ, **settings})):
        yield warning
    if LIMIT in settings and cache.limit_bytes < MIB:
        yield f"{binary_size(cache.limit_bytes)} holds next to nothing. A number without a unit is bytes."
    if cache.disabled:
        yield "The cache is disabled by CUDA_CACHE_DISABLE=1, so the driver keeps nothing, whatever the limit."
    if not cache.writable:
        yield f"The cache folder {cache.path} is not writable, so the driver keeps nothing, whatever the limit."
    if cache.disabled or not cache.writable:
        yield "`wslgpu-doctor fix`, without options, offers a cure for that."


def eviction(limit: int, environ: Mapping[str, str], which: str = "A") -> str | None:
    used = read_cache(environ).used_bytes
    if used <= limit:
        return None
    return (
        f"The cache holds {binary_size(used)}. {which} limit of {binary_size(limit)} makes the driver evict compiled "
        "code the next time it stores any, and starts that are fast now may be slow again."
    )


def _circumstances(environ: Mapping[str, str]) -> Iterator[str]:
    if user := environ.get("SUDO_USER"):
        yield f"fix needs no sudo. Under it, the home folder may be root's and not {user}'s."
    if read_host(environ).container:
        yield "A new container will not have this change. `wslgpu-doctor fix --print` shows the flags for docker run."


def takes_settings(python: str | None, environ: Mapping[str, str]) -> bool:
    """Whether --scope env would work."""
    interpreter = find_environment(python, environ)[0]
    return interpreter.kind != "system" and is_writable(Path(interpreter.site_packages))


def _own_environment(python: str | None, environ: Mapping[str, str]) -> Interpreter:
    interpreter = find_environment(python, environ)[0]
    if interpreter.kind == "system":
        raise DoctorError(
            f"{interpreter.path} is a system Python, which --scope env leaves alone; name a conda or virtual "
            "environment with --python, or use --scope shell"
        )
    return interpreter


def _pth_target(interpreter: Interpreter) -> Target:
    """Python runs a .pth file at every start, with or without activation."""
    return Target(Path(interpreter.site_packages) / _PTH_FILE, "python", Path(interpreter.prefix))

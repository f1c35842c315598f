"""Commands and cures that work on the platform, and in the shell, that the evidence is about."""

from pathlib import PurePath, PurePosixPath, PureWindowsPath

from wslgpu_doctor.cuda.variables import LIMIT
from wslgpu_doctor.model import MAX_CACHE_BYTES, Action, Dependency, Evidence, Installer, Interpreter, Remedy
from wslgpu_doctor.plumbing.shell_syntax import (
    WINDOWS_SHELLS,
    ShellSyntax,
    assignment,
    command_line,
    removal,
    with_variables,
)
from wslgpu_doctor.plumbing.units import binary_size

REMOVE_IT = "Remove it from where it is set, and from this shell:"


def on_windows(evidence: Evidence) -> bool:
    return evidence.host is not None and evidence.host.platform == "windows"


def seen_from_windows(evidence: Evidence) -> bool:
    """The tool itself ran there, so paths are those of Windows. From a log or from WSL, less is known."""
    return evidence.host is not None and evidence.host.shell in WINDOWS_SHELLS


def shell_of(evidence: Evidence) -> ShellSyntax:
    if on_windows(evidence) and not seen_from_windows(evidence):
        return "powershell"
    return evidence.host.shell if evidence.host else "sh"


def command_for(evidence: Evidence, *words: str) -> str:
    return command_line(words, shell_of(evidence))


def path_in(evidence: Evidence, path: str) -> PurePath:
    """A report may be judged on another system than the one that it is about."""
    return PureWindowsPath(path) if seen_from_windows(evidence) else PurePosixPath(path)


def uses_uv(python: Interpreter | None, installer: Installer | None) -> bool:
    return "uv" in (installer, python and python.installer)


def pip_words(action: str, python: Interpreter | None, installer: Installer | None = None) -> list[str]:
    """The start of a pip command for the environment under diagnosis."""
    if uses_uv(python, installer):
        return ["uv", "pip", action, *(["--python", python.path] if python else [])]
    return [python.path if python else "python", "-m", "pip", action, *(["-y"] if action == "uninstall" else [])]


def pip_install(evidence: Evidence, *arguments: str) -> str:
    return command_for(evidence, *pip_words("install", evidence.python), *arguments)


def remedy_for(
    evidence: Evidence, action: Action, text: str = "", label: str = "Cure", *, one_command: bool = False
) -> Remedy:
    """With the commands that do in the user's shell what `fix` would make last. A trade-off is for one command."""
    syntax = shell_of(evidence)
    if one_command or action.grade == "opt-in" or label == "Meanwhile":
        line = with_variables({name: value or "" for name, value in action.variables.items()}, "COMMAND", syntax)
        return Remedy(label=label, text=text, commands=(line,), action=action)

    def command(name: str, value: str | None) -> str:
        return removal(name, syntax) if value is None else assignment(name, value, syntax, expand_home=True)

    return Remedy(
        label=label, text=text, commands=tuple(map(command, action.variables, action.variables.values())), action=action
    )


def unsetting(evidence: Evidence, *names: str, text: str = "", label: str = "Cure") -> Remedy:
    return remedy_for(evidence, Action(variables=dict.fromkeys(names)), text, label)


def raise_limit(evidence: Evidence, label: str = "Cure") -> Remedy:
    if on_windows(evidence) and not seen_from_windows(evidence):
        return Remedy(label=label, commands=(f"setx {LIMIT} {MAX_CACHE_BYTES}",), side="powershell")
    summary = f"Raise the cache limit to {binary_size(MAX_CACHE_BYTES)}, written in plain bytes."
    action = Action(grade="safe", summary=summary, variables={LIMIT: str(MAX_CACHE_BYTES)})
    in_force = evidence.cache and evidence.cache.limit_valid and evidence.cache.limit_bytes == MAX_CACHE_BYTES
    return Remedy(label=label, commands=("wslgpu-doctor fix --cache-size 4G",), action=None if in_force else action)


def next_step(evidence: Evidence, text: str, command: str = "wslgpu-doctor diagnose") -> tuple[Remedy, ...]:
    """What to run when the output alone cannot decide."""
    if evidence.source == "diagnose":
        return ()
    return (Remedy(label="Next", text=text, commands=(command,)),)


def folders_with(evidence: Evidence, absent: list[Dependency]) -> list[str]:
    """The folders that hold these libraries. Empty unless all of them are installed."""
    copies = [
        [path for path in (path_in(evidence, copy) for copy in each.elsewhere) if path.name == each.name]
        for each in absent
    ]
    return list(dict.fromkeys(str(paths[0].parent) for paths in copies)) if all(copies) else []

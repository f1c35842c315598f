"""Tells the program in a command from the launchers in front of it and the arguments behind it."""

import re
from collections.abc import Sequence

PYTHON = re.compile(r"python[\d.]*t?")
# Each starts the command that follows it, in an environment of its choice.
WRAPPERS = ("uv", "uvx", "poetry", "pdm", "hatch", "pipenv", "pixi", "conda", "mamba", "micromamba", "env")
SHELLS = ("sh", "bash", "zsh", "dash")
_LAUNCHERS = (
    *WRAPPERS, *SHELLS, "py", "pythonw", "cmd", "powershell", "pwsh", "torchrun", "accelerate", "deepspeed", "mpirun",
    "srun", "nice", "nohup", "time", "timeout",
)  # fmt: skip
# A launcher's subcommand, or the seconds of `timeout`.
_INTERMEDIATE = re.compile(r"(?i)run|launch|/c|\d[\d.]*[smhd]?")


def program_name(path: str) -> str:
    """As it is typed: without its folder, and without the ending that Windows adds."""
    name = re.split(r"[\\/]", path)[-1]
    return name[:-4].lower() if name.lower().endswith((".exe", ".bat", ".cmd")) else name


def program_words(command: Sequence[str]) -> list[str]:
    """Up to its script, module or code. Variables are left out, since they may change or be secret."""
    words: list[str] = []
    for word in command:
        name, previous = program_name(word), words[-1] if words else ""
        if re.match(r"\w+=", word) and previous != "-c":
            continue
        words.append(word)
        is_launcher = PYTHON.fullmatch(name) or name in _LAUNCHERS or (previous and _INTERMEDIATE.fullmatch(word))
        # The word after an option may be that option's value.
        goes_on = (
            is_launcher
            or word.startswith("-")
            or (previous.startswith("-") and not name.endswith((".py", ".sh", ".ps1")))
        )
        if previous in ("-m", "-c") or not goes_on:
            break
    return words

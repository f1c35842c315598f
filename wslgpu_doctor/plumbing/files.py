"""Reads files and folders that may be absent or closed to this user."""

import contextlib
import glob
import os
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

# The prefix of every temporary file and folder.
SCRATCH = "wslgpu-doctor-"
PathLike = str | os.PathLike[str]


def matching(folder: Path, *patterns: str) -> list[Path]:
    """Unlike Path.glob, this passes over what it may not read."""
    return [folder / name for pattern in patterns for name in sorted(glob.glob(pattern, root_dir=folder))]


def read_text(path: PathLike) -> str:
    """Empty for a file that cannot be read. Some, such as wsl.conf, are often saved with a byte order mark."""
    try:
        return Path(path).read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""


def read_bytes(path: PathLike, offset: int = 0) -> bytes:
    """Empty for a file that cannot be read."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        file.seek(offset)
        return file.read()
    return b""


def venv_settings(prefix: Path) -> dict[str, str]:
    """A virtual environment's pyvenv.cfg. Empty for any other folder."""
    return dict(re.findall(r"(?m)^([\w-]+) *= *(.*?)\s*$", read_text(prefix / "pyvenv.cfg")))


def files_under(folder: Path, on_error: Callable[[OSError], None] = lambda _: None) -> Iterator[Path]:
    """In order of name, at any depth: before Python 3.12, os.walk recurses."""
    waiting = [folder]
    while waiting:
        try:
            with os.scandir(waiting.pop()) as listing:
                entries = sorted((Path(entry), entry.is_dir(follow_symlinks=False)) for entry in listing)
        except OSError as error:
            on_error(error)
            continue
        yield from (path for path, is_folder in entries if not is_folder)
        waiting += [path for path, is_folder in reversed(entries) if is_folder]


def is_path_or_program(word: str, folder: str = "") -> bool:
    """Whether a word of a command that runs in this folder names something on this machine."""
    path = os.path.join(folder, os.path.expanduser(word) if word.startswith("~/") else word)
    return os.path.lexists(path) or (os.sep not in word and shutil.which(word) is not None)


def nearest_existing(path: Path) -> Path:
    return next(folder for folder in (path, *path.parents) if os.path.lexists(folder))

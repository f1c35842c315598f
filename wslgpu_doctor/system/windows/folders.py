"""Where Windows keeps a user's things, and where an environment keeps its Python."""

import os
from collections.abc import Mapping
from pathlib import Path

PYTHON_NAMES = ("python.exe",)
PYTHONS_IN_ENVIRONMENT = ("Scripts/python.exe", *PYTHON_NAMES)
_CONDA_PATH = ("", "Library/mingw-w64/bin", "Library/usr/bin", "Library/bin", "Scripts", "bin")


def home_of(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("USERPROFILE") or os.path.expanduser("~")).absolute()


def cache_path(environ: Mapping[str, str]) -> Path:
    """The driver's compute cache."""
    return Path(environ.get("CUDA_CACHE_PATH") or spare_cache_paths(environ)[0]).absolute()


def record_path(environ: Mapping[str, str]) -> Path:
    return _local_data(environ) / "wslgpu-doctor" / "fix.json"


def history_folder(environ: Mapping[str, str]) -> Path:
    """Outside AppData, where the Microsoft Store's Python keeps new files to itself."""
    return home_of(environ) / ".local" / "state" / "wslgpu-doctor" / "run"


def spare_cache_paths(environ: Mapping[str, str]) -> list[Path]:
    """The driver's own place comes first."""
    roaming = Path(environ.get("APPDATA") or home_of(environ) / "AppData/Roaming")
    return [folder / "NVIDIA/ComputeCache" for folder in (roaming, _local_data(environ))]


def temporary_folder(environ: Mapping[str, str]) -> str:
    """In the order of Python's tempfile."""
    return next(filter(None, map(environ.get, ("TMPDIR", "TEMP", "TMP"))), str(_local_data(environ) / "Temp"))


def why_not_python(program: str) -> str | None:
    """cmd would read a batch file's arguments as commands."""
    return None if program.lower().endswith(".exe") else "is not an .exe file: name a python.exe"


def conda_path(prefix: Path) -> list[Path]:
    """The folders that `conda activate` puts on PATH. Without them, the environment's DLLs are not found."""
    return [prefix / folder for folder in _CONDA_PATH]


def _local_data(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("LOCALAPPDATA") or home_of(environ) / "AppData/Local")

"""Where Linux keeps a user's things, and where an environment keeps its Python."""

import os
from collections.abc import Mapping
from pathlib import Path

PYTHON_NAMES = ("python", "python3")
PYTHONS_IN_ENVIRONMENT = ("bin/python", "bin/python3", *PYTHON_NAMES)


def home_of(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("HOME") or os.path.expanduser("~")).absolute()


def cache_path(environ: Mapping[str, str]) -> Path:
    """The driver's compute cache."""
    return Path(environ.get("CUDA_CACHE_PATH") or home_of(environ) / ".nv" / "ComputeCache").absolute()


def record_path(environ: Mapping[str, str]) -> Path:
    """In the user's state folder. platformdirs names the same one, but only for this process's own variables."""
    state = Path(environ.get("XDG_STATE_HOME", ""))
    return (state if state.is_absolute() else home_of(environ) / ".local" / "state") / "wslgpu-doctor" / "fix.json"


def history_folder(environ: Mapping[str, str]) -> Path:
    return record_path(environ).with_name("run")


def spare_cache_paths(environ: Mapping[str, str]) -> list[Path]:
    """The driver's own place comes first. Root often owns it, after a run under sudo."""
    return [home_of(environ) / folder for folder in (".nv/ComputeCache", ".cache/nv/ComputeCache")]


def temporary_folder(environ: Mapping[str, str]) -> str:
    return environ.get("TMPDIR") or "/tmp"


def why_not_python(program: str) -> str | None:
    return "is a Windows program: name a Linux Python" if program.lower().endswith(".exe") else None


def conda_path(prefix: Path) -> list[Path]:
    """The folders that a conda environment needs on PATH. Here its libraries find each other by RPATH."""
    return []

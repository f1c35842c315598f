"""The cures of one command, as variables that only it gets."""

import contextlib
import hashlib
import json
import os
import re
from _socket import gethostname
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from wslgpu_doctor import __version__
from wslgpu_doctor.cuda.variables import LIMIT
from wslgpu_doctor.launcher.history import History
from wslgpu_doctor.plumbing.errors import DoctorError
from wslgpu_doctor.system import native

# The variables that the choice of cures depends on, and the only ones that a cure sets.
_BEARING = re.compile(r"CACHE|_DIR$|HOME$|_FLAGS$|OFFLINE$|_COMPILE|_BASE$|^(USER|LOGNAME|PYTHON\w+|CUDA_VISIBLE\w+)$")
_CURES = re.compile(r"(CUDA|CUPY|FLASHINFER|HF|JAX|NUMBA|TF|TORCH\w*|TRITON|VLLM)_\w+|PYTHONPYCACHEPREFIX")
_LARGEST_LIMIT = 4 << 30


def cures_for(
    history: History, python: str | None, environ: Mapping[str, str], say: Callable[[str], None]
) -> dict[str, str]:
    allowed = history.texts("allow")
    # The default is too small for what an old TensorFlow has compiled.
    settings = {LIMIT: str(_LARGEST_LIMIT)} if native.launching.has_gpu_driver() and LIMIT not in environ else {}
    with contextlib.suppress(DoctorError):
        if python:
            settings |= _remembered(history.path.parent, os.path.abspath(python), allowed, environ)
    if "weight-loading" in allowed:
        from wslgpu_doctor.launcher.local_copy import local_copy

        settings |= local_copy(history, environ, say)
    return settings


def _remembered(folder: Path, python: str, allowed: Collection[str], environ: Mapping[str, str]) -> dict[str, str]:
    """Choosing them is slow, so the choice is kept until anything that it rests on changes."""
    bearing = sorted(item for item in environ.items() if _BEARING.search(item[0]))
    key = hashlib.sha256(ascii([__version__, gethostname(), python, allowed, bearing]).encode()).hexdigest()
    path = folder / f"{key[:16]}.cures"
    with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):
        added, times = json.loads(path.read_bytes())
        is_sound = all(_CURES.fullmatch(name) and "\0" not in value for name, value in added.items())
        # A lock may have gone stale since.
        if is_sound and times == _times(times) and "lock-wait" not in allowed:
            return _with_flags(added, environ)
    added, folders = _choose(python, allowed, environ)
    path.touch(0o600)
    path.write_text(json.dumps([added, _times(folders)]))
    return _with_flags(added, environ)


def _times(folders: Collection[str]) -> dict[str, int | None]:
    """An environment's folder changes with its packages. Of a cache, it only matters that it is there."""
    return {
        each: os.stat(each).st_mtime_ns * _holds_packages(each) if os.path.isdir(each) else None for each in folders
    }


def _holds_packages(folder: str) -> bool:
    return os.path.basename(folder) in ("site-packages", "dist-packages")


def _with_flags(added: Mapping[str, str], environ: Mapping[str, str]) -> dict[str, str]:
    return {name: f"{environ.get(name, '') * name.endswith('_FLAGS')} {value}".strip() for name, value in added.items()}


def _choose(python: str, allowed: Collection[str], environ: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """The settings, without the user's own flags, and the folders that they rest on."""
    from concurrent.futures import ThreadPoolExecutor

    from wslgpu_doctor.packages.interpreter import find_environment

    # That Python answers while the rest is imported.
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(find_environment, python, environ)
        from msgspec.structs import replace

        from wslgpu_doctor.plumbing.progress import no_progress
        from wslgpu_doctor.remedy import applying, caches
        from wslgpu_doctor.remedy.foresight import foreseen_cures
        from wslgpu_doctor.remedy.proposal import settings_of

    interpreter, variables = answer.result()
    cures = [
        # The spare compiles what the program imports, and no more.
        replace(cure, action=replace(cure.action, bytecode=()))
        for cure in foreseen_cures(interpreter, variables, allowed)
        if (cure.action.grade == "safe" or cure.code in allowed) and LIMIT not in cure.action.variables
    ]
    settings = settings_of(cures)
    caches.check_usable(caches.folders_in(settings))
    list(applying.prepare(cures, applying.Subject(environ, python, None, no_progress)))
    added = {name: value.split()[-1] if name.endswith("_FLAGS") else value for name, value in settings.items()}
    return added, [
        *filter(_holds_packages, interpreter.import_paths),
        *map(str, caches.folders_in(settings)),
    ]

"""One start. All that this imports delays every program, so the rest is left to the process beside it."""

import contextlib
import os
import re
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NoReturn

from wslgpu_doctor import probes  # type: ignore[attr-defined]
from wslgpu_doctor.launcher.environment import cures_for
from wslgpu_doctor.launcher.history import History, history_folder
from wslgpu_doctor.plumbing.errors import DoctorError
from wslgpu_doctor.plumbing.launchers import PYTHON, WRAPPERS, program_name, program_words
from wslgpu_doctor.system.native import launching

IDLE = "WSLGPU_DOCTOR_SPARE_SECONDS"
_IDLE_SECONDS = 1800
# Set by CI services, and by Slurm, PBS, LSF, Grid Engine and HTCondor.
_UNATTENDED = (
    "CI", "GITHUB_ACTIONS", "JENKINS_URL", "TF_BUILD", "TEAMCITY_VERSION", "CODEBUILD_BUILD_ID",
    "SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "SGE_TASK_ID", "_CONDOR_JOB_AD",
)  # fmt: skip
_PROJECT_FOLDERS = os.pathsep.join([".venv/bin", ".venv/Scripts"])
_ENTRY = Path(probes.__file__).with_name("spare") / "entry"


def run(command: Sequence[str], allow: Collection[str], launched: float, say: Callable[[str], None]) -> NoReturn:
    """`launched` is when the tool began, by time.monotonic."""
    if not (command and command[0]):
        raise DoctorError("name the program to start, as in `wslgpu-doctor run -- python train.py`")
    environ = launching.starting_environment()
    idle_seconds, beside = _idle_seconds(environ), None
    # Whatever cannot be had, such as a home folder that can be written, the program starts without.
    with contextlib.suppress(OSError):
        program = launching.find_program(command[0], environ)
        # A shell puts the program that it starts there.
        environ |= {"_": program} if program and "_" in environ else {}
        if program and (history := _history_of(command, environ)):
            history.add(start=int(time.time()), **_allowed(history, allow))
            python, why_not = _python_of(program, command, history)
            environ |= cures_for(history, python, environ, say)
            beside = partial(_accompany, history, command, dict(environ))
            why_not = why_not or _why_no_spare(environ, idle_seconds, history.texts("allow"))
            # The default reason. The program's Python replaces it if the hook loads.
            history.add(plain=why_not or "no Python 3.7 or later got the PYTHONPATH that `run` gave the command")
            if not why_not:
                settings = os.fsencode(
                    f"start {time.monotonic() - launched} {time.time()} {idle_seconds} {history.path}"
                ).hex()
                own = [environ["PYTHONPATH"]] if "PYTHONPATH" in environ else []
                environ["PYTHONPATH"] = os.pathsep.join([str(_ENTRY), str(_ENTRY / f"={settings}"), *own])
        elif program:
            say(f"it starts plainly, since {history_folder(environ)} is not a private folder of yours")
    launching.become(command, environ, beside)


def _idle_seconds(environ: Mapping[str, str]) -> int:
    text = environ.get(IDLE) or str(_IDLE_SECONDS)
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise DoctorError(f"{IDLE} takes a whole number of seconds, and 0 for no spare")
    return int(text)


def _history_of(command: Sequence[str], environ: Mapping[str, str]) -> History | None:
    folder = history_folder(environ)
    if not os.path.lexists(folder):
        from wslgpu_doctor.system.folders import is_private, make_private

        if is_private(folder) and launching.may_make(folder):
            make_private(folder)
    return History.of(command, folder) if launching.is_ours(folder) else None


def _allowed(history: History, allow: Collection[str]) -> dict[str, list[str]]:
    return {"allow": sorted({*history.texts("allow"), *allow})} if allow else {}


def _python_of(program: str, command: Sequence[str], history: History) -> tuple[str | None, str]:
    """The interpreter, as far as it is known, and why it cannot have a spare, if it cannot."""
    name, words = program_name(program), program_words(command)
    if name in WRAPPERS:
        python = history.last("python") or launching.find_program("python", {"PATH": _PROJECT_FOLDERS})
    elif PYTHON.fullmatch(name):
        python = program
    elif words := launching.python_of_script(program):
        python = launching.find_program(words[0], os.environ)
    else:
        return None, "it is no Python program"
    isolated = any(re.fullmatch(r"-[bBdOqsuvP]*[EIS]\w*", word) for word in words)
    return python, "Python runs with -E, -I or -S" * isolated


def _why_no_spare(environ: Mapping[str, str], idle_seconds: int, allowed: Collection[str]) -> str:
    if sign := next((name for name in _UNATTENDED if environ.get(name, "").lower() not in ("", "0", "false")), None):
        return f"{sign} is set, and no spare is left behind in CI or in a batch job"
    if os.pathsep in str(_ENTRY):
        return f"the tool's folder has a {os.pathsep!r}, which PYTHONPATH cannot hold"
    if launching.LOCKS_LOADED_FILES and "slow-import" not in allowed:
        return "a waiting spare keeps pip and uv from replacing its packages; `run --allow slow-import` accepts that"
    return "" if idle_seconds else f"{IDLE} is 0"


def _accompany(history: History, command: Sequence[str], environ: Mapping[str, str], pid: int) -> None:
    from wslgpu_doctor.launcher.prefetch import read_ahead

    read_ahead(history, command)
    from wslgpu_doctor.launcher.companion import accompany

    accompany(pid, history, command, environ)

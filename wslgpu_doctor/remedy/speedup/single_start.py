"""`speedup` by default: one start, as typed and to its end, which fills the caches for the next."""

import os
from collections.abc import Iterator

from msgspec.structs import replace

from wslgpu_doctor.causes.ptx_jit import PTX_JIT
from wslgpu_doctor.cuda.variables import LIMIT
from wslgpu_doctor.model import MAX_CACHE_BYTES, Action, Comparison, Cure, Report, Trial
from wslgpu_doctor.packages.interpreter import find_environment
from wslgpu_doctor.plumbing.errors import DoctorError
from wslgpu_doctor.plumbing.files import files_under
from wslgpu_doctor.plumbing.launchers import PYTHON, program_name
from wslgpu_doctor.remedy import caches
from wslgpu_doctor.remedy.foresight import foreseen_cures
from wslgpu_doctor.remedy.proposal import propose, settings_of
from wslgpu_doctor.remedy.speedup.conclusion import conclude_single
from wslgpu_doctor.remedy.speedup.gains import cost
from wslgpu_doctor.remedy.speedup.runner import Runner
from wslgpu_doctor.system import native

_WARM_BESIDE = Cure(
    code=PTX_JIT.code,
    action=Action(
        grade="safe",
        summary="If the driver has to compile, do that on all cores, and keep it under a limit of 4 GiB.",
        variables={LIMIT: str(MAX_CACHE_BYTES)},
    ),
)


def single_start(runner: Runner) -> Comparison:
    runner.subject = runner.subject._replace(python=_python_of(runner))
    foreseen = runner.offer(list(_foreseen(runner)))
    warming = _WARM_BESIDE in foreseen
    report = runner.start(runner.options._replace(warm=warming), foreseen)
    runner.accepted = [cure for cure in foreseen if _was_of_use(cure, report)]
    runner.declined = [cure for cure in runner.declined if _cost(cure, report)]
    done = {cure.code for cure in (*runner.accepted, *runner.declined)}
    found = [cure for cure in propose(report, runner.subject.environ).cures if _cost(cure, report)]
    # What the program had no time to leave to the other cores is compiled now, and the cache is recorded for an undo.
    if rest := [cure for cure in found if cure.action.warm and warming]:
        runner.accepted = [cure for cure in runner.accepted if cure != _WARM_BESIDE]
        runner.prepare([replace(rest[0], action=replace(_WARM_BESIDE.action, warm=True))])
    # A setting that this start had, and that was of no use, is not tried again.
    tried = settings_of(foreseen).keys()
    runner.offer([cure for cure in found if cure.code not in done and not cure.action.variables.keys() & tried])
    trials = [Trial(cure=cure, outcome="unmeasured", basis="unknown") for cure in runner.accepted]
    return runner.checked(conclude_single(report, runner.with_declined(trials), runner.keep(trials)), report)


def _python_of(runner: Runner) -> str | None:
    """The command's own, or the one beside a script such as torchrun. None stands for the one on PATH."""
    program = native.launching.find_program(runner.command[0], runner.subject.environ) or ""
    if PYTHON.fullmatch(program_name(program)):
        return program
    return native.launching.find_program(os.path.join(os.path.dirname(program), "python"), {}) if program else None


def _foreseen(runner: Runner) -> Iterator[Cure]:
    """For the caches of the installed packages, and the driver's. Bytecode waits until the imports are known."""
    yield _WARM_BESIDE
    try:
        python, variables = find_environment(runner.subject.python, runner.subject.environ)
    except DoctorError:
        # A program in C needs no Python.
        return
    for cure in foreseen_cures(python, variables):
        action = cure.action
        if action.stale_lock or (action.grade == "safe" and not action.bytecode and LIMIT not in action.variables):
            yield cure


def _cost(cure: Cure, report: Report) -> float:
    return cost(report, PTX_JIT.code if cure.code.startswith("cache-") else cure.code)


def _was_of_use(cure: Cure, report: Report) -> bool:
    """The start did the work that the cure keeps, and the cure's folders have it."""
    filled = all(any(files_under(folder)) for folder in caches.folders_in(settings_of([cure])))
    return bool(cure.action.stale_lock or (filled and _cost(cure, report)))

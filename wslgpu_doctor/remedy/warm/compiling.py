"""`warm`: compiles the missing modules on all cores into the driver's own cache."""

import contextlib
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from wslgpu_doctor.binaries.gpu_code import Task
from wslgpu_doctor.cuda.rates import pace, seconds_left, time_left_phrase
from wslgpu_doctor.driver.cache_query import UNLIKE_LINUX, cached_tasks, can_be_asked
from wslgpu_doctor.driver.workers import DriverAccess, Outcome, Pool
from wslgpu_doctor.model import WarmedLibrary, Warming
from wslgpu_doctor.plumbing.errors import DoctorError
from wslgpu_doctor.plumbing.progress import Progress, no_progress
from wslgpu_doctor.plumbing.units import counted
from wslgpu_doctor.remedy.result_check import check_results, compiled_frameworks
from wslgpu_doctor.remedy.warm.plan import WarmPlan, check_room, plan_warming
from wslgpu_doctor.system.host import shell_syntax
from wslgpu_doctor.system.native import DRIVER_IS_MEASURED
from wslgpu_doctor.system.resources import affordable_workers, usable_cores

# cuDNN 7's largest module takes over a minute, and a loaded machine is slower.
_MODULE_TIMEOUT_SECONDS = 900
_ASKING_TIMEOUT_SECONDS = 120
_UNMEASURED = "That programs find these entries has been measured only with Linux's driver. Time a start to be sure."


def warm(
    *,
    environ: Mapping[str, str],
    python: str | None = None,
    libraries: Sequence[Path] = (),
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Warming:
    """The driver stores each module as it finishes, so any interruption keeps the work so far."""
    if jobs is not None and jobs < 1:
        raise DoctorError(f"--jobs must be at least 1, not {jobs}")
    started = time.monotonic()
    plan = plan_warming(python, libraries, environ, progress)
    tasks = plan.tasks_in_order()
    driver = DriverAccess(plan.python, plan.environ, _ASKING_TIMEOUT_SECONDS, progress)
    answers = DRIVER_IS_MEASURED or not tasks or can_be_asked(driver)
    cached = cached_tasks(tasks, plan.cache(), driver) if answers else None
    missing = [task for task in tasks if task not in (cached or ())]
    notes = [*plan.notes, *(check_room(plan, missing) if tasks else ())]
    outcomes: list[Outcome] = []
    interrupted, workers = False, 0
    if missing:
        wanted = min(jobs or usable_cores(), len(missing))
        workers = affordable_workers(wanted, plan.gpu)
        if workers < wanted:
            notes.append(f"Free memory had room for {counted(workers, 'worker')}, not {wanted}.")
        try:
            _compile(plan, missing, workers, outcomes, progress)
        except KeyboardInterrupt:
            interrupted = True
        cached = None
        # A second Ctrl-C does without the count.
        with contextlib.suppress(KeyboardInterrupt):
            cached = cached_tasks(tasks, plan.cache(), driver) if answers else None
    if tasks and not DRIVER_IS_MEASURED:
        cache = plan.cache()
        # check_room has ruled out a full cache, so an empty one means that the driver stores elsewhere.
        if answers and not cache.entries and any(outcome.status == 0 for outcome in outcomes):
            cached = None
            notes.append(f"The driver stored nothing in {cache.path}, where its cache should be.")
        notes.append(_UNMEASURED if answers else UNLIKE_LINUX)
    return Warming(
        libraries=tuple(_summary(plan, outcomes, cached)),
        left_out=tuple(plan.left_out),
        jobs=workers,
        seconds=time.monotonic() - started,
        compile_seconds=sum(outcome.seconds for outcome in outcomes),
        longest_seconds=max((outcome.seconds for outcome in outcomes), default=0),
        interrupted=interrupted,
        limit_to_export=plan.limit_to_export,
        shell=shell_syntax(environ),
        notes=tuple(notes),
        unsupported=tuple(compiled_frameworks(library for library, _ in plan.work)),
    )


def checked(warming: Warming, python: str | None, environ: Mapping[str, str], progress: Progress) -> Warming:
    if warming.interrupted or warming.shortfall:
        return warming
    check = check_results(warming.unsupported, python, environ, progress)
    return replace(warming, wrong=check.wrong, notes=(*warming.notes, *check.notes))


def _compile(plan: WarmPlan, tasks: Sequence[Task], jobs: int, outcomes: list[Outcome], progress: Progress) -> None:
    total = sum(task.ptx_bytes for task in tasks)
    at_start = {task for library, own in plan.work if library.use == "start" for task in own} & set(tasks)
    more_after_start = len(at_start) < len(tasks)
    done_bytes, done_seconds = 0, 0.0
    with Pool(DriverAccess(plan.python, plan.environ, _MODULE_TIMEOUT_SECONDS, progress), jobs) as pool:
        for outcome in pool.run(tasks):
            if outcome:
                outcomes.append(outcome)
                at_start.discard(outcome.task)
                done_bytes += outcome.task.ptx_bytes
                done_seconds += outcome.seconds
            running = [(task.ptx_bytes, spent) for task, spent in pool.running]
            waiting = total - done_bytes - sum(size for size, _ in running)
            left = seconds_left(waiting, running, pace(done_seconds, done_bytes), jobs)
            words = f"compiled {len(outcomes)} of {len(tasks)} modules"
            if left or running:
                words += f"; {time_left_phrase(left)}" if left else "; the last are slower than the others were"
            if more_after_start and not at_start:
                words += " (starts are fast already)"
            progress(words, done_bytes / total)


def _summary(plan: WarmPlan, outcomes: Sequence[Outcome], cached: set[Task] | None) -> list[WarmedLibrary]:
    statuses = {outcome.task: outcome.status for outcome in outcomes}
    return [
        WarmedLibrary(
            name=library.name,
            at_start=library.use == "start",
            modules=len(tasks),
            compiled=sum(statuses.get(task) == 0 for task in tasks),
            failed=sum(statuses.get(task, 0) != 0 for task in tasks),
            cached=None if cached is None else len(cached.intersection(tasks)),
            missing_ptx_bytes=sum(task.ptx_bytes for task in tasks if task not in (cached or ())),
        )
        for library, tasks in plan.work
    ]

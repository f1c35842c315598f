"""Predicts a stall from a small timed sample of the modules that the cache lacks."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from wslgpu_doctor.binaries.gpu_code import Task
from wslgpu_doctor.cuda.rates import CACHE_BYTES_PER_PTX_BYTE, SCRAP_PTX_BYTES
from wslgpu_doctor.driver.cache_query import cached_tasks
from wslgpu_doctor.driver.compute_cache import compiled_bytes, scratch_cache
from wslgpu_doctor.driver.workers import DriverAccess, Outcome, Pool
from wslgpu_doctor.model import Cache, Gpu, JitEstimate, Library
from wslgpu_doctor.packages.survey import Survey
from wslgpu_doctor.system.resources import affordable_workers, usable_cores

# Smaller modules are mostly fixed cost, and larger ones keep the user waiting.
_USUAL_SIZES = (100_000, 700_000)
_TOLERABLE_SIZES = (1, 2_000_000)
# About four seconds of one core.
_BYTES_PER_WORKER = 1_800_000
_LARGEST_SHARE = 0.15
_FEWEST_MODULES = 3
# More would slow each other down, and the sample stands for one core working alone.
_MOST_WORKERS = 4


class Rates(NamedTuple):
    """Per byte of PTX. Libraries differ by a factor of two, so each that was sampled has its own seconds."""

    seconds: Mapping[str, float] = {}
    pooled_seconds: float | None = None
    cache_bytes: float = CACHE_BYTES_PER_PTX_BYTE


def with_estimates(
    libraries: Sequence[Library], survey: Survey, gpu: Gpu, cache: Cache | None, driver: DriverAccess
) -> tuple[Library, ...]:
    """`cache` is None where the driver cannot be asked about it."""
    needed = [library for library in libraries if library.compiles and library.use != "optional"]
    scraps = {each.name for each in survey.packages(libraries) if each.ptx_bytes < SCRAP_PTX_BYTES}
    needed = [library for library in needed if not (library.stands_apart and library.package in scraps)]
    tasks = {library.path: survey.jit_tasks(library, gpu.capability or "") for library in needed}
    cached = cached_tasks([task for each in tasks.values() for task in each], cache, driver) if cache else None
    missing = {path: [task for task in each if task not in (cached or ())] for path, each in tasks.items()}
    # Only the libraries that every start compiles are sampled. The others use the same rate.
    sampled = [missing[library.path] for library in needed if library.use == "start" and missing[library.path]]
    # A current package may leave some kernels as PTX, and a healthy environment should not wait for their sample.
    others = [missing[each.path] for each in needed if not (each.stands_apart and _is_current(each, libraries))]
    jobs = affordable_workers(min(_MOST_WORKERS, usable_cores() // 2), gpu)
    rates = _time_sample(choose_sample(sampled or others, jobs), jobs, driver)
    return tuple(
        replace(library, estimate=_estimate(tasks[library.path], cached, rates)) if library.path in tasks else library
        for library in libraries
    )


def _is_current(library: Library, libraries: Sequence[Library]) -> bool:
    return any(each.native_modules for each in libraries if each.package == library.package)


def choose_sample(libraries: Sequence[Sequence[Task]], jobs: int) -> list[Task]:
    """The same modules every time, so that a second run gives the same answer. Larger libraries get more."""
    sizes = [sum(task.ptx_bytes for task in tasks) for tasks in libraries]
    sample = []
    for tasks, size in zip(libraries, sizes, strict=True):
        if size:
            budget = _BYTES_PER_WORKER * jobs * math.sqrt(size) / sum(map(math.sqrt, sizes))
            sample += _spread_over(tasks, min(budget, size * _LARGEST_SHARE))
    return sorted(sample, key=lambda task: -task.ptx_bytes)


def _spread_over(tasks: Sequence[Task], budget: float) -> list[Task]:
    """Evenly spaced by size."""
    for low, high in (_USUAL_SIZES, _TOLERABLE_SIZES):
        if eligible := sorted(
            (task for task in tasks if low <= task.ptx_bytes <= high), key=lambda task: task.ptx_bytes
        ):
            mean = sum(task.ptx_bytes for task in eligible) / len(eligible)
            fewest = _FEWEST_MODULES if mean <= _USUAL_SIZES[1] else 1
            count = min(max(round(budget / mean), fewest), len(eligible))
            return [eligible[int((index + 0.5) * len(eligible) / count)] for index in range(count)]
    return []


def _time_sample(sample: Sequence[Task], jobs: int, driver: DriverAccess) -> Rates:
    timed: list[Outcome] = []
    with scratch_cache(driver.environ, showing=None) as scratch, Pool(driver._replace(environ=scratch), jobs) as pool:
        for outcome in pool.run(sample):
            driver.progress("timing a sample of the code to compile", len(timed) / len(sample))
            if outcome and outcome.status == 0:
                timed.append(outcome)
        stored = compiled_bytes(scratch)
    if not timed:
        return Rates()
    paths = {outcome.task.path for outcome in timed}
    return Rates(
        seconds={path: _seconds_per_byte([each for each in timed if each.task.path == path]) for path in paths},
        pooled_seconds=_seconds_per_byte(timed),
        cache_bytes=stored / sum(outcome.task.ptx_bytes for outcome in timed) or CACHE_BYTES_PER_PTX_BYTE,
    )


def _seconds_per_byte(outcomes: Sequence[Outcome]) -> float:
    return sum(outcome.seconds for outcome in outcomes) / sum(outcome.task.ptx_bytes for outcome in outcomes)


def _estimate(tasks: Sequence[Task], cached: set[Task] | None, rates: Rates) -> JitEstimate:
    missing = [task for task in tasks if task not in (cached or ())]
    missing_bytes = sum(task.ptx_bytes for task in missing)
    rate = rates.seconds.get(tasks[0].path, rates.pooled_seconds)
    return JitEstimate(
        cached_modules=len(tasks) - len(missing),
        missing_modules=len(missing),
        missing_ptx_bytes=missing_bytes,
        seconds=0 if not missing else rate and round(missing_bytes * rate, 2),
        cache_bytes=round(sum(task.ptx_bytes for task in tasks) * rates.cache_bytes),
        missing_cache_bytes=round(missing_bytes * rates.cache_bytes),
        cache_asked=cached is not None,
    )

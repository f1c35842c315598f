"""What `warm` would compile, and whether the cache can keep it."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from wslgpu_doctor.binaries.gpu_code import Task
from wslgpu_doctor.cuda.library_names import family
from wslgpu_doctor.cuda.rates import CACHE_BYTES_PER_PTX_BYTE
from wslgpu_doctor.cuda.variables import LIMIT, without_jit_switches
from wslgpu_doctor.driver.compute_cache import read_cache
from wslgpu_doctor.driver.gpus import GpuFacts, ask_driver, combine, read_gpus
from wslgpu_doctor.driver.probing import DEFAULT_TIMEOUT_SECONDS, ProbeResult
from wslgpu_doctor.model import (
    MAX_CACHE_BYTES,
    Cache,
    Evidence,
    Gpu,
    Interpreter,
    JitEstimate,
    LeftOut,
    Library,
    StageKind,
    runnable,
)
from wslgpu_doctor.packages.interpreter import find_environment
from wslgpu_doctor.packages.survey import Survey
from wslgpu_doctor.plumbing.errors import DoctorError
from wslgpu_doctor.plumbing.progress import Progress
from wslgpu_doctor.plumbing.units import listed
from wslgpu_doctor.remedy.record import recorded_limit
from wslgpu_doctor.rules.cache_faults import cache_faults
from wslgpu_doctor.rules.missing_code import wrong_results_risk
from wslgpu_doctor.system.host import read_host


class WarmPlan(NamedTuple):
    python: str
    # The workers' variables, which lead to the user's real cache.
    environ: Mapping[str, str]
    gpu: Gpu
    driver_version: str | None
    # Most useful first.
    work: list[tuple[Library, list[Task]]]
    left_out: list[LeftOut]
    limit_to_export: int | None
    notes: list[str]

    def cache(self) -> Cache:
        return read_cache(self.environ, self.driver_version)

    def tasks_in_order(self) -> list[Task]:
        """Within a tier the largest goes first, since it sets the finishing time."""
        ranked = sorted((_tier(library), -task.ptx_bytes, task) for library, tasks in self.work for task in tasks)
        return [task for _, _, task in ranked]


def plan_warming(python: str | None, named: Sequence[Path], environ: Mapping[str, str], progress: Progress) -> WarmPlan:
    interpreter, variables = find_environment(python, environ)
    variables = without_jit_switches(variables)
    survey = Survey(variables, interpreter, progress)
    survey.add_named(named, to_load=True)
    survey.add_environment(None if python or not named else (), or_cublas=not named)
    progress("opening the GPU")
    facts = _open_gpu(interpreter, variables)
    capability = facts.gpus[0].capability or ""
    libraries = survey.libraries(capability)
    notes = [f"{each.path} {each.reason}." for each in survey.unreadable]
    if not libraries:
        where = ", ".join(map(str, named)) or f"{interpreter.path}; name an environment with --python, or use --library"
        raise DoctorError(f"there is no GPU code to compile in {where}")
    unfit = [library for library in libraries if library.verdict == "cannot-run" and library.use == "start"]
    libraries = tuple(runnable(libraries))
    wanted = sorted((each for each in libraries if each.verdict == "jit" and each.use != "optional"), key=_tier)
    if unfit:
        cannot = f"{unfit[0].name} cannot run on this GPU, and compiling cannot help: see `wslgpu-doctor diagnose`"
        if not wanted:
            raise DoctorError(cannot)
        notes.append(f"{cannot}.")
    # The rest of a package that cannot run is never reached.
    failing = [
        each.name for each in survey.packages(libraries) if (each.verdict, each.use) == ("cannot-run", "if-used")
    ]
    wanted = [each for each in wanted if not (each.stands_apart and each.package in failing)]
    if failing := [name for name in failing if any(each.stands_apart and each.package == name for each in libraries)]:
        notes.append(
            f"{listed(failing)} cannot run on this GPU, and compiling cannot help: see `wslgpu-doctor inspect`."
        )
    risks = wrong_results_risk(Evidence(source="diagnose", compute_capability=capability, libraries=libraries))
    notes += [f"{risk} Warming does not fix that: see `wslgpu-doctor diagnose`." for risk in risks]
    work = [(library, survey.jit_tasks(library, capability)) for library in wanted]
    left_out = list(_never_warmed(libraries))
    while (
        work and work[-1][0].use != "start" and _space([task for _, tasks in work for task in tasks]) > MAX_CACHE_BYTES
    ):
        library = work.pop()[0]
        left_out.append(LeftOut(library=library.name, reason="no-room", ptx_bytes=library.ptx_bytes))

    version = facts.driver.version if facts.driver else None
    recorded = recorded_limit(environ, interpreter.prefix)
    export = recorded if recorded and recorded > read_cache(variables, version).limit_bytes else None
    if export:
        variables[LIMIT] = str(export)
    return WarmPlan(interpreter.path, variables, facts.gpus[0], version, work, left_out, export, notes)


def _never_warmed(libraries: Sequence[Library]) -> Iterator[LeftOut]:
    for library in libraries:
        if library.generated_ptx_bytes:
            yield LeftOut(library=library.name, reason="generated", ptx_bytes=library.generated_ptx_bytes)
        # What nothing asks for, such as the files for another CUDA, would only be noise.
        if library.verdict == "jit" and library.use == "optional" and not library.stands_apart:
            yield LeftOut(library=library.name, reason="optional", ptx_bytes=library.ptx_bytes)


def check_room(plan: WarmPlan, missing: Sequence[Task]) -> list[str]:
    """Refuses work that the cache would throw away. Returns notes on what else may be lost."""
    cache = plan.cache()
    libraries = tuple(
        replace(library, use="start", lazy=False, estimate=_need(tasks, missing)) for library, tasks in plan.work
    )
    notes = []
    for fault in cache_faults(
        Evidence(source="diagnose", cache=cache, libraries=libraries, host=read_host(plan.environ))
    ):
        cure = next((f"run `{command}`" for command in fault.remedies[0].commands), fault.remedies[0].text)
        if fault.severity == "error" or (missing and fault.code != "cache-not-persistent"):
            raise DoctorError(f"{fault.title} First {cure}" if fault.remedies[0].commands else f"{fault.title} {cure}")
        notes += [f"{fault.title} To fix that, {cure}."] if fault.severity == "warning" else []
    if cache.used_bytes + _space(missing) > cache.limit_bytes:
        notes.append("The cache is near or over its limit, so the driver evicts older entries to make room.")
    return notes


def _need(tasks: Sequence[Task], missing: Sequence[Task]) -> JitEstimate:
    return JitEstimate(cache_bytes=_space(tasks), missing_cache_bytes=_space(list(set(tasks) & set(missing))))


def _open_gpu(python: Interpreter, environ: Mapping[str, str]) -> GpuFacts:
    with ThreadPoolExecutor(1) as background:
        nvml = background.submit(read_gpus, environ)
        listing = _ask_driver(python, environ, stop_before="context")
    facts = combine(nvml.result(), listing)
    if facts.gpus[0].memory_free is None:
        # CUDA tells the free memory only to a context, which takes time, so NVML was asked first.
        return combine(nvml.result(), _ask_driver(python, environ, stop_before="compile"))
    return facts


def _ask_driver(python: Interpreter, environ: Mapping[str, str], stop_before: StageKind) -> ProbeResult:
    result = ask_driver(python.path, environ, stop_before, DEFAULT_TIMEOUT_SECONDS)
    if result.interrupted:
        raise KeyboardInterrupt
    for stage in result.stages:
        if stage.status not in ("ok", "skipped"):
            raise DoctorError(f"warm needs a working GPU ({stage.note or stage.status}): see `wslgpu-doctor diagnose`")
    return result


def _tier(library: Library) -> int:
    if library.use == "start":
        return 0
    return 1 if family(library.name) == "cudnn" else 2 if library.stands_apart else 3


def _space(tasks: Sequence[Task]) -> int:
    return round(sum(task.ptx_bytes for task in tasks) * CACHE_BYTES_PER_PTX_BYTE)

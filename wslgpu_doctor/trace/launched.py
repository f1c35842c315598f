"""The Evidence of a program that the tool started."""

import contextlib
import time
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from wslgpu_doctor.causes.ptx_jit import PTX_JIT
from wslgpu_doctor.causes.torch_compile import TORCH_COMPILE
from wslgpu_doctor.causes.xla_compile import XLA_COMPILE
from wslgpu_doctor.logs.messages import read_messages
from wslgpu_doctor.model import Evidence, Program, Status, WorkCache
from wslgpu_doctor.model.secrecy import without_arguments
from wslgpu_doctor.plumbing.files import is_path_or_program
from wslgpu_doctor.plumbing.launchers import PYTHON, program_name
from wslgpu_doctor.plumbing.units import rough_duration
from wslgpu_doctor.storage.missing_bytecode import Compiled, bytecode_of_run
from wslgpu_doctor.system import native
from wslgpu_doctor.trace.corrections import with_announcements, with_exact_bytecode, with_stated
from wslgpu_doctor.trace.evidence import gather, storage_of
from wslgpu_doctor.trace.later_compiling import most_repeated
from wslgpu_doctor.trace.mapped_libraries import with_cached_code
from wslgpu_doctor.trace.phases import Phase
from wslgpu_doctor.trace.spans import Span, spans
from wslgpu_doctor.trace.stage_table import StageTable
from wslgpu_doctor.trace.targets import Launched
from wslgpu_doctor.trace.uncached import uncached_work
from wslgpu_doctor.trace.watch import Watch

_NOTICEABLE_COMPILING_SECONDS = 0.5


def launched_evidence(
    command: Sequence[str],
    job: Launched,
    watch: Watch,
    running_on: str | None,
    *,
    until_ready: bool,
    expect_cached: bool,
) -> Evidence:
    """`running_on` is why a program that was to be stopped was not."""
    ready, status = watch.ready, job.exit_status
    start_end = min(ready.at, job.ended) if ready else job.ended
    suspended = sum(seconds for moment, seconds in job.suspensions if moment < start_end)
    program = Program(
        command=tuple(command),
        exit_status=status,
        seconds=round(job.ended - job.started, 4),
        start_seconds=round(max(start_end - job.started - suspended, 0), 4),
        ready_by=ready.by if ready else None,
        has_ready_sign=watch.readiness.has_sign,
        first_step_seen=watch.phases.first_step is not None,
        ended_by_tool=job.ended_by_tool,
        loaded_checkpoint="checkpoint" in watch.phases.facts,
    )
    ended = "running" if ready and ready.still_compiling else program.ending(interrupted=job.interrupted)
    # A program that exits with an error has come out of its last wait.
    cut_short = ended not in ("ready", "exited", "failed") or (ended == "failed" and status < 0)
    found = with_announcements(spans(watch.record, start_end, unfinished=cut_short), job.heard)
    found, bytecode = _with_bytecode(with_stated(found, watch.log.stated), watch)
    # After --until-ready, the program only waits to be ended.
    end = start_end if until_ready and job.ended_by_tool else job.ended
    pauses = watch.record.pauses
    table = StageTable(job.started, end, _phases(job, watch), found, pauses, job.suspensions, ready and start_end)
    open_phase: Status = "skipped" if ended == "interrupted" else "crashed" if status < 0 else "failed"
    evidence = gather(
        watch, program, table, cut_short=cut_short, ending="ok" if ready or ended == "exited" else open_phase
    )
    libraries = list(evidence.libraries)
    if evidence.cache and not (evidence.stalls_of(PTX_JIT.name) or job.interrupted):
        # Asking takes a temporary folder, on a disk that the program may have filled.
        with contextlib.suppress(OSError):
            libraries = with_cached_code(libraries, watch.context, evidence.frameworks, evidence.cache)
    if expect_cached and evidence.program:
        storage = storage_of(watch)._replace(ready=time.time() - (time.monotonic() - start_end))
        uncached = uncached_work(watch, found, evidence, storage)
        evidence = replace(evidence, program=replace(evidence.program, uncached=uncached))
    evidence = replace(
        evidence,
        signals=read_messages(stream.kept.text() for stream in job.relay.streams),
        libraries=tuple(libraries),
        caches=(*evidence.caches, *bytecode),
        ended=ended,
        interrupted=job.interrupted,
        notes=(
            *evidence.notes,
            *_notes(watch, evidence, until_ready),
            *[f"It ran on to its end, since {running_on}."] * bool(running_on),
        ),
    )
    return without_arguments(evidence, is_path_or_program, {**watch.context.given, **watch.context.environ})


def _with_bytecode(found: list[Span], watch: Watch) -> tuple[list[Span], list[WorkCache]]:
    """Compiling source is a cause of its own only if it will come again. Otherwise it is a part of importing."""
    if not watch.phases.pythons:
        return found, []
    sampled = {sample.pid for sample in watch.record.samples}
    by_pid = watch.phases.facts.get("compiled", {})
    events = sorted((event for pid in sampled for event in by_pid.get(pid, ())), key=lambda event: event.at)
    compiled = [Compiled(*event.value) for event in events]
    if sum(each.seconds for each in compiled) < _NOTICEABLE_COMPILING_SECONDS:
        return with_exact_bytecode(found, []), []
    cache = bytecode_of_run(compiled, watch.python_and_host()[0], storage_of(watch))
    repeated = [] if cache.state == "lasting" else [(event.at, event.value[0]) for event in events]
    return with_exact_bytecode(found, repeated), [cache]


def _phases(job: Launched, watch: Watch) -> list[Phase]:
    phases = watch.phases.of_leader()
    python = watch.phases.pythons.get(watch.phases.leader or 0)
    if python is None or (phases and phases[0].start < python.at):
        return phases
    is_first = python is next(iter(watch.phases.pythons.values()))
    is_direct = python.pid == job.pid or (
        is_first and native.identity.PYTHON_MAY_BE_A_LAUNCHER and PYTHON.fullmatch(program_name(job.command[0]))
    )
    return [Phase("start Python" if is_direct else "launch", job.started, python.at, "launch"), *phases]


def _notes(watch: Watch, evidence: Evidence, until_ready: bool) -> Iterator[str]:
    phases = watch.phases
    programs = map(program_name, (*watch.target.command[:1], *watch.polling.mapped))
    if not phases.pythons and any(map(PYTHON.fullmatch, programs)):
        yield (
            "Python did not load the hook, so its phases are missing. That takes Python 3.7 or later, run without "
            "-E, -I or -S, by a launcher that keeps what PYTHONPATH holds."
        )
    for faults in list(phases.facts.get("fault", {}).values())[:1]:
        yield f"The hook met a fault, so a phase may be missing: {faults[0].value[:200]}"
    if not watch.ready and watch.readiness.has_sign:
        # One that ended without a fault has a finding that says so.
        if evidence.program and evidence.program.exit_status:
            yield "The program never became ready, so its start is counted to its end."
    elif until_ready and not watch.ready:
        yield "It took no training step and served nothing, so --until-ready did not end the program."
    elif until_ready and evidence.program and evidence.program.ended_by_tool:
        yield "The program was stopped once it was ready, so the rest of it did not run."
    yield from _on_later_compiling(watch, evidence)
    failure = watch.sampler.failure
    unsure = {stall.cause for stall in evidence.stalls if stall.confidence != "certain"}
    if failure and (PTX_JIT.name in unsure or (unsure and failure.forbidden)):
        yield f"No native stack was read: {failure}."


def _on_later_compiling(watch: Watch, evidence: Evidence) -> Iterator[str]:
    if repeat := most_repeated(watch.phases.events("later compile")):
        yield (
            f"After its first step it compiled {repeat.function[:60]} {repeat.times} times in "
            f"{rough_duration(repeat.seconds)}. Each new shape of input is compiled anew, and so is each new function."
        )
    if watch.ready and watch.ready.still_compiling:
        yield "The compiling did not stop, so the start is counted only as far as it was watched."
    held = next(filter(None, watch.phases.values("held")), None)
    if held and evidence.stalls_of(XLA_COMPILE.name, TORCH_COMPILE.name):
        yield f"It was held {held}, so any later compiling is left out. A trace that does not stop it counts that too."

"""Runs one planned probe, and reads its result as stages, stalls and signals."""

import time
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from wslgpu_doctor.causes.ptx_jit import PTX_JIT
from wslgpu_doctor.cuda.error_codes import ERROR_CODES, kind_at_init
from wslgpu_doctor.cuda.rates import time_left_phrase
from wslgpu_doctor.diagnose.probe_plans import Cost, ProbePlan
from wslgpu_doctor.driver.compute_cache import compiled_bytes
from wslgpu_doctor.driver.gpus import GpuFacts
from wslgpu_doctor.driver.probing import DEFAULT_TIMEOUT_SECONDS, ProbeResult, probe_command, run_probe
from wslgpu_doctor.event_file import Event
from wslgpu_doctor.logs.messages import read_messages
from wslgpu_doctor.model import Evidence, Quote, Signal, Stage, Stall
from wslgpu_doctor.plumbing.progress import Progress

# A healthy stage takes less, even the first after a boot.
_OVERRUN_SECONDS = 10


class Timer(NamedTuple):
    python: str
    full: bool
    timeout: float | None
    progress: Progress

    def run(self, plan: ProbePlan, scratch: Mapping[str, str], gpus: GpuFacts) -> tuple[ProbeResult, Evidence]:
        """The result, and what it adds to the evidence."""
        stalling = {key: cost for key, cost in plan.costs.items() if cost.stalls}
        arguments = plan.arguments if self.full else {**plan.arguments, "stop_before": next(iter(stalling), "")}
        explained: dict[str, Stall] = {}

        def cost_of(stage: Stage | Event) -> Cost | None:
            return stalling.get(stage.kind) or stalling.get(stage.name)

        def watch(pid: int, stage: Event, last_call: bool) -> str:
            seconds = time.perf_counter() - stage.at
            if (cost := cost_of(stage)) and not last_call:
                left = (cost.seconds or 0) - seconds
                return f"compiling {cost.names}" + (f"; {time_left_phrase(left)}" if left > 1 else "")
            if last_call or (seconds > _OVERRUN_SECONDS and stage.name not in explained):
                from wslgpu_doctor.trace.watch import explain_process

                explained[stage.name] = explain_process(pid, scratch, gpus)
            return explained[stage.name].reason if stage.name in explained else ""

        # Under --full a predicted stall is waited for, unless the user set the limit.
        allowance = 4 * sum(cost.seconds or 600 for cost in stalling.values()) if self.full else 0
        stored = compiled_bytes(scratch) if stalling else 0
        command = probe_command(self.python, plan.probe, arguments)
        result = run_probe(
            plan.group, command, scratch, self.timeout or DEFAULT_TIMEOUT_SECONDS + allowance, self.progress, watch
        )
        compiled = bool(stalling) and compiled_bytes(scratch) > stored
        stages = [_with_output(_with_cost(stage, cost_of(stage)), result.output) for stage in result.stages]
        stalls = [_stall(stage, cost_of(stage) if compiled else None, explained.get(stage.name)) for stage in stages]
        found = tuple(filter(None, stalls))
        return result, Evidence(source="diagnose", stages=tuple(stages), stalls=found, signals=tuple(_signals(result)))


def _signals(result: ProbeResult) -> list[Signal]:
    signals = [
        Signal(kind="wrong-result", subject=each.name, quotes=(Quote(None, each.error or ""),), group=result.group)
        for each in result.failures
        if each.wrong_result
    ]
    if by_code := _signal_of_code(result):
        return [*signals, by_code]
    # An exception is in the output already, as the end of its traceback.
    unprinted = [failure.error or "" for failure in result.failures if not failure.printed]
    return [*signals, *read_messages([*result.output.splitlines(), *unprinted], result.group)]


def _signal_of_code(result: ProbeResult) -> Signal | None:
    if result.failure is None or (code := result.failure.code) is None:
        return None
    error = ERROR_CODES.get(code)
    if result.failure.kind in ("driver-init", "discovery"):
        kind = kind_at_init(code)
    # The driver probe's kernel is our own, so no build of the user's lacks code.
    elif error and (error.kind, result.group) != ("no-kernel-image", "driver"):
        kind = error.kind
    else:
        return None
    subject, quotes = error.subject if error else "", (Quote(None, result.failure.error or ""),)
    return Signal(kind=kind, subject=subject, details={"code": str(code)}, quotes=quotes, group=result.group)


def _with_cost(stage: Stage, cost: Cost | None) -> Stage:
    if cost is None or cost.counted_before:
        return stage
    if stage.status == "skipped" and stage.seconds is None:
        basis = "estimated" if cost.seconds else "unknown"
        always = any(library.use == "start" for library in cost.libraries)
        note = "would compile PTX" if always else "would compile, if used"
        return replace(stage, estimated_seconds=cost.seconds, basis=basis, note=note)
    return replace(stage, estimated_seconds=cost.seconds)


def _with_output(stage: Stage, output: str) -> Stage:
    if stage.status == "crashed" and (lines := output.strip().splitlines()):
        return replace(stage, note=f"{stage.note}, after printing: {lines[-1][-300:]}")
    return stage


def _stall(stage: Stage, cost: Cost | None, explained: Stall | None) -> Stall | None:
    if stage.seconds is None:
        return None
    if cost and not cost.counted_before and stage.status == "ok" and stage.seconds >= 1:
        explained = Stall(
            cause=PTX_JIT.name,
            seconds=None,
            confidence="certain",
            library=cost.names,
            reason="The binaries predicted it, and the cache grew meanwhile.",
        )
    if explained is None:
        return None
    unfinished = stage.status not in ("ok", "failed")
    # The location would be a line of our own probe.
    return replace(
        explained,
        seconds=stage.seconds,
        group=stage.group,
        stage=stage.name,
        start=stage.start,
        location=None,
        unfinished=unfinished,
    )

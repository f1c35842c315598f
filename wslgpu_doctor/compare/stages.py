"""Pairs the stages of two reports, and adds up each start."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from wslgpu_doctor.advice.remedies import on_windows
from wslgpu_doctor.compare.moves import moved_stages
from wslgpu_doctor.compare.rows import ABSENT, row
from wslgpu_doctor.cuda.library_names import family, library_stem
from wslgpu_doctor.model import Part, Reading, Report, Row, Stage


class Stages(NamedTuple):
    rows: list[Row]
    totals: list[Row]
    notes: list[str]


class _Key(NamedTuple):
    """A first epoch is start-up in a log where it stalled and steady work in a healthy one; those are not paired."""

    part: Part
    name: str


class _Run(NamedTuple):
    """One group of a report. A repeated name is numbered, so that the nth meets the nth."""

    report: Report
    readings: dict[_Key, Reading]
    without_gpu: bool = False

    @property
    def start_up(self) -> list[_Key]:
        return [key for key in self.readings if key.part == "start-up"]

    def reading(self, key: _Key) -> Reading:
        return self.readings.get(key, ABSENT)


def compare_stages(a: Report, b: Report) -> Stages:
    result = Stages([], [], [])
    for group, run_a, run_b in _paired_runs(a, b, result.notes):
        rows = [
            row(key.name, run_a.reading(key), run_b.reading(key), part=key.part, group=group)
            for key in _merged(list(run_a.readings), list(run_b.readings))
        ]
        if start_up := [each for each in rows if each.part == "start-up"]:
            totals = _total(run_a, run_b), _total(run_b, run_a)
            result.totals.append(row("start-up", *totals, part="start-up", group=group))
        # Between a start on the GPU and one on the CPU, a shorter stage is no gain.
        if run_a.readings and run_b.readings and run_a.without_gpu != run_b.without_gpu:
            result.rows.extend(replace(each, verdict="unknown") for each in rows)
        else:
            moved = {("start-up", name) for name in moved_stages(start_up)}
            result.rows.extend(
                replace(each, verdict="moved") if (each.part, each.name) in moved else each for each in rows
            )
    return result


def _runs(report: Report, across_systems: bool) -> dict[str, _Run]:
    on_cpu = {signal.group for signal in report.signals_of("gpu-not-used", "cpu-only-build")}
    open_ended = _open_ended(report)
    runs: dict[str, _Run] = {}
    seen: Counter[tuple[str, str, str]] = Counter()
    for stage in report.stages:
        # Release 0.1 counted the end of a start that was never ready as steady work.
        if report.program and not report.program.was_ready and stage.name == "rest of the run":
            stage = replace(stage, part="start-up")
        name = _without_file_name(stage.name) if across_systems else stage.name
        seen[stage.group, stage.part, name] += 1
        number = seen[stage.group, stage.part, name]
        key = _Key(stage.part, name if number == 1 else f"{name} ({number})")
        run = runs.setdefault(stage.group, _Run(report, {}, bool(on_cpu & {stage.group, ""})))
        run.readings[key] = _reading(stage, (stage.group, stage.name) in open_ended)
    return runs


def _without_file_name(stage: str) -> str:
    """A stage that opens or loads a library is named for its file, which differs between Linux and Windows."""
    action, _, file = stage.rpartition(" ")
    if not family(file):
        return stage
    return f"{action} {'the driver' if family(file) == 'driver' else library_stem(file)}"


def _open_ended(report: Report) -> set[tuple[str, str]]:
    """The group and name of each stage that lasts only as long as the log or the program happened to."""
    unfinished = {(stall.group, stall.stage) for stall in report.stalls if stall.unfinished}
    steady = {(stage.group, stage.name) for stage in report.stages if stage.part == "steady"}
    if program := report.program:
        # The rest of the run follows the start, and may be cut off however that ended.
        cut_off = program.exit_status or program.ended_by_tool or report.interrupted
        rest = {(stage.group, stage.name) for stage in report.stages if stage.kind == "rest"}
        return unfinished | steady | rest if cut_off else unfinished
    # A log's steady stage is either a timed epoch, or the sum of its later silences.
    return unfinished | (steady & {(stall.group, stall.stage) for stall in report.stalls})


def _reading(stage: Stage, open_ended: bool) -> Reading:
    if stage.seconds is None:
        estimate = stage.estimated_seconds
        return Reading(value=estimate, status=stage.status, basis="unknown" if estimate is None else "estimated")
    at_least = open_ended or stage.status == "timed-out"
    return Reading(value=stage.seconds, status=stage.status, basis=stage.basis, at_least=at_least)


def _paired_runs(a: Report, b: Report, notes: list[str]) -> Iterator[tuple[str, _Run, _Run]]:
    across = on_windows(a) != on_windows(b)
    runs_a, runs_b = _runs(a, across), _runs(b, across)
    # A probe's name says what it timed. The runs of a log or a program are merely numbered.
    if a.source != "diagnose" and runs_a and runs_b and runs_a.keys() != runs_b.keys():
        yield "", _longest(runs_a, "A", notes), _longest(runs_b, "B", notes)
        return
    for group in runs_a | runs_b:
        yield group, runs_a.get(group, _Run(a, {})), runs_b.get(group, _Run(b, {}))


def _longest(runs: dict[str, _Run], side: str, notes: list[str]) -> _Run:
    def seconds(group: str) -> float:
        return sum(runs[group].reading(key).value or 0 for key in runs[group].start_up)

    longest = max(runs, key=seconds)
    if len(runs) > 1:
        notes.append(f'{side} holds {len(runs)} runs; "{longest}", with the longest start, is the one compared.')
    return runs[longest]


def _merged(first: Sequence[_Key], second: Sequence[_Key]) -> list[_Key]:
    """The names of `first` in order, with each name that only `second` has before the shared name that it preceded."""
    known = set(first)
    before: dict[_Key, list[_Key]] = {}
    waiting: list[_Key] = []
    for name in second:
        if name in known:
            before[name], waiting = waiting, []
        else:
            waiting.append(name)
    return [each for name in first for each in (*before.get(name, ()), name)] + waiting


def _total(run: _Run, other: _Run) -> Reading:
    readings = [run.reading(key) for key in run.start_up]
    if not readings:
        return ABSENT
    values = [each.value for each in readings if each.value is not None]
    timed_out = any(each.status == "timed-out" for each in readings)
    total = Reading(
        value=round(sum(values), 6) if values else None,
        status="timed-out" if timed_out else "ok" if values else "skipped",
        basis="estimated" if any(each.basis == "estimated" for each in readings) else "measured",
        at_least=timed_out or any(each.at_least for each in readings) or _falls_short(run, other),
    )
    if run.without_gpu and other.readings and not other.without_gpu:
        return replace(total, status="no-gpu")
    failed = run.report.ended == "failed" or any(each.broke for each in readings)
    return replace(total, status="failed") if failed else total


def _falls_short(run: _Run, other: _Run) -> bool:
    """Whether it leaves out work that the other timed: a log that was cut earlier must not pass for a quicker start."""
    if any(run.reading(key).value is None and other.reading(key).value for key in run.start_up):
        return True
    report = run.report
    if report.program and report.ended in ("ready", "running"):
        return report.ended == "running"
    got_past_start_up = len(run.start_up) < len(run.readings)
    may_be_cut = report.interrupted or (report.source == "analyze" and not got_past_start_up)
    return may_be_cut and run.start_up[-1] in other.start_up[:-1]

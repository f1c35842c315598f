"""The wording and the order that every format of a comparison shares."""

from typing import NamedTuple

from wslgpu_doctor.model import Comparison, Part, Problem, Reading, Row, Side, Tally, Trial
from wslgpu_doctor.plumbing.units import counted, listed, rough_duration

TALLY_HEADER = ("Group", "Tests", "Geometric mean", "Slower >5%", ">10%", "Faster >5%", ">10%")

_TITLES: dict[Part, str] = {
    "cause": "Start-up, by cause",
    "start-up": "Start-up",
    "steady": "Steady state",
    "benchmark": "Tests",
    "detail": "Details, in no total",
}
_SAVED = {
    "once": "once, as a plain second start would have been fast too",
    "after-clean-up": "each time that the temporary folder is emptied",
    "new-container": "once in this container, as a plain second start would have been fast too",
}
_LASTS = {
    None: "That lasts through a reboot.",
    "reboot": "That ends at a reboot, since its folder is in memory.",
    "new-container": "That lasts through a reboot, but not into a new container.",
    "driver-update": "That lasts through a reboot, until the next driver update.",
}


class Section(NamedTuple):
    part: Part
    title: str
    rows: list[Row]
    total: Row | None


def sections(comparison: Comparison) -> list[Section]:
    grouped: dict[Part, dict[str, list[Row]]] = {part: {} for part in _TITLES}
    for row in comparison.rows:
        grouped[row.part].setdefault(row.group, []).append(row)
    totals = {total.group: total for total in comparison.totals}
    # The start that changed most leads.
    grouped["start-up"] = dict(sorted(grouped["start-up"].items(), key=lambda item: -_gap(totals.get(item[0]))))
    return [
        Section(
            part,
            f"{_TITLES[part]}: {group}" if group and (len(groups) > 1 or group != "other") else _TITLES[part],
            sorted(rows, key=lambda row: -(row.percent or 0)) if part == "benchmark" else rows,
            totals.get(group) if part in ("cause", "start-up") else None,
        )
        for part, groups in grouped.items()
        for group, rows in groups.items()
    ]


def _gap(total: Row | None) -> float:
    if total is None or total.a is None or total.b is None:
        return -1
    return 0 if total.verdict == "noise" else abs(total.b - total.a)


def side_text(side: Side) -> str:
    return f"{side.path} ({', '.join(filter(None, (side.source, side.created[:10])))})"


def cells(row: Row) -> tuple[str, str, str, str]:
    """A, B, the change and the verdict."""
    change = percent_text(row.percent)
    # From a hundred times on, the digits of a percentage tell nothing.
    if row.percent is not None and row.percent >= 9900:
        change = f"×{row.percent / 100 + 1:.0f}"
    return reading_text(row.reading_a, row.unit), reading_text(row.reading_b, row.unit), change, _verdict(row)


def percent_text(percent: float | None) -> str:
    return "" if percent is None else f"{percent:+.2f}%"


def reading_text(reading: Reading, unit: str) -> str:
    if reading.value is None or reading.broke:
        return {"absent": "–", "ok": "unknown", "no-gpu": "no GPU"}.get(
            reading.status, reading.status.replace("-", " ")
        )
    if reading.basis == "estimated":
        return f"~{rough_duration(reading.value)}"
    return (">" if reading.at_least else "") + _amount(reading.value, unit)


def spread_text(row: Row) -> str:
    return "; ".join(
        f"{side} {_amount(reading.spread[0], row.unit)} to {_amount(reading.spread[1], row.unit)}"
        for side, reading in (("A", row.reading_a), ("B", row.reading_b))
        if reading.spread
    )


def _amount(value: float, unit: str) -> str:
    """With a digit more than a report gives, since the point here is the difference."""
    if unit == "B/s":
        return f"{value / 1e9:.2f} GB/s"
    if not value:
        return "0 s"
    scale, name = next((each for each in ((1, "s"), (1e-3, "ms"), (1e-6, "µs")) if value >= each[0]), (1e-9, "ns"))
    return f"{value / scale:.{1 if value >= 100 * scale else 2}f} {name}"


def _verdict(row: Row) -> str:
    if row.verdict != "unknown":
        return row.verdict
    if row.reading_a.status == "absent":
        return "only in B"
    return "only in A" if row.reading_b.status == "absent" else "cannot tell"


def tally_cells(tally: Tally) -> list[str]:
    counts = (tally.slower_5, tally.slower_10, tally.faster_5, tally.faster_10)
    return [tally.group, str(tally.tests), percent_text(tally.percent), *map(str, counts)]


def noisy_tests(comparison: Comparison) -> str:
    noisy = comparison.tallies[-1].noisy if comparison.tallies else 0
    return f"Beyond 5% and yet within the spread, so perhaps noise: {counted(noisy, 'test')}." if noisy else ""


def problem_state(problem: Problem) -> str:
    return "in both" if problem.in_a and problem.in_b else "only in A" if problem.in_a else "only in B"


def problem_text(problem: Problem) -> str:
    about = "about " if problem.basis == "estimated" else ""
    costs = [
        f"{about}{rough_duration(seconds)} in {side}"
        for side, seconds in (("A", problem.seconds_a), ("B", problem.seconds_b))
        if seconds
    ]
    return f"{problem.title} It costs {listed(costs)}." if costs else problem.title


def trial_text(trial: Trial) -> str:
    summary, amount = trial.cure.action.summary, rough_duration(trial.seconds) if trial.seconds else ""
    if trial.outcome == "declined":
        option = f" --allow {trial.cure.code} takes it." if trial.cure.action.grade == "opt-in" else ""
        return f"Not taken{f', and it might save {amount}' if amount else ''}: {summary}{option}"
    if trial.outcome == "no-gain":
        return f"{summary} No gain was proven{', so it was not kept' if trial.cure.action.variables else ''}."
    if trial.cure.action.stale_lock:
        return f"Deleted the lock {trial.cure.action.stale_lock}."
    if trial.outcome == "unmeasured":
        return summary
    about, when = "about " * (trial.basis == "estimated"), _SAVED.get(trial.recurs or "", "at every start")
    return " ".join(filter(None, [summary, amount and f"It saves {about}{amount} {when}.", _LASTS[trial.lost_at]]))


def speedup_rows(comparison: Comparison) -> list[tuple[str, str]]:
    """Each cure that was on offer, and each problem that is left."""
    if not (speedup := comparison.speedup):
        return []
    left = [
        (each.code, " ".join([each.title, *(f"{cure.text} {'; '.join(cure.commands)}" for cure in each.remedies[:1])]))
        for each in speedup.remaining
    ]
    trials = [] if speedup.computes_wrongly else [(trial.cure.code, trial_text(trial)) for trial in speedup.trials]
    line = speedup.kept and speedup.kept.with_trade_offs
    return [*trials, *([("trade-offs", f"Start the program like this: {line}")] if line else []), *left]


def caution(comparison: Comparison) -> str:
    names = [difference.name for difference in comparison.differences if difference.voids]
    if not names:
        return ""
    return (
        f"Not like for like: the runs differ in {listed(names)}. "
        "Unless that is the change you are testing, it voids the comparison."
    )


def one_sided(comparison: Comparison) -> list[tuple[str, tuple[str, ...]]]:
    sides = (("Only in A", comparison.only_in_a), ("Only in B", comparison.only_in_b))
    return [(title, names) for title, names in sides if names]


def made_by(comparison: Comparison) -> str:
    command = "speedup" if comparison.speedup else "compare"
    return f"Made by wslgpu-doctor {comparison.tool_version} ({command}) on {comparison.created[:10]}."

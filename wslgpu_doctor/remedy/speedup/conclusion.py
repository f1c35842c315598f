"""`speedup`'s starts, as a comparison."""

from collections.abc import Sequence

from msgspec.structs import replace

from wslgpu_doctor.causes import CAUSES
from wslgpu_doctor.causes.ptx_jit import PTX_JIT
from wslgpu_doctor.compare.reports import compare_reports
from wslgpu_doctor.compare.rows import row
from wslgpu_doctor.model import (
    Comparison,
    Finding,
    FixResult,
    Part,
    Reading,
    Report,
    Row,
    Speedup,
    Trial,
    total_seconds,
)
from wslgpu_doctor.plumbing.units import rough_duration
from wslgpu_doctor.remedy.speedup.gains import Starts, cut_short_in, whole_start

# Work that a cache could keep is a wait that need not happen. Below this, it may be the loading of that cache.
_LEAST_REPEATED_SECONDS = 5
_CACHED_WORK = {cause.code for cause in CAUSES if any(not rule.holds_data for rule in cause.caches)}


def conclude(starts: Starts, trials: Sequence[Trial], kept: FixResult | None, count: int) -> Comparison:
    tried = any(trial.outcome != "declined" for trial in trials)
    before = starts.plain if tried else starts.first
    names = ("before", "after") if tried else ("first start", "second start")
    comparison = compare_reports(before, starts.last, *names)
    # Where only waits were cut short, one start stands on both sides, and its causes show no change.
    rows = [each for each in comparison.rows if each.part == "cause" and before is not starts.last]
    cured = {trial.cure.code for trial in trials if trial.outcome in ("gained", "later")}
    # A wait that its cure did not end is in the later starts already.
    causes = dict.fromkeys(map(cut_short_in, starts.cut_short))
    waits = [_wait_that_was_cut_short(cause, starts) for cause in causes if cause in cured]
    readings = [each.reading_a for each in waits]
    whole = Reading(
        value=round(whole_start(before) + sum(each.value or 0 for each in readings), 3),
        basis="estimated" if any(each.basis == "estimated" for each in readings) else "measured",
        at_least=any(each.at_least for each in readings),
    )
    total = row("start-up", whole, Reading(value=whole_start(starts.last)), part="start-up")
    remaining = _remaining(starts, cured | {trial.cure.code for trial in trials if trial.outcome == "declined"})
    return replace(
        comparison,
        headline=_headline(total, trials, tried, advised=any(each.seconds and each.remedies for each in remaining)),
        regressed=tried and total.verdict == "slower",
        rows=(*waits, *rows),
        totals=(total,),
        problems=(),
        differences=(),
        notes=(),
        speedup=Speedup(starts=count, trials=tuple(trials), remaining=remaining, kept=kept),
    )


def conclude_single(start: Report, trials: Sequence[Trial], kept: FixResult | None) -> Comparison:
    """There is no next start to set beside this one."""

    def alone(name: str, seconds: float, part: Part) -> Row:
        return row(name, Reading(value=seconds), Reading(basis="unknown"), part=part)

    remaining = _remaining(Starts((), start, start, start, start), {trial.cure.code for trial in trials})
    took, outcomes = f"start-up took {rough_duration(whole_start(start))}", {trial.outcome for trial in trials}
    if "unmeasured" in outcomes:
        headline = f"{took.capitalize()}. The cures below are for the next start, so their gain is not measured yet."
    elif outcomes:
        headline = f"No cure was taken: {took}."
    elif any(each.seconds and each.remedies for each in remaining):
        headline = f"No setting helps: {took}. What you can change yourself is below."
    else:
        headline = f"Nothing to gain: {took}, and speedup has no cure for any of it."
    comparison = compare_reports(start, start, "this start", "next start")
    return replace(
        comparison,
        headline=headline,
        b=replace(comparison.b, created="", headline=""),
        rows=tuple(alone(share.name, share.seconds, "cause") for share in start.breakdown),
        totals=(alone("start-up", whole_start(start), "start-up"),),
        problems=(),
        notes=(),
        speedup=Speedup(starts=1, trials=tuple(trials), remaining=remaining, kept=kept),
    )


def _remaining(starts: Starts, offered: set[str]) -> tuple[Finding, ...]:
    notable = [each for each in starts.last.findings if each.severity != "info" or _is_needlessly_repeated(each)]
    left = [each for each in notable if each.code not in offered or each.code == PTX_JIT.code]
    if all(each.code != PTX_JIT.code for each in left):
        left += _old_build(starts)
    return tuple(map(_own_cures, left))


def _is_needlessly_repeated(finding: Finding) -> bool:
    repeated = finding.code in _CACHED_WORK and finding.recurs == "every-start"
    return repeated and (finding.seconds or 0) >= _LEAST_REPEATED_SECONDS


def _old_build(starts: Starts) -> list[Finding]:
    """Warming leaves the build as old as it was, though the last start may be too quick to show that."""
    were = [each for report in starts.cut_short for each in report.problems if each.code == PTX_JIT.code]
    return [replace(each, severity="warning", seconds=None, basis="unknown", details=()) for each in were[-1:]]


def _own_cures(finding: Finding) -> Finding:
    """Those that only the user can apply. The others have been tried."""
    own = [each for each in finding.remedies if not each.action or each.action.grade == "advice"]
    return replace(finding, remedies=tuple(own))


def _wait_that_was_cut_short(cause: str, starts: Starts) -> Row:
    """A start may be cut short in one library after another, and then their waits add up."""
    reports = [report for report in starts.cut_short if cut_short_in(report) == cause]
    shares = [share for report in reports for share in report.breakdown if share.cause == cause]
    findings = [each for report in reports for each in report.findings if each.code == cause]
    estimated = [each.basis == "estimated" for each in findings]
    seconds = round(total_seconds(findings), 3)
    before = Reading(value=seconds, basis="estimated" if any(estimated) else "measured", at_least=not all(estimated))
    return row(shares[0].name, before, Reading(value=0), part="cause")


def _headline(total: Row, trials: Sequence[Trial], tried: bool, *, advised: bool) -> str:
    before, after = (rough_duration(seconds or 0) for seconds in (total.a, total.b))
    outcomes = {trial.outcome for trial in trials}
    if total.reading_a.basis == "estimated" and "gained" in outcomes:
        return f"Start-up now takes {after}. It would have taken about {before}, by an estimate."
    if total.reading_a.at_least and "gained" in outcomes:
        return f"Start-up now takes {after}. Before, it was stopped in a wait that had no end in sight."
    if any(
        trial.outcome == "gained" and trial.cure.action.grade != "safe" and trial.cure.action.variables
        for trial in trials
    ):
        return f"With the line below, start-up takes {after}, against {before} for a plain second start."
    if "gained" in outcomes:
        return f"Start-up now takes {after}, against {before} for a plain second start."
    if "later" in outcomes:
        return f"Start-up takes {after}, and now stays that fast when the temporary folder is emptied."
    if tried and total.verdict == "faster":
        return f"No gain is proven: start-up took {after} with the cures and {before} without, which may be chance."
    if tried:
        return f"The cures gained nothing: start-up takes {after} with them, and {before} without."
    if advised and not outcomes:
        return f"No setting helps: start-up takes {after}. What you can change yourself is below."
    opening = "No cure was taken" if outcomes else "Nothing to gain"
    if total.verdict == "faster":
        return f"{opening}: the first start took {before}, and a plain second start takes {after}."
    return f"{opening}: start-up takes {after}" + ("." if outcomes else ", and speedup has no cure for any of it.")

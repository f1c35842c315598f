"""What `speedup`'s starts prove. A gain counts only against a plain second start."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from wslgpu_doctor.causes import CAUSES
from wslgpu_doctor.causes.lock_wait import LOCK_WAIT
from wslgpu_doctor.causes.ptx_jit import PTX_JIT
from wslgpu_doctor.compare.reports import compare_reports
from wslgpu_doctor.compare.rows import row
from wslgpu_doctor.model import Comparison, Cure, Finding, FixResult, Reading, Report, Row, Speedup, Trial
from wslgpu_doctor.plumbing.units import rough_duration
from wslgpu_doctor.remedy.caches import folders_in
from wslgpu_doctor.remedy.proposal import settings_of
from wslgpu_doctor.storage.work_caches import Storage
from wslgpu_doctor.system.folders import home_of

# Less than this is not worth a setting, and is within what two starts differ by.
_LEAST_GAIN_SECONDS = 0.5
# A cause's gain must show in the whole start too, or its cost has only moved.
_SHARE_IN_WHOLE = 0.5
_WROTE_TO_CACHE = ("once", "partly", "after-clean-up", "new-container")
# Work that a cache could keep is a wait that need not happen. Below this, it may be the loading of that cache.
_LEAST_REPEATED_SECONDS = 5
_CACHED_WORK = {cause.code for cause in CAUSES if any(not rule.holds_data for rule in cause.caches)}


class Starts(NamedTuple):
    """Where a start was not needed, the one before it stands in."""

    cut_short: Sequence[Report]
    first: Report
    plain: Report
    filling: Report
    last: Report


def cut_short_in(report: Report) -> str:
    """The cause of the wait that the program was ended in."""
    return max(report.stalls_of(PTX_JIT.name, LOCK_WAIT.name), key=lambda stall: stall.start or 0).cause


def trial_of(cure: Cure, starts: Starts, environ: Mapping[str, str], *, early: bool) -> Trial:
    """An `early` cure ended a wait that was cut short."""
    trial = Trial(cure=cure, outcome="no-gain", lost_at=_lost_at(cure, starts.last, environ))
    after = _cost(starts.last, cure.code)
    if early:
        # The cache's settings are a part of the cure for the driver's compiling.
        code = cure.code if cure.action.stale_lock else PTX_JIT.code
        were = [each for report in starts.cut_short for each in report.findings if each.code == code]
        estimate = sum(each.seconds or 0 for each in were if each.basis == "estimated")
        after = _cost(starts.last, code)
        if estimate and after > estimate / 2:
            return trial
        seconds = estimate - after if estimate and cure.action.warm else None
        basis: Literal["estimated", "unknown"] = "estimated" if seconds else "unknown"
        return replace(trial, outcome="gained", seconds=seconds, basis=basis, recurs=were[0].recurs)
    # The quickest start that lacked the cure counts, so that a busy moment of the machine is not taken for a gain.
    before = min(_cost(each, cure.code) for each in (starts.first, starts.plain, starts.filling))
    gain, whole = before - after, _whole(starts.plain) - _whole(starts.last)
    # Where it wrote to the cache yet again, only a large gain is believed.
    still_missing = any(each.code == cure.code and each.recurs in _WROTE_TO_CACHE for each in starts.last.findings)
    if _is_real(gain, after) and whole >= gain * _SHARE_IN_WHOLE and not (still_missing and gain < after):
        return replace(trial, outcome="gained", seconds=round(min(gain, whole), 3), recurs="every-start")
    caches = (*starts.first.caches, *starts.plain.caches)
    moved = any(each.state == "temporary" and each.wanted.keys() & cure.action.variables.keys() for each in caches)
    if moved and _is_real(gain := _cost(starts.filling, cure.code) - after, after):
        return replace(trial, outcome="later", seconds=round(gain, 3), recurs="after-clean-up")
    return replace(trial, lost_at=None)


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
        value=round(_whole(before) + sum(each.value or 0 for each in readings), 3),
        basis="estimated" if any(each.basis == "estimated" for each in readings) else "measured",
        at_least=any(each.at_least for each in readings),
    )
    total = row("start-up", whole, Reading(value=_whole(starts.last)), part="start-up")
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
    seconds = round(sum(each.seconds or 0 for each in findings), 3)
    before = Reading(value=seconds, basis="estimated" if any(estimated) else "measured", at_least=not all(estimated))
    return row(shares[0].name, before, Reading(value=0), part="cause")


def _headline(total: Row, trials: Sequence[Trial], tried: bool, *, advised: bool) -> str:
    before, after = (rough_duration(seconds or 0) for seconds in (total.a, total.b))
    outcomes = {trial.outcome for trial in trials}
    if total.reading_a.basis == "estimated" and "gained" in outcomes:
        return f"Start-up now takes {after}. It would have taken about {before}, by an estimate."
    if total.reading_a.at_least and "gained" in outcomes:
        return f"Start-up now takes {after}. Before, it was stopped in a wait that had no end in sight."
    if "gained" in outcomes:
        return f"Start-up now takes {after}, against {before} for a plain second start."
    if "later" in outcomes:
        return f"Start-up takes {after}, and now stays that fast when the temporary folder is emptied."
    if tried:
        return f"The cures gained nothing: start-up takes {after} with them, and {before} without."
    if advised and not outcomes:
        return f"No setting helps: start-up takes {after}. What you can change yourself is below."
    opening = "No cure was taken" if outcomes else "Nothing to gain"
    if total.verdict == "faster":
        return f"{opening}: the first start took {before}, and a plain second start takes {after}."
    return f"{opening}: start-up takes {after}" + ("." if outcomes else ", and speedup has no cure for any of it.")


def _is_real(gain: float, after: float) -> bool:
    return (
        gain >= _LEAST_GAIN_SECONDS
        and row("", Reading(value=gain + after), Reading(value=after), part="cause").verdict == "faster"
    )


def _cost(report: Report, code: str) -> float:
    return sum(finding.seconds or 0 for finding in report.findings if finding.code == code)


def _whole(report: Report) -> float:
    return (report.program and report.program.start_seconds) or 0


def _lost_at(
    cure: Cure, report: Report, environ: Mapping[str, str]
) -> Literal["reboot", "new-container", "driver-update"] | None:
    assert report.host
    storage, action = Storage(report.host, environ, environ), cure.action
    places = [*folders_in(settings_of([cure])), *map(Path, action.bytecode[:1])]
    places += [home_of(environ)] if action.variables else []
    places += [Path(report.cache.path)] if action.warm and report.cache else []
    if any(storage.place(path)[1] == "ephemeral" for path in places):
        return "new-container" if report.in_container else "reboot"
    return "driver-update" if action.warm else None

"""Compares two reports."""

from collections import Counter
from collections.abc import Sequence

from wslgpu_doctor.causes import CAUSES
from wslgpu_doctor.compare.outcome import reports_headline
from wslgpu_doctor.compare.rows import ABSENT, row
from wslgpu_doctor.compare.setups import differences, report_set_ups, untold
from wslgpu_doctor.compare.stages import Stages, compare_stages
from wslgpu_doctor.model import Comparison, Finding, Overhead, Problem, Reading, Report, Row, Share, Side, made_now
from wslgpu_doctor.plumbing.errors import DoctorError

# A trace names no wait under a second. So a short cause that only one start has may lie in the other's rest.
_ALONE_SECONDS = 2


def compare_reports(a: Report, b: Report, path_a: str = "A", path_b: str = "B") -> Comparison:
    side_a, side_b = _side(a, path_a), _side(b, path_b)
    problems = _problems(a, b)
    if a.source == b.source:
        stages = compare_stages(a, b)
    elif problems:
        stages = Stages([], [], [f"For a comparison stage by stage, make both reports with {b.source}."])
    else:
        raise DoctorError(
            f"{path_a} is from {a.source} and {path_b} from {b.source}, which time different things; "
            "make both with the same command"
        )
    rows = [*_by_cause(a, b), *stages.rows, *(_overheads(a, b) if a.source == b.source else ())]
    if not rows and not problems:
        raise DoctorError(f"neither {path_a} nor {path_b} holds a timing or a problem to compare")
    set_ups = report_set_ups(a, b)
    interrupted = [f"{name} was interrupted." for name, report in (("A", a), ("B", b)) if report.interrupted]
    return Comparison(
        **made_now(),
        headline=reports_headline((side_a, side_b), stages.totals, rows, problems),
        a=side_a,
        b=side_b,
        regressed=_regressed(stages.totals, rows, problems),
        rows=tuple(rows),
        totals=tuple(stages.totals),
        problems=problems,
        differences=differences(*set_ups),
        notes=(*interrupted, *stages.notes, *untold(*set_ups)),
    )


def _side(report: Report, path: str) -> Side:
    if report.program and report.program.attached_pid:
        raise DoctorError(f"{path} is from attach, which sees only a few seconds; compare reports of trace")
    if report.source == "inspect":
        raise DoctorError(f"{path} is from inspect, which times nothing; compare reports of diagnose, trace or analyze")
    if not report.stages and any(finding.code == "no-evidence" for finding in report.findings):
        raise DoctorError(f"{path} has nothing to compare: its log shows no GPU start")
    return Side(path=path, source=report.source, created=report.created, headline=report.headline)


def _by_cause(a: Report, b: Report) -> list[Row]:
    if not (a.breakdown and b.breakdown):
        return []
    shares = [share for report in (a, b) for share in report.breakdown if share.cause]
    counts = Counter(share.cause for share in shares)
    named = {share.cause for share in shares if counts[share.cause] > 1 or share.seconds >= _ALONE_SECONDS}
    first, second = ({each.cause: each for each in report.breakdown if each.cause in named} for report in (a, b))
    rests = (sum(share.seconds for share in report.breakdown if share.cause not in named) for report in (a, b))
    rows = [
        row(_name(cause, shares), _of_cause(a, first.get(cause)), _of_cause(b, second.get(cause)), part="cause")
        for cause in second | first
    ]
    rows.sort(key=lambda each: -max(each.a or 0, each.b or 0))
    return [*rows, row(a.breakdown[-1].name, *(Reading(value=round(rest, 3)) for rest in rests), part="cause")]


def _name(cause: str | None, shares: list[Share]) -> str:
    """A row may be named for its subject, which need not be the same on both sides."""
    names = [share.name for share in shares if share.cause == cause]
    if names[0] == names[-1]:
        return names[0]
    return next((each.doing for each in CAUSES if each.name == cause), names[0])


def _of_cause(report: Report, share: Share | None) -> Reading:
    """A start that did not get to its end might have spent more on any cause."""
    return Reading(value=share.seconds if share else 0, at_least=report.ended not in (None, "ready", "exited"))


def _overheads(a: Report, b: Report) -> list[Row]:
    first, second = ({(each.name, each.unit): _sampled(each) for each in report.overheads} for report in (a, b))
    return [
        row(name, first.get((name, unit), ABSENT), second.get((name, unit), ABSENT), part="steady", unit=unit)
        for name, unit in first | second
    ]


def _sampled(overhead: Overhead) -> Reading:
    return Reading(value=overhead.median, spread=(overhead.lower_quartile, overhead.upper_quartile))


def _problems(a: Report, b: Report) -> tuple[Problem, ...]:
    first, second = _by_code(a), _by_code(b)
    return tuple(
        Problem(
            code=code,
            severity=finding.severity,
            title=finding.title,
            in_a=code in first,
            in_b=code in second,
            seconds_a=first[code].seconds if code in first else None,
            seconds_b=second[code].seconds if code in second else None,
            basis="estimated" if first.get(code, finding).basis == "estimated" else finding.basis,
        )
        for code, finding in (first | second).items()
    )


def _by_code(report: Report) -> dict[str, Finding]:
    """The most important finding of each code."""
    found: dict[str, Finding] = {}
    for finding in report.problems:
        found.setdefault(finding.code, finding)
    return found


def _regressed(totals: Sequence[Row], rows: Sequence[Row], problems: Sequence[Problem]) -> bool:
    return (
        any(each.verdict == "slower" for each in (*totals, *(each for each in rows if each.part == "steady")))
        or any(
            each.reading_a.status == "ok" and each.reading_b.status not in ("ok", "skipped", "absent")
            for each in totals
        )
        or any(not problem.in_a for problem in problems)
    )

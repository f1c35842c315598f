"""Judges a start by its totals, since causes that are each below their threshold add up."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from wslgpu_doctor.causes import CAUSES
from wslgpu_doctor.causes.elsewhere import UNKNOWN
from wslgpu_doctor.model import Evidence, Finding, total_seconds

# Fine below 10 s. Slow from 30 s of known causes, or from 60 s with the unknown time added.
FINE_SECONDS, _CURABLE_SECONDS, _LOST_SECONDS = 10, 30, 60


class Totals(NamedTuple):
    # It has a known cause, and so a cure or advice.
    curable: float
    unknown: float
    # The program's own work and waits.
    own: float


def totals_of(evidence: Evidence) -> Totals:
    stalls = evidence.stalls_of_start()
    coded = {cause.name for cause in CAUSES if cause.code and cause.applies(evidence)}
    curable = total_seconds(stall for stall in stalls if stall.cause in coded)
    unknown = total_seconds(stall for stall in stalls if stall.cause == UNKNOWN.name)
    own = total_seconds(stalls) - curable - unknown
    if evidence.log_seconds and evidence.ended == "ready":
        unknown = max(evidence.log_seconds - curable - own, 0)
    return Totals(curable, unknown, own)


def with_totals(evidence: Evidence, findings: Sequence[Finding]) -> list[Finding]:
    """In a slow start, the notes on its large parts become warnings."""
    curable, unknown, _ = totals_of(evidence)
    if not (evidence.start_seconds or evidence.from_log) or (
        curable < _CURABLE_SECONDS and curable + unknown < _LOST_SECONDS
    ):
        return list(findings)
    # Known causes are the better lead, unless they are a small part of the loss.
    passed_over = ("time-elsewhere", "unexplained-wait" if curable >= unknown / 3 else "")
    parts = [each for each in findings if each.seconds and each.code not in passed_over]
    largest = max((each.seconds or 0 for each in parts), default=0)
    large = min(largest, max(FINE_SECONDS, (curable + unknown) / 5))
    return [
        _as_warning(each, evidence) if each in parts and (each.seconds or 0) >= large else each for each in findings
    ]


def _as_warning(finding: Finding, evidence: Evidence) -> Finding:
    if finding.severity != "info":
        return finding
    remedies = (replace(each, extra=index > 0 and not evidence.from_log) for index, each in enumerate(finding.remedies))
    return replace(finding, severity="warning", remedies=tuple(remedies))

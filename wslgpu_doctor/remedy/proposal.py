"""The cures that a report's findings hold, or that options ask for."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from wslgpu_doctor.cuda.variables import LIMIT
from wslgpu_doctor.model import Action, Cure, Finding, Proposal, Report
from wslgpu_doctor.packages.interpreter import find_environment
from wslgpu_doctor.remedy.actions import kinds_of
from wslgpu_doctor.remedy.actions.variables import settings_in
from wslgpu_doctor.remedy.caches import under
from wslgpu_doctor.remedy.sizes import parse_size
from wslgpu_doctor.system.folders import expanded
from wslgpu_doctor.verdict.explanation import explanation


def propose(report: Report, environ: Mapping[str, str]) -> Proposal:
    cures: list[Cure] = []
    # The cache's own findings come first, so that a setting is listed under the problem that it ends.
    for finding in sorted(report.findings, key=lambda finding: not _is_cured(finding)):
        for action in _actions(finding):
            taken = settings_of(cures)
            new = {
                name: str(expanded(value, environ)) if value.startswith("~/") else value
                for name, value in action.variables.items()
                if value is not None and name not in taken
            }
            if kinds_of(rest := replace(action, variables=dict(new))):
                cures.append(Cure(code=finding.code, action=rest))
    remaining = [finding for finding in report.problems if not _is_cured(finding)]
    return Proposal(headline=report.headline, cures=tuple(cures), remaining=tuple(remaining))


def as_asked(size: str | None, folder: Path | None, python: str | None, environ: Mapping[str, str]) -> list[Cure]:
    """What --cache-size and --cache-dir stand for."""
    cures = [] if folder is None else under(folder, find_environment(python, environ)[0], environ)
    if size is not None:
        action = Action(grade="safe", variables={LIMIT: str(parse_size(size))})
        cures.append(Cure(code="cache-too-small", action=action))
    return cures


def settings_of(cures: Collection[Cure]) -> dict[str, str]:
    return settings_in([cure.action for cure in cures])


def check_codes(allowed: Collection[str]) -> None:
    for code in allowed:
        explanation(code)


def _actions(finding: Finding) -> Iterator[Action]:
    return (remedy.action for remedy in finding.remedies if remedy.action and remedy.action.grade != "advice")


def _is_cured(finding: Finding) -> bool:
    """Its first remedy is the cure. The others only ease it."""
    return any(remedy.action and remedy.action.grade != "advice" for remedy in finding.remedies[:1])

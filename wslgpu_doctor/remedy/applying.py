"""Applies cures. `prepare` does their work, such as compiling, and `keep` stores their settings."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from wslgpu_doctor.model import Cure, FixResult, Scope
from wslgpu_doctor.plumbing.errors import DoctorError
from wslgpu_doctor.plumbing.shell_syntax import with_variables
from wslgpu_doctor.remedy import caches, settings
from wslgpu_doctor.remedy.actions import KINDS, kinds_of
from wslgpu_doctor.remedy.actions.kind import Subject as Subject
from wslgpu_doctor.remedy.proposal import settings_of
from wslgpu_doctor.system.host import shell_syntax


def apply(cures: Sequence[Cure], subject: Subject, *, dry_run: bool = False) -> FixResult:
    """The settings go first here, since no program is run that could prove them wrong."""
    rehearsal = keep(cures, subject, dry_run=True)
    if dry_run:
        working = (cure.action for cure in cures if any(kind.is_work for kind in kinds_of(cure.action)))
        return replace(rehearsal, deeds=tuple(action.summary for action in working))
    kept = keep(cures, subject)
    try:
        deeds = tuple(prepare(cures, subject))
    except DoctorError as error:
        stored = "; the settings were stored, and `wslgpu-doctor fix --undo` takes them back" * kept.changed
        raise DoctorError(f"{error}{stored}") from None
    if not any(kind.needs_result_check for cure in cures for kind in kinds_of(cure.action)):
        return replace(kept, deeds=deeds)
    # Imported late, since a first start under `run` waits for this module to load.
    from wslgpu_doctor.remedy.result_check import check_results

    check = check_results(None, subject.python, {**subject.environ, **settings_of(cures)}, subject.progress)
    return replace(kept, deeds=deeds, warnings=(*kept.warnings, *check.notes), wrong=check.wrong)


def keep(cures: Sequence[Cure], subject: Subject, *, dry_run: bool = False) -> FixResult:
    """Stores the safe settings, and checks them in fresh processes. A trade-off must reach no other command."""
    caches.check_usable(caches.folders_in(settings_of(cures)))
    trade_offs = settings_of([cure for cure in cures if cure.action.grade != "safe"])
    cures = [cure for cure in cures if cure.action.grade == "safe"]
    results = [
        settings.fix(
            chosen,
            environ=subject.environ,
            scope=scope,
            python=subject.python,
            dry_run=dry_run,
            progress=subject.progress,
        )
        for scope in ("shell", "env")
        if (chosen := settings_of([cure for cure in cures if scope_of(cure, subject.scope) == scope]))
    ]
    return FixResult(
        settings=settings_of(cures),
        dry_run=dry_run,
        files=tuple(file for result in results for file in result.files),
        checks=tuple(check for result in results for check in result.checks),
        warnings=tuple(dict.fromkeys(warning for result in results for warning in result.warnings)),
        environment=next((result.environment for result in results), None),
        commands=tuple(command for result in results for command in result.commands),
        with_trade_offs=with_variables(trade_offs, "COMMAND", shell_syntax(subject.environ)) if trade_offs else None,
    )


def scope_of(cure: Cure, chosen: Scope | None) -> Scope:
    return "env" if any(map(caches.suits_one_environment, cure.action.variables)) else chosen or "shell"


def storable(cures: Sequence[Cure], subject: Subject) -> list[Cure]:
    """Without those that need a scope that the user has ruled out, or an environment that cannot take it."""

    def is_possible(cure: Cure) -> bool:
        scope = scope_of(cure, subject.scope)
        if scope == (subject.scope or "shell") or cure.action.grade != "safe":
            return True
        return subject.scope is None and settings.takes_settings(subject.python, subject.environ)

    return list(filter(is_possible, cures))


def prepare(cures: Sequence[Cure], subject: Subject) -> Iterator[str]:
    """Does the work, and says what it did. It changes none of the user's settings."""
    variables = {**subject.environ, **subject.own_variables, **settings_of(cures)}
    for kind in KINDS.values():
        if actions := [cure.action for cure in cures if kind in kinds_of(cure.action)]:
            yield from kind.apply(actions, variables, subject)

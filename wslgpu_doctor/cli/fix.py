import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from wslgpu_doctor.cli import say
from wslgpu_doctor.cli.live_line import live_progress
from wslgpu_doctor.cli.options import PythonOption
from wslgpu_doctor.cli.output import screen_of, write
from wslgpu_doctor.cli.questions import AllowOption, YesOption, chosen, confirmed
from wslgpu_doctor.cuda.variables import LIMIT
from wslgpu_doctor.plumbing.errors import DoctorError
from wslgpu_doctor.plumbing.progress import no_progress
from wslgpu_doctor.system.supported import require_support

if TYPE_CHECKING:
    from wslgpu_doctor.model import Cure, FixResult
    from wslgpu_doctor.remedy.applying import Subject

ScopeOption = Annotated[
    Literal["shell", "env"] | None,
    typer.Option(help="Keep settings for every new shell (the default), or in the Python environment."),
]
WRONG_BUILD = "this build cannot be trusted on this GPU; install the one that is named with the finding wrong-result"


def fix(
    report: Annotated[
        Path | None, typer.Option("--from", metavar="REPORT", readable=False, help="Cure what this report found.")
    ] = None,
    cache_size: Annotated[
        str | None, typer.Option(metavar="4G", help="The limit of the driver's compute cache; 4G is the most.")
    ] = None,
    cache_dir: Annotated[
        str | None, typer.Option(metavar="DIR", help="Keep every compile cache under this folder.")
    ] = None,
    scope: ScopeOption = None,
    python: PythonOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the diff, and change nothing.")] = False,
    print_only: Annotated[bool, typer.Option("--print", help="Write lines for eval, and change nothing.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take back every fix, or that of --scope or --python.")] = False,
    yes: YesOption = False,
    allow: AllowOption = None,
) -> None:
    """Apply cures so that they last, or take them back.

    Without options, it diagnoses this machine and offers what it can cure. Each setting is checked in a new process.
    """
    require_support("fix")
    named = cache_size is not None or cache_dir is not None
    if undo and (named or print_only or report):
        raise DoctorError("--undo does not go with --cache-size, --cache-dir, --print or --from")
    if print_only and (scope == "env" or report):
        raise DoctorError("--print writes lines for a shell, so it does not go with --scope env or --from")
    from wslgpu_doctor.remedy import applying, caches, proposal

    proposal.check_codes(allow or ())
    # Here --python implies --scope env. Elsewhere it only names the Python to examine.
    if python and (cache_size is not None or undo or print_only) and not (cache_dir or report):
        if print_only or scope == "shell":
            say("--python has no effect with --print or --scope shell")
        scope = scope or "env"
    if undo:
        _undo(scope, python, dry_run=dry_run)
        return
    subject = applying.Subject(os.environ, python, scope, no_progress)
    size = "4G" if print_only and not named else cache_size
    folder = None if cache_dir is None else caches.cache_folder(cache_dir)
    cures = proposal.as_asked(size, folder, python, os.environ)
    if print_only:
        _print(proposal.settings_of(cures), folder)
        return
    cures = applying.storable(cures, subject)
    if not _may_evict(cures, ask=not (yes or dry_run)):
        return
    if report or not named:
        # A setting that was named wins over the one that the tool would choose.
        cures = [*_accepted(report, subject, allow or [], ask=not (yes or dry_run)), *cures]
    if cures:
        try:
            with live_progress() as progress:
                result = applying.apply(cures, subject._replace(progress=progress), dry_run=dry_run)
        except KeyboardInterrupt:
            if not dry_run:
                say("stopped; `wslgpu-doctor fix --undo` takes back what it changed")
            raise
        _show(result)


def _undo(scope: Literal["shell", "env"] | None, python: str | None, *, dry_run: bool) -> None:
    from wslgpu_doctor.remedy.settings import undo

    _show(undo(environ=os.environ, scope=scope, python=python, dry_run=dry_run))
    if scope or dry_run:
        return
    from wslgpu_doctor.launcher.spares import forget_trade_offs, stop_spares
    from wslgpu_doctor.plumbing.units import counted

    if count := stop_spares(os.environ):
        print(f"Ended {counted(count, 'spare')} of `run`.")
    if count := forget_trade_offs(os.environ):
        print(f"`run` has forgotten the trade-offs of {counted(count, 'command')}.")


def _may_evict(cures: "list[Cure]", *, ask: bool) -> bool:
    """A script has named the size on purpose, so it gets the warning and no question."""
    from wslgpu_doctor.remedy.proposal import settings_of
    from wslgpu_doctor.remedy.settings import eviction

    wanted = settings_of(cures)
    limit = wanted.get(LIMIT)
    warning = eviction(int(limit), {**os.environ, **wanted}) if limit and ask and os.isatty(0) else None
    if warning and not confirmed(f"{warning}\nSet it anyway?", sys.stdout):
        print("Nothing was changed.")
        return False
    return True


def _accepted(saved: Path | None, subject: "Subject", allowed: list[str], *, ask: bool) -> "list[Cure]":
    from msgspec.structs import replace

    from wslgpu_doctor import api
    from wslgpu_doctor.remedy.applying import storable
    from wslgpu_doctor.remedy.proposal import propose
    from wslgpu_doctor.remedy.saved_report import propose_from
    from wslgpu_doctor.render.fix_screens import proposal_text
    from wslgpu_doctor.system.host import shell_syntax

    if saved:
        proposal = propose_from(api.load_report(saved), subject.python, os.environ)
    else:
        with live_progress() as progress:
            report = api.diagnose(python=subject.python, progress=progress)
        if report.interrupted:
            raise DoctorError("the diagnosis was interrupted, so nothing was changed")
        proposal = propose(report, os.environ)
    proposal = replace(proposal, cures=tuple(storable(proposal.cures, subject)))
    text = proposal_text(proposal, screen_of(sys.stdout), saved, shell_syntax(os.environ))
    write(sys.stdout, text + ("\n" if proposal.cures else ""))
    cures = chosen(proposal.cures, allowed, sys.stdout, ask=ask)
    if proposal.cures and not cures:
        print("Nothing was changed.")
    return cures


def _print(settings: dict[str, str], folder: Path | None) -> None:
    from wslgpu_doctor.remedy.printed_settings import shell_lines, warnings

    for warning in warnings(settings, os.environ):
        say(warning)
    write(sys.stdout, "".join(f"{line}\n" for line in shell_lines(settings, folder, os.environ)))


def _show(result: "FixResult") -> None:
    from wslgpu_doctor.render.fix_screens import fix_text

    write(sys.stdout, fix_text(result, screen_of(sys.stdout)))
    if result.wrong:
        raise DoctorError(WRONG_BUILD)
    require_effect(result)


def require_effect(result: "FixResult") -> None:
    for check in result.checks:
        if check.status == "overridden":
            raise DoctorError(f"the setting does not reach {check.process}, as {check.detail}")

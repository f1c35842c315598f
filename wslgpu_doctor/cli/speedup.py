import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wslgpu_doctor.cli import options
from wslgpu_doctor.cli.fix import WRONG_BUILD, ScopeOption, require_effect
from wslgpu_doctor.cli.live_line import logged_progress
from wslgpu_doctor.cli.output import Output, screen_of, write
from wslgpu_doctor.cli.questions import AllowOption, YesOption, chosen, confirmed, terminal
from wslgpu_doctor.cli.trace import PREFIX, UntilExitOption, inputs_of, print_status
from wslgpu_doctor.plumbing.errors import DoctorError
from wslgpu_doctor.system.supported import require_support

if TYPE_CHECKING:
    from wslgpu_doctor.model import Cure


def speedup(
    command: options.CommandArgument = None,
    repeatable: Annotated[
        bool, typer.Option("--repeatable", help="The program may be stopped when ready, and started again.")
    ] = False,
    yes: YesOption = False,
    allow: AllowOption = None,
    scope: ScopeOption = None,
    until_exit: UntilExitOption = False,
    ready_on: options.ReadyOnOption = None,
    ready_port: options.ReadyPortOption = None,
    ready_url: options.ReadyUrlOption = None,
    format: options.FormatOption = None,
    output: options.OutputOption = None,
    verbose: options.VerboseOption = False,
    check: options.CheckOption = False,
) -> None:
    """Find and keep the settings that make a program start faster.

    It runs the program once, to its end, with the safe cures. With --repeatable it starts it several times, and proves
    the gain. `fix --undo` takes the cures back.
    """
    require_support("speedup")
    from wslgpu_doctor.remedy.proposal import check_codes
    from wslgpu_doctor.remedy.speedup.experiment import MOST_STARTS, experiment
    from wslgpu_doctor.remedy.speedup.runner import Runner
    from wslgpu_doctor.remedy.speedup.single_start import single_start
    from wslgpu_doctor.render.speedup_screens import announcement, offer_text
    from wslgpu_doctor.system import native
    from wslgpu_doctor.trace import session

    check_codes(allow or ())
    words, screen = command or [], screen_of(sys.stderr)
    stream = sys.stdout if output == Path("-") else sys.stderr
    destination = Output(format, output, verbose, inputs=inputs_of(words), stream=stream)
    destination.refuse_timeline()
    readiness = session.Options(ready_on=ready_on, ready_port=ready_port, ready_url=ready_url, until_exit=until_exit)
    session.check(words, readiness, "speedup")
    answers = None if yes else terminal()

    def choose(cures: Sequence["Cure"]) -> list["Cure"]:
        write(sys.stderr, f"\n{offer_text(cures, screen)}\n")
        return chosen(cures, allow or (), sys.stderr, ask=not yes, answers=answers)

    if repeatable or not yes:
        write(sys.stderr, announcement(MOST_STARTS, ready_on, bool(ready_port or ready_url), screen))
    if not (repeatable or yes):
        repeatable = confirmed(
            "May it be started several times? If not, it runs once, to its end.", sys.stderr, answers
        )
    runner = Runner(
        words, readiness, scope, native.launching.starting_environment(), choose, print_status, logged_progress(PREFIX)
    )
    comparison = experiment(runner) if repeatable else single_start(runner)
    write(sys.stderr, "\n")
    destination.report(comparison)
    assert comparison.speedup
    if comparison.speedup.computes_wrongly:
        raise DoctorError(WRONG_BUILD)
    if comparison.speedup.kept:
        require_effect(comparison.speedup.kept)
    raise typer.Exit(int(check and comparison.regressed))

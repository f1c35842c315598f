import contextlib
import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from wslgpu_doctor.cli import options
from wslgpu_doctor.cli.output import Output, write
from wslgpu_doctor.plumbing.errors import DoctorError
from wslgpu_doctor.plumbing.printable import printable
from wslgpu_doctor.system import native
from wslgpu_doctor.system.supported import require_support

# It sets the tool's lines apart from the program's.
PREFIX = "wslgpu-doctor: "
_BROKEN_PIPE = -13
UntilReadyOption = Annotated[bool, typer.Option("--until-ready", help="Stop the program as soon as it is ready.")]
UntilExitOption = Annotated[bool, typer.Option("--until-exit", help="The start is the whole run, as for test runners.")]
BudgetOption = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="Exit with 1, in place of 0, if the start takes longer.")
]
ExpectCachedOption = Annotated[
    bool, typer.Option("--expect-cached", help="Exit with 1, in place of 0, if it compiles or downloads anything.")
]
WarmOption = Annotated[bool, typer.Option("--warm", help="When the driver compiles, run warm beside the program.")]


def trace_tf(
    script: Annotated[str, typer.Argument(metavar="SCRIPT", help="The script, unchanged.")],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[ARGS]...", help="The script's arguments.")] = None,
    python: options.PythonOption = None,
    until_ready: UntilReadyOption = False,
    until_exit: UntilExitOption = False,
    ready_on: options.ReadyOnOption = None,
    ready_port: options.ReadyPortOption = None,
    ready_url: options.ReadyUrlOption = None,
    expect_cached: ExpectCachedOption = False,
    budget: BudgetOption = None,
    warm: WarmOption = False,
    format: options.FormatOption = None,
    output: options.OutputOption = None,
    verbose: options.VerboseOption = False,
    check: options.CheckOption = False,
) -> None:
    """Like trace, for a Python script and the interpreter of --python."""
    require_support("trace-tf")
    from wslgpu_doctor.trace.session import script_command

    command = script_command(script, arguments or (), python, os.environ)
    ending = (until_ready, until_exit, ready_on, ready_port, ready_url)
    trace(command, *ending, expect_cached, budget, warm, format, output, verbose, check)


def trace(
    command: options.CommandArgument = None,
    until_ready: UntilReadyOption = False,
    until_exit: UntilExitOption = False,
    ready_on: options.ReadyOnOption = None,
    ready_port: options.ReadyPortOption = None,
    ready_url: options.ReadyUrlOption = None,
    expect_cached: ExpectCachedOption = False,
    budget: BudgetOption = None,
    warm: WarmOption = False,
    format: options.FormatOption = None,
    output: options.OutputOption = None,
    verbose: options.VerboseOption = False,
    check: options.CheckOption = False,
) -> None:
    """Watch a program start, and say why it is slow.

    The start ends at a training step, when a server is ready, or at the exit, unless an option says otherwise.
    The report goes to standard error or to -o, and the exit status is the program's.
    """
    require_support("trace")
    from wslgpu_doctor.trace import session

    words = command or []
    destination = Output(
        format, output, verbose, inputs=inputs_of(words), stream=sys.stdout if output == Path("-") else sys.stderr
    )
    chosen = session.Options(until_ready, ready_on, ready_port, budget, warm, until_exit, ready_url, expect_cached)
    evidence, lost = session.trace(words, native.launching.starting_environment(), chosen, print_status)
    from wslgpu_doctor.verdict import judge

    report = judge(evidence)
    # A reader that has gone, as after `2>&1 | head`, is no reason to hide the program's exit status.
    with contextlib.suppress(BrokenPipeError):
        if destination.file is None or sys.stderr.isatty():
            write(sys.stderr if destination.file else destination.stream, "\n")
        destination.report(report)
    program = report.program
    assert program
    stopped = 0 if until_ready and program.was_ready and not report.interrupted else -signal.SIGTERM
    status = stopped if program.ended_by_tool else program.exit_status
    if lost:
        # The failed write caused this SIGPIPE, so the lost output is reported, not the signal.
        if status in (0, _BROKEN_PIPE):
            raise DoctorError(f"the program's output was lost: {lost}")
        print_status(f"the program's output was lost: {lost}")
    missed = program.over_budget or program.uncached or ((budget or expect_cached) and program.never_ready)
    native.launching.exit_as(status or int(bool(missed) or (check and bool(report.problems))))


def inputs_of(command: list[str]) -> list[Path]:
    return [Path(name) for word in command for name in (word, word.partition("=")[2]) if os.path.isfile(name)]


def print_status(activity: str, fraction: float | None = None, /) -> None:
    with contextlib.suppress(OSError):
        write(sys.stderr, f"{PREFIX}{printable(activity)}\n")

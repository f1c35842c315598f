import sys
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

from wslgpu_doctor.cli.live_line import live_progress
from wslgpu_doctor.cli.options import CheckOption, FormatOption, OutputOption, VerboseOption
from wslgpu_doctor.cli.output import Output
from wslgpu_doctor.plumbing.errors import DoctorError


def analyze(
    log: Annotated[
        Path,
        typer.Argument(metavar="FILE", readable=False, help="A log, a .gz or a notebook; - for standard input."),
    ],
    format: FormatOption = None,
    output: OutputOption = None,
    verbose: VerboseOption = False,
    check: CheckOption = False,
) -> None:
    """Read a saved log or notebook, and say why the start was slow."""
    from wslgpu_doctor import api

    piped = log == Path("-")
    destination = Output(format, output, verbose, inputs=[Path("/dev/stdin") if piped else log])
    source, name = (_standard_input(), "standard input") if piped else (log, None)
    with live_progress() as progress:
        report = api.analyze(source, name=name, progress=progress)
    destination.report(report, check=check)


def _standard_input() -> BinaryIO:
    if sys.stdin is None:
        raise DoctorError("standard input is closed")
    if sys.stdin.isatty():
        print(
            f"Paste the log, then press {'Ctrl-Z and Enter' if sys.platform == 'win32' else 'Ctrl-D'}.", file=sys.stderr
        )
    return sys.stdin.buffer

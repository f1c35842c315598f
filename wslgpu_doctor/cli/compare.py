from pathlib import Path
from typing import Annotated

import typer

from wslgpu_doctor.cli.options import FormatOption, OutputOption, VerboseOption
from wslgpu_doctor.cli.output import Output


def compare(
    a: Annotated[Path, typer.Argument(metavar="A", readable=False, help="The baseline, such as the run before a fix.")],
    b: Annotated[Path, typer.Argument(metavar="B", readable=False, help="The run to judge against it.")],
    format: FormatOption = None,
    output: OutputOption = None,
    verbose: VerboseOption = False,
    check: Annotated[
        bool, typer.Option("--check", help="Exit with 1 if B is slower beyond the noise, or has a new problem.")
    ] = False,
) -> None:
    """Compare two saved reports or benchmark files.

    Save the reports with -o NAME.json. Every format but chrome works.
    """
    from wslgpu_doctor import api

    destination = Output(format, output, verbose, inputs=[a, b])
    destination.report(api.compare(a, b), check=check)

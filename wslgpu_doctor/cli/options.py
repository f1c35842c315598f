"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from wslgpu_doctor.render import Format

FormatOption = Annotated[
    Format | None,
    typer.Option("--format", help="The default is text, or what the ending of the -o file suggests."),
]
OutputOption = Annotated[
    Path | None, typer.Option("-o", "--output", metavar="FILE", readable=False, help="Save the report to this file.")
]
VerboseOption = Annotated[bool, typer.Option("-v", "--verbose", help="Show all the details.")]
CheckOption = Annotated[bool, typer.Option("--check", help="Exit with 1 if there is a warning or an error.")]
PythonOption = Annotated[
    str | None,
    typer.Option("--python", metavar="P", help="An interpreter or environment folder. Default: the python on PATH."),
]
LibraryOption = Annotated[
    list[Path] | None,
    typer.Option("--library", metavar="PATH", readable=False, help="A CUDA library or program; may be repeated."),
]
CapabilityOption = Annotated[
    str | None,
    typer.Option("--compute-capability", metavar="8.6", help="Check for this GPU generation, not this machine's."),
]
GpuOption = Annotated[
    str | None, typer.Option("--gpu", metavar="NAME", help='Check for this model of GPU, such as "RTX 5090".')
]
CommandArgument = Annotated[
    list[str] | None, typer.Argument(metavar="-- COMMAND...", help="Such as: python train.py --epochs 1")
]
ReadyOnOption = Annotated[str | None, typer.Option(metavar="TEXT", help="The start ends when the output holds this.")]
ReadyPortOption = Annotated[int | None, typer.Option(metavar="N", help="The start ends when it serves on this port.")]
ReadyUrlOption = Annotated[
    str | None, typer.Option(metavar="URL", help="The start ends when this local address answers with success.")
]

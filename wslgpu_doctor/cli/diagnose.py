from enum import Enum
from typing import Annotated

import typer

from wslgpu_doctor.cli import options
from wslgpu_doctor.cli.live_line import live_progress
from wslgpu_doctor.cli.output import Output


class FrameworkChoice(str, Enum):
    tensorflow = "tensorflow"
    torch = "torch"
    jax = "jax"
    none = "none"


def diagnose(
    python: options.PythonOption = None,
    framework: Annotated[
        list[FrameworkChoice] | None,
        typer.Option(metavar="NAME", help="Probe only tensorflow, torch, jax or none; may be repeated. Default: all."),
    ] = None,
    library: options.LibraryOption = None,
    compute_capability: options.CapabilityOption = None,
    gpu: options.GpuOption = None,
    full: Annotated[bool, typer.Option("--full", help="Wait for the stages that would stall, and time them.")] = False,
    timeout: Annotated[
        float | None, typer.Option(metavar="S", help="Seconds for each probe. Default: 120, plus any stall of --full.")
    ] = None,
    format: options.FormatOption = None,
    output: options.OutputOption = None,
    verbose: options.VerboseOption = False,
    check: options.CheckOption = False,
) -> None:
    """Time each stage of a GPU start here, and say what is wrong.

    A stage that would stall for minutes is predicted from a small sample instead. Your compute cache is never changed.
    """
    from wslgpu_doctor import api

    destination = Output(format, output, verbose, inputs=library or ())
    with live_progress() as progress:
        report = api.diagnose(
            python=python,
            frameworks=[choice.value for choice in framework if choice != FrameworkChoice.none] if framework else None,
            libraries=library or (),
            compute_capability=compute_capability,
            gpu=gpu,
            full=full,
            timeout=timeout,
            progress=progress,
        )
    destination.report(report, check=check)

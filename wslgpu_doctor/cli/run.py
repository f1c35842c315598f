import os
import sys
import time
from typing import Annotated

import typer

from wslgpu_doctor.cli import options, say
from wslgpu_doctor.cli.output import screen_of, write
from wslgpu_doctor.plumbing.errors import DoctorError
from wslgpu_doctor.plumbing.units import counted
from wslgpu_doctor.system.supported import require_support


def run(
    command: options.CommandArgument = None,
    allow: Annotated[
        list[str] | None,
        typer.Option(metavar="CODE", help="Take this finding's trade-off, from now on, for this command alone."),
    ] = None,
    list_all: Annotated[bool, typer.Option("--list", help="List the remembered commands and their spares.")] = False,
    stop: Annotated[bool, typer.Option("--stop", help="End the waiting spares.")] = False,
) -> None:
    """Start a program, and make its next starts faster.

    A spare Python imports its packages ahead, its model is read ahead, and its caches are kept. The output and the exit
    status are the program's.
    """
    require_support("run")
    if (list_all or stop) and (command or allow):
        raise DoctorError("--list and --stop take no command and no --allow")
    if stop:
        from wslgpu_doctor.launcher.spares import stop_spares

        count = stop_spares(os.environ)
        print(f"Ended {counted(count, 'spare')}." if count else "No spare was waiting.")
    if list_all:
        from wslgpu_doctor.launcher.listing import listing_text

        write(sys.stdout, listing_text(os.environ, screen_of(sys.stdout)))
    if not (list_all or stop):
        from wslgpu_doctor.launcher.start import run
        from wslgpu_doctor.remedy.proposal import check_codes

        launched = time.monotonic()
        check_codes(allow or ())
        run(command or [], allow or (), launched, say)

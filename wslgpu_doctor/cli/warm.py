import os
import sys
from typing import Annotated

import typer

from wslgpu_doctor.cli.fix import WRONG_BUILD
from wslgpu_doctor.cli.live_line import live_progress
from wslgpu_doctor.cli.options import LibraryOption, PythonOption
from wslgpu_doctor.cli.output import screen_of, write
from wslgpu_doctor.plumbing.errors import DoctorError
from wslgpu_doctor.system.supported import require_support


def warm(
    python: PythonOption = None,
    library: LibraryOption = None,
    pid: Annotated[
        int | None, typer.Option(metavar="N", help="Compile for this process, which is stalled now.")
    ] = None,
    jobs: Annotated[
        int | None, typer.Option("--jobs", "-j", metavar="N", help="At most this many workers. Default: one per core.")
    ] = None,
) -> None:
    """Compile ahead, on all cores, so that even the first start is fast.

    It fills the driver's own cache with the modules that are missing. Stop it at any time: the next run resumes.
    """
    require_support("warm")
    from wslgpu_doctor.remedy.warm.compiling import checked
    from wslgpu_doctor.remedy.warm.compiling import warm as warm_cache
    from wslgpu_doctor.render.warm_screen import warming_text

    if pid is not None and python:
        raise DoctorError("--pid names what to compile, so it does not go with --python")
    with live_progress() as progress:
        if pid is None:
            warming = warm_cache(
                python=python, libraries=library or (), jobs=jobs, environ=os.environ, progress=progress
            )
            warming = checked(warming, python, os.environ, progress)
        else:
            from wslgpu_doctor.remedy.warm.one_program import warm_process

            warming = warm_process(pid, library or (), jobs, os.environ, progress)
    write(sys.stdout, warming_text(warming, screen_of(sys.stdout)))
    if warming.interrupted:
        raise typer.Exit(130)
    if warming.shortfall:
        raise DoctorError(warming.shortfall)
    if warming.wrong:
        raise DoctorError(WRONG_BUILD)

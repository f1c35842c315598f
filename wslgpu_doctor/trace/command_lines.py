"""The commands around a process, which tell what a native program or a wrapper is doing."""

import contextlib

import psutil

from wslgpu_doctor.model import Activity
from wslgpu_doctor.plumbing.launchers import program_name


def commands_around(pid: int, activity: Activity) -> tuple[str, ...]:
    """Outermost first, each on one line, with only the last part of each path."""
    if not psutil.pid_exists(pid):
        return ()
    process, commands = psutil.Process(pid), []
    descendants = process.children(recursive=True) if activity.children else []
    for each in (*reversed(process.parents()), process, *descendants):
        # On Windows, psutil lets other errors through for a process that is ending.
        with contextlib.suppress(psutil.Error, OSError):
            commands.append(" ".join("_".join(program_name(word).split()) for word in each.cmdline()))
    return tuple(filter(None, commands))

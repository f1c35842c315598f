"""Which program a process runs, and for whom."""

import os
import shlex
from collections.abc import Sequence

import psutil

from wslgpu_doctor.plumbing.files import read_bytes

PYTHON_MAY_BE_A_LAUNCHER = False
program_of = psutil.Process.exe
name_of = psutil.Process.name


def interpreter_of(pid: int) -> int:
    """A launcher replaces itself with the program here, so that is the process itself."""
    return pid


def is_own(process: psutil.Process) -> bool:
    """Whether this user may look into it, and end it."""
    return os.geteuid() in (0, *process.uids()[::2])


def has_in_variables(pid: int, text: str) -> bool:
    return os.fsencode(text) in read_bytes(f"/proc/{pid}/environ")


def with_privilege(command: Sequence[str], in_container: bool) -> str:
    """What to type, to run this with the right to look into any process."""
    return (
        f"{'docker exec --privileged CONTAINER' if in_container and not os.geteuid() else 'sudo'} {shlex.join(command)}"
    )

"""Which program a process runs, and for whom."""

import contextlib
import subprocess
from collections.abc import Sequence

import psutil

from wslgpu_doctor.plumbing.launchers import program_name
from wslgpu_doctor.system.windows.win32 import READ_MEMORY, opened_process, path_of_module

# A venv's python.exe starts the real one as its child.
PYTHON_MAY_BE_A_LAUNCHER = True


def program_of(process: psutil.Process) -> str:
    """Empty for one that is ending, or is protected."""
    with contextlib.suppress(OSError), opened_process(process.pid, READ_MEMORY) as handle:
        return path_of_module(handle, None)
    return ""


def name_of(process: psutil.Process) -> str:
    return program_name(program_of(process))


def interpreter_of(pid: int) -> int:
    """A venv's python.exe and a console script only start the real Python, with their arguments, and wait for it."""
    with contextlib.suppress(psutil.Error, OSError):
        process = psutil.Process(pid)
        arguments = process.cmdline()[1:]
        for child in process.children():
            words = child.cmdline()
            is_passed_on = name_of(child).startswith("python") and words[len(words) - len(arguments) :] == arguments
            # A Python may start itself again, as Lightning does for its other ranks.
            if is_passed_on and program_of(child) != program_of(process):
                return interpreter_of(child.pid)
    return pid


def is_own(process: psutil.Process) -> bool:
    """Whether this user may look into it, and end it."""
    try:
        with opened_process(process.pid, READ_MEMORY):
            return True
    except OSError as error:
        return not isinstance(error, PermissionError)


def has_in_variables(pid: int, text: str) -> bool:
    with contextlib.suppress(psutil.Error, OSError):
        # Reading the memory of the system's own processes would alarm a virus scanner.
        is_new = (process := psutil.Process(pid)).create_time() >= psutil.Process().create_time()
        return is_new and any(text in value for value in process.environ().values())
    return False


def with_privilege(command: Sequence[str], in_container: bool) -> str:
    """What to type, to run this with the right to look into any process."""
    return f"in a terminal that runs as administrator, {subprocess.list2cmdline(command)}"

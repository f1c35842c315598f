"""What reading another process's stacks takes here."""

import os
import re
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

from wslgpu_doctor.system.windows.identity import program_of

# No signal can ask for a stack, so py-spy is the only source.
STACK_SIGNAL = 0
# Windows does not resume a process when the one that suspended it dies. So py-spy has no console, and is not killed.
READER_OPTIONS: dict[str, Any] = {"creationflags": subprocess.DETACHED_PROCESS}
PAUSE_OUTLIVES_READER = True
REFUSED = "it may run as administrator"


def ask_hook_for_stack(pid: int, answers: Path) -> bool:
    return False


def path_converter(pid: int) -> Callable[[str], str] | None:
    """The causes' patterns are written for Linux's paths, and know the standard library by its folder."""
    home = os.path.dirname(program_of(psutil.Process(pid))).replace("\\", "/")
    library = re.compile(rf"(?i)^{re.escape(home)}/lib/")

    def converted(path: str) -> str:
        path = library.sub(lambda _: f"{home}/lib/python3/", path.replace("\\", "/"))
        return re.sub(r"(?i)/Scripts/([^/]+)(\.exe/__main__|-script)\.py$", r"/bin/\1", path)

    return converted

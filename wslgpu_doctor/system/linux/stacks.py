"""What reading another process's stacks takes here."""

import contextlib
import os
import re
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any

from wslgpu_doctor.plumbing.files import read_text
from wslgpu_doctor.system.linux.descriptors import descriptors

# The hook answers it with the main thread's stack.
STACK_SIGNAL: int = signal.SIGRTMAX - 3
# py-spy gets a session of its own. If Ctrl-Z stopped it, it would keep the process frozen.
READER_OPTIONS: dict[str, Any] = {"start_new_session": True}
PAUSE_OUTLIVES_READER = False
REFUSED = "in Docker, add --cap-add SYS_PTRACE"


def ask_hook_for_stack(pid: int, answers: Path) -> bool:
    """The signal would kill a process that has no handler for it, as after an exec."""
    caught = re.search(r"SigCgt:\s+(\w+)", read_text(f"/proc/{pid}/status"))
    if caught and int(caught[1], 16) >> (STACK_SIGNAL - 1) & 1 and str(answers.resolve()) in descriptors(pid).values():
        with contextlib.suppress(OSError):
            os.kill(pid, STACK_SIGNAL)
            return True
    return False


def path_converter(pid: int) -> Callable[[str], str] | None:
    """The causes' patterns are written for Linux's paths."""
    return None

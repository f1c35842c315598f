"""Starts the keeper and the spare, each as a copy of a Python that has imported no package."""

from __future__ import annotations

import _signal
import _socket
import mmap
import os
import sys

from .. import forking
from . import given_variables, let_go_of_files, retitle, signal_group

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ..records import Plan, Start
    from .address import Address

    Keep = Callable[[Address, Start, "Plan | None"], None]

_LEARNER = "learn"


def leave_keeper(address: Address, now: Start, served_by: Plan | None, settings: str, keep: Keep) -> bool:
    """True in the spare, when it is to begin the program of some later start.

    As a copy, the keeper has this start's variables without their being stored, and no way to run the program unasked.
    """
    child = os.fork()
    if child:
        address.listener.close()
        os.close(address.notes)
        os.waitpid(child, 0)
        return False
    is_spare = False
    try:
        # The program must find no child that it did not start, and its terminal's signals are not for the keeper.
        os.setpgid(0, 0)
        if not os.fork():
            let_go_of_files(now["descriptors"])
            retitle([b"wslgpu-doctor", b"spare"])
            if now["forks"]:
                os.environ[forking.METHOD] = "fork"
            keep(address, now, served_by)
            is_spare = True
    finally:
        if not is_spare:
            os._exit(0)
    return True


def start_plainly(command: list[bytes], settings: str, pipe: str) -> None:
    """Anew, since the keeper's spare would otherwise have the same hash seed as this start."""
    given, learning = given_variables(), os.fsencode(f"{_LEARNER} 0 0 0 {pipe}").hex()
    given[b"PYTHONPATH"] = given[b"PYTHONPATH"].replace(settings.encode(), learning.encode())
    os.execve(sys.executable, command, given)


def resume(role: str, path: str, forget: Callable[[], None], keep: Keep) -> None:
    """In the Python that `start_plainly` has started."""
    from ..imports import ImportLog

    forks = forking.suits(sys.argv)
    forget()
    ImportLog(path, forks=forks)


class Spares:
    def __init__(self) -> None:
        self.figures = mmap.mmap(-1, mmap.PAGESIZE)

    def start(self, last: Start) -> tuple[int, _socket.socket]:
        """The spare's process, and the socket to it. In the spare itself, that process is zero."""
        own, other = _socket.socketpair()
        pid = os.fork()
        (other if pid else own).close()
        if pid:
            os.setpgid(pid, pid)
        return pid, own if pid else other

    def end(self, pid: int) -> None:
        signal_group(pid, _signal.SIGKILL)
        os.waitpid(pid, 0)

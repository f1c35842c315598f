"""While a spare runs the program, the process that the shell started stands for it, and ends as that does."""

from __future__ import annotations

import _signal
import _winapi
import ctypes
import msvcrt
import os
import sys

from .. import messages
from . import console_mode, kernel

TYPE_CHECKING = False
if TYPE_CHECKING:
    import _socket

    from ..records import Start


def stand_by(keeper: _socket.socket, start: Start, pipe: str) -> None:
    """Returns only if the spare was lost before its program had begun."""
    sys.stdout.flush()
    event, pid = messages.receive(keeper.fileno())
    if event != "spare":
        return
    # The console sends these to the spare as well.
    handlers = {number: _signal.signal(number, _signal.SIG_IGN) for number in (_signal.SIGINT, _signal.SIGBREAK)}
    spare = _hand_over(keeper, pid, pipe)
    if not spare:
        for number, handler in handlers.items():
            _signal.signal(number, handler)
        return
    try:
        event, proof = messages.receive(keeper.fileno())
        _winapi.WaitForSingleObject(spare, _winapi.INFINITE)
        if event == "ended" and proof and console_mode(2) is not None:
            os.write(2, f"wslgpu-doctor: {proof}\r\n".encode())
    finally:
        # The program has begun, and must never begin a second time here.
        os._exit(ctypes.c_int32(_winapi.GetExitCodeProcess(spare)).value)


def _hand_over(keeper: _socket.socket, pid: int, pipe: str) -> int:
    """The spare's process once it has begun, or zero. Only its own user can put handles into it."""
    own, begun = _winapi.GetCurrentProcess(), kernel.CreateEventW(None, True, False, None)
    try:
        spare = _winapi.OpenProcess(_winapi.PROCESS_ALL_ACCESS, False, pid)
        # A console's handle serves only its own process, and the spare has its own.
        handles = [own, begun, *(msvcrt.get_osfhandle(each) for each in range(3) if console_mode(each) is None)]
        copies = [
            _winapi.DuplicateHandle(own, each, spare, 0, False, _winapi.DUPLICATE_SAME_ACCESS) for each in handles
        ]
        messages.send(keeper.fileno(), "go", (pipe, copies))
    except OSError:
        return 0
    # If both have happened, the first is told.
    return spare if _winapi.WaitForMultipleObjects([begun, spare], False, _winapi.INFINITE) == 0 else 0

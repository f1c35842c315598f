"""The spare's standard streams: stand-ins while it imports, and then those of the start that it serves."""

from __future__ import annotations

import _signal
import _socket
import os
import termios

from .. import linux, messages
from .proxy import SIGNALS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..records import Start

# High, so that the imports' own files get the numbers that they always get.
_FIRST_DESCRIPTOR = 960


class Streams:
    """`captures` read what an import has written."""

    def __init__(self, channel: _socket.socket, last: Start) -> None:
        self.channel = _socket.socket(fileno=_moved(channel.detach(), _FIRST_DESCRIPTOR))
        self._oom_score = linux.oom_score()
        linux.set_oom_score(b"1000")
        self._others = others = _stand_in_streams(last["terminals"])
        self.captures: dict[int, Callable[[], bytes]] = {
            1: lambda: _waiting_in(others[1]),
            2: lambda: _waiting_in(others[2]),
        }

    def rest(self) -> None:
        """Signals for the program wait until it has begun."""
        _signal.pthread_sigmask(_signal.SIG_BLOCK, SIGNALS)

    def take(self, start: Start) -> None:
        proxy, *received = linux.receive_descriptors(self.channel)
        _moved(proxy, self.channel.detach())
        for descriptor in self._others:
            os.close(descriptor)
        _take_descriptors(dict(zip(start["descriptors"], received)))
        linux.retitle(start["command"])
        linux.set_oom_score(self._oom_score)

    def begin(self, start: Start) -> None:
        messages.send(_FIRST_DESCRIPTOR, "begun", os.getpid())
        os.close(_FIRST_DESCRIPTOR)
        _signal.pthread_sigmask(_signal.SIG_SETMASK, start["blocked_signals"])


def _waiting_in(descriptor: int) -> bytes:
    try:
        return os.read(descriptor, 65536)
    except BlockingIOError:
        return b""


def _stand_in_streams(terminals: list[Any]) -> list[int]:
    """An import may ask whether a stream is a terminal. The result has the other end of each."""
    others = []
    for number, size in enumerate(terminals):
        other, own = os.openpty() if size else os.pipe()[:: 1 if number else -1]
        if size:
            modes = termios.tcgetattr(own)
            modes[1] &= ~termios.OPOST
            termios.tcsetattr(own, termios.TCSANOW, modes)
            linux.set_window_size(own, size)
        os.dup2(own, number)
        others.append(_moved(other, _FIRST_DESCRIPTOR + 1 + number))
        os.set_blocking(others[-1], False)
        os.close(own)
    return others


def _moved(descriptor: int, number: int) -> int:
    os.dup2(descriptor, number, inheritable=False)
    os.close(descriptor)
    return number


def _take_descriptors(received: dict[int, int]) -> None:
    """Each gets the number that it had in the caller."""
    spent = []
    for number in received:
        while received[number] in received:
            spent.append(received[number])
            received[number] = os.dup(received[number])
    for descriptor in spent:
        os.close(descriptor)
    for number, descriptor in received.items():
        os.dup2(descriptor, number)
        os.close(descriptor)

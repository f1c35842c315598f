"""The keeper's last job: it gives the spare a start, and as its parent tells the proxy how it stops and ends."""

from __future__ import annotations

import _signal
import os
import select
import time

from .. import linux, messages
from .proxy import catch_signals, caught

TYPE_CHECKING = False
if TYPE_CHECKING:
    import _socket
    import mmap
    from collections.abc import Callable
    from typing import Any

    from ..records import Start

# A signal to a whole group reaches its members at once, but the proxy's word of it may take a moment.
_SAME_SIGNAL_SECONDS = 2


def serve(
    proxy: _socket.socket, spare: int, channel: _socket.socket, start: Start, figures: mmap.mmap, shortfall: str
) -> None:
    """Returns only if the proxy has gone before the spare was given anything."""
    order, details = messages.receive(proxy.fileno())
    descriptors = linux.receive_descriptors(proxy) if order == "go" else []
    if len(descriptors) != len(start["descriptors"]):
        return
    pipe, group = details
    try:
        signals = catch_signals()
        # In the caller's own group, the terminal treats the spare as it would the program. That takes the same session.
        joined = _succeeds(os.setpgid, spare, group) and _succeeds(os.setpgid, 0, group)
        # Then pkill's signal reaches this process as well, and is not passed on a second time.
        linux.retitle(start["command"])
        messages.note("served", [start["pid"], spare])
        messages.send(channel.fileno(), "serve", start, pipe)
        linux.send_descriptors(channel, [proxy.fileno(), *descriptors])
        for descriptor in descriptors:
            os.close(descriptor)
        status = _Supervisor(spare, proxy.fileno(), start["pid"], signals, joined).wait()
        messages.send(proxy.fileno(), "ended", (status, messages.note_gain(figures, shortfall)))
    finally:
        # A fault here must not end the program.
        os._exit(0)


class _Supervisor:
    def __init__(self, spare: int, proxy: int, proxy_pid: int, signals: int, joined: bool) -> None:
        self._spare, self._proxy, self._proxy_pid = spare, proxy, proxy_pid
        self._signals, self._joined = signals, joined
        # A signal that has reached this process too was for the whole group, and so the spare has had it.
        self._seen: list[tuple[int, float]] = []
        self._passed_on: set[int] = set()
        self._is_stopped = False

    def wait(self) -> int:
        """The result is the spare's wait status."""
        watched = [self._proxy, self._signals]
        while True:
            pid, status = os.waitpid(self._spare, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
            if pid and self._has_ended(status):
                return status
            ready = select.select(watched, [], [], 0 if pid else None)[0]
            self._seen += [(each, time.monotonic()) for each in caught(self._signals)]
            if self._proxy in ready:
                event, number = messages.receive(self._proxy)
                if event == "gone":
                    # Whoever has killed it meant the program.
                    watched, number = [self._signals], _signal.SIGKILL
                self._pass_on(number)

    def _has_ended(self, status: int) -> bool:
        was_stopped, self._is_stopped = self._is_stopped, os.WIFSTOPPED(status)
        if self._is_stopped:
            _succeeds(messages.send, self._proxy, "stopped", os.WSTOPSIG(status))
        elif was_stopped and linux.is_stopped(self._proxy_pid):
            self._seen.append((_signal.SIGCONT, time.monotonic()))
            _succeeds(os.kill, self._proxy_pid, _signal.SIGCONT)
        if os.WIFSIGNALED(status) and os.WTERMSIG(status) in self._passed_on and not self._joined:
            # It may have been meant for the caller's whole group.
            _succeeds(linux.signal_group, self._spare, os.WTERMSIG(status))
        return os.WIFSIGNALED(status) or os.WIFEXITED(status)

    def _pass_on(self, number: int) -> None:
        self._passed_on.add(number)
        self._seen = [each for each in self._seen if each[1] > time.monotonic() - _SAME_SIGNAL_SECONDS]
        same = next((each for each in self._seen if each[0] == number), None)
        if same:
            self._seen.remove(same)
        else:
            _succeeds(os.kill, self._spare, number)


def _succeeds(function: Callable[..., object], *arguments: Any) -> bool:
    try:
        function(*arguments)
    except OSError:
        return False
    return True

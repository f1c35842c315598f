"""The keeper's last job: it gives the spare a start, and ends it if the proxy is killed."""

from __future__ import annotations

import _winapi
import os
import select

from .. import messages
from .processes import handles

TYPE_CHECKING = False
if TYPE_CHECKING:
    import _socket
    import mmap

    from ..records import Start

_TICK_MILLISECONDS = 100


def serve(
    proxy: _socket.socket, spare: int, channel: _socket.socket, start: Start, figures: mmap.mmap, shortfall: str
) -> None:
    """Returns only if the proxy has gone before the spare was given anything."""
    messages.send(proxy.fileno(), "spare", spare)
    order, details = messages.receive(proxy.fileno())
    if order != "go":
        return
    try:
        pipe, start["descriptors"] = details
        messages.note("served", [start["pid"], spare])
        messages.send(channel.fileno(), "serve", start, pipe)
        while _winapi.WaitForSingleObject(handles[spare], _TICK_MILLISECONDS) == _winapi.WAIT_TIMEOUT:
            if select.select([proxy], [], [], 0)[0]:
                # Whoever has killed it meant the program.
                _winapi.TerminateProcess(handles[spare], 1)
        messages.send(proxy.fileno(), "ended", messages.note_gain(figures, shortfall))
        proxy.close()
    finally:
        # A fault here must not end the program.
        os._exit(0)

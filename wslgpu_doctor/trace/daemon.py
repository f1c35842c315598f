"""The daemon that does the work of a command such as `ollama run`."""

import contextlib

import psutil

from wslgpu_doctor.applications import APPLICATIONS
from wslgpu_doctor.system import native

_DAEMONS = {program: each.daemon for each in APPLICATIONS if each.daemon for program in each.programs}


def daemon_of(pid: int) -> int | None:
    """The one that it is connected to. Another user's files are hidden, so then any such daemon will do."""
    with contextlib.suppress(psutil.Error):
        if (name := native.identity.name_of(psutil.Process(pid))) in _DAEMONS:
            sockets = native.sockets.Sockets(pid)
            peers = [sockets.peer(each) for each in sockets.owned_by(pid) if each in sockets.outgoing]
            ports = {int(peer.rpartition(":")[2]) for peer in peers if peer.startswith(("127.", "[::1]"))}
            wanted = {listener for listener, port in sockets.listening.items() if port in ports}
            for each in psutil.process_iter(["cmdline"]) if wanted else ():
                if (each.info["cmdline"] or [])[1:2] == [_DAEMONS[name]] and native.identity.name_of(each) == name:
                    opened = sockets.owned_by(each.pid)
                    if not opened or wanted.intersection(opened):
                        return each.pid
    return None

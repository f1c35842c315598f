"""Starts the keeper and the spare. There is no fork, so each is a new Python that its sitecustomize turns into one."""

from __future__ import annotations

import _socket
import _winapi
import marshal
import mmap
import msvcrt
import os
import select
import sys

from .. import messages, stamps
from . import connected, ignore_ctrl_c, is_running, kernel, terminal
from .address import Address, accepted, listening, new_word

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..records import Plan, Start

    Keep = Callable[[Address, Start, "Plan | None"], None]

# entry/sitecustomize.py knows these by their first character.
_KEEPER, _SPARE = "!keeper", "!spare"
_ENTRY = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "entry")
_ENTRY_STAMP = stamps.of_file(os.path.join(_ENTRY, "sitecustomize.py"))
_NO_CONSOLE = 0x8
_PIPE_BYTES, _ENDING_SECONDS = 1 << 22, 60
_FIGURES = f"wslgpu-doctor {new_word().decode()}"
# The process of each spare that this keeper has started.
handles: dict[int, int] = {}


def leave_keeper(address: Address, now: Start, served_by: Plan | None, settings: str, keep: Keep) -> bool:
    """Never true, since the keeper is no copy of this process."""
    reader, writer = (msvcrt.open_osfhandle(end, os.O_NOINHERIT) for end in _winapi.CreatePipe(None, _PIPE_BYTES))
    streams = [reader, os.open(os.devnull, os.O_WRONLY), os.open(os.devnull, os.O_WRONLY)]
    with open(writer, "wb") as pipe:
        handle, pid = _start("python -c pass", f"{_KEEPER} {settings}", streams)
        _winapi.CloseHandle(handle)
        given: Any = (address.path, address.share(pid), now, served_by, kernel.GetCommandLineW())
        marshal.dump(given, pipe)
    return False


def resume(role: str, path: str, forget: Callable[[], None], keep: Keep) -> None:
    """In a new keeper or spare. Returns only in the spare, when its program is to begin."""
    ignore_ctrl_c(True)
    if role == _KEEPER:
        place, shared, now, served_by, Spares.command_line = marshal.loads(sys.stdin.buffer.read())
        keep(Address(place, shared), now, served_by)
        os._exit(1)
    from ..waiting import Spare

    port, word = path.split()
    channel = connected(int(port), word.encode())
    last, figures = messages.receive(channel.fileno())
    Spare(channel, last, mmap.mmap(-1, mmap.PAGESIZE, figures), forget).wait()


def start_plainly(command: list[bytes], settings: str, pipe: str) -> None:
    """Nothing is needed: the spare has a hash seed of its own."""


class Spares:
    command_line = ""

    def __init__(self) -> None:
        self.figures = mmap.mmap(-1, mmap.PAGESIZE, _FIGURES)

    def start(self, last: Start) -> tuple[int, _socket.socket]:
        """The spare's process, and the socket to it."""
        if stamps.of_file(os.path.join(_ENTRY, "sitecustomize.py")) != _ENTRY_STAMP:
            # Without that file, the new Python would run the program.
            raise FileNotFoundError
        listener, word = listening(), new_word()
        try:
            streams = [_like(size, number) for number, size in enumerate(last["terminals"])]
            handle, pid = _start(
                self.command_line, f"{_SPARE} 0 0 0 {listener.getsockname()[1]} {word.decode()}", streams
            )
            handles[pid] = handle
            channel = None
            while not channel and is_running(pid):
                channel = accepted(listener, word) if select.select([listener], [], [], 0.1)[0] else None
        finally:
            listener.close()
        if not channel:
            self.end(pid)
            raise ChildProcessError
        messages.send(channel.fileno(), last, _FIGURES)
        return pid, channel

    def end(self, pid: int) -> None:
        """Its files can be replaced only when it is gone."""
        kernel.TerminateProcess(handles[pid], 1)
        _winapi.WaitForSingleObject(handles[pid], _ENDING_SECONDS * 1000)
        _winapi.CloseHandle(handles.pop(pid))


def _like(size: tuple[int, int] | None, number: int) -> int:
    """A stream of the same kind, from which Python chooses its encoding and buffering."""
    if size:
        return os.open(("CONOUT$" if number else "CONIN$") if size[0] else os.devnull, os.O_RDWR)
    ends = os.pipe()
    os.close(ends[not number])
    return ends[bool(number)]


def _start(command_line: str, settings: str, streams: list[int]) -> tuple[int, int]:
    """This same Python, without its venv's launcher. It inherits only these streams, which are closed here."""
    inherited = [msvcrt.get_osfhandle(each) for each in streams]
    own = [os.environ["PYTHONPATH"]] if "PYTHONPATH" in os.environ else []
    entries = [_ENTRY, os.path.join(_ENTRY, f"={os.fsencode(settings).hex()}"), *own]
    environ, python = {**os.environ, "PYTHONPATH": os.pathsep.join(entries)}, _winapi.GetModuleFileName(0)
    if os.path.normcase(python) != os.path.normcase(sys.executable):
        environ["__PYVENV_LAUNCHER__"] = sys.executable

    class StartUp:
        dwFlags, wShowWindow = _winapi.STARTF_USESTDHANDLES, 0
        hStdInput, hStdOutput, hStdError = inherited
        lpAttributeList = {"handle_list": inherited}  # noqa: RUF012

    try:
        for handle in inherited:
            os.set_handle_inheritable(handle, True)
        # With no console to share, it would open a window.
        flags = 0 if terminal() else _NO_CONSOLE
        started: Any = _winapi.CreateProcess(python, command_line, None, None, True, flags, environ, None, StartUp)
    finally:
        for descriptor in streams:
            os.close(descriptor)
    _winapi.CloseHandle(started[1])
    return started[0], started[2]

"""The spare's standard streams: stand-ins while it imports, and then those of the start that it serves."""

from __future__ import annotations

import _winapi
import ctypes
import msvcrt
import os
from _codecs import code_page_encode
from functools import partial

from . import Pointer, console_mode, handle_of, ignore_ctrl_c, kernel

TYPE_CHECKING = False
if TYPE_CHECKING:
    import _socket
    from collections.abc import Callable

    from ..records import Start

# High, so that the imports' own files get the numbers that they always get.
_FIRST_DESCRIPTOR = 960
_PIPE_BYTES = 1 << 20
_READ_AND_WRITE, _SHARE_BOTH, _TEXT_SCREEN = 0xC0000000, 0x3, 1


class Streams:
    """In a console, an import writes to a screen that is not shown. `captures` read what it has written."""

    def __init__(self, channel: _socket.socket, last: Start) -> None:
        self.channel, self._begun = channel, 0
        self.captures: dict[int, Callable[[], bytes]] = {}
        self._others: list[int] = []
        self._consoles: dict[int, int] = {}
        self._modes: dict[int, int | None] = {}
        for number, size in enumerate(last["terminals"]):
            if size is None:
                self._put_pipe(number)
            elif size[0]:
                self._put_console(number, last["process"]["console's set-up"][number - 1])  # type: ignore[index]

    def _put_pipe(self, number: int) -> None:
        ends = [msvcrt.open_osfhandle(end, os.O_NOINHERIT) for end in _winapi.CreatePipe(None, _PIPE_BYTES)]
        os.dup2(ends[bool(number)], number)
        self._others.append(os.dup2(ends[not number], _FIRST_DESCRIPTOR + number, inheritable=False))
        for end in ends:
            os.close(end)
        if number:
            self.captures[number] = partial(_waiting_in, self._others[-1])

    def _put_console(self, number: int, mode: int) -> None:
        # Packages keep what GetStdHandle gives them, so that stays the real console, and stays open.
        real = self._consoles[number] = os.dup2(number, _FIRST_DESCRIPTOR + number, inheritable=False)
        if number:
            screen = kernel.CreateConsoleScreenBuffer(_READ_AND_WRITE, _SHARE_BOTH, None, _TEXT_SCREEN, None)
            kernel.SetConsoleMode(Pointer(screen), mode)
            own = msvcrt.open_osfhandle(screen, 0)
            self.captures[number], self._modes[number] = partial(_shown_on, number), mode
        else:
            # An import must not take the user's keys.
            own = os.open(os.devnull, os.O_RDONLY | os.O_BINARY)
        os.dup2(own, number)
        os.close(own)
        kernel.SetStdHandle(_winapi.STD_INPUT_HANDLE - number, handle_of(real))

    def rest(self) -> None:
        """The latest handler of Ctrl-C runs first, and a DLL may have added one that ends the process."""
        ignore_ctrl_c(False)
        ignore_ctrl_c(True)

    def take(self, start: Start) -> None:
        proxy, self._begun, *received = start["descriptors"]
        if kernel.GetProcessId(Pointer(proxy)) != start["pid"]:
            raise PermissionError
        # colorama, for one, turns on the console's colours as it is imported.
        changed = {number: console_mode(number) for number, mode in self._modes.items() if console_mode(number) != mode}
        self.channel.close()
        for descriptor in self._others:
            os.close(descriptor)
        for number in range(3):
            is_console = number in self._consoles
            descriptor = os.dup(self._consoles[number]) if is_console else msvcrt.open_osfhandle(received.pop(0), 0)
            os.dup2(descriptor, number)
            os.close(descriptor)
        for number, mode in changed.items():
            kernel.SetConsoleMode(handle_of(number), mode)

    def begin(self, start: Start) -> None:
        ignore_ctrl_c(False)
        kernel.SetEvent(Pointer(self._begun))


def _waiting_in(pipe: int) -> bytes:
    return os.read(pipe, _PIPE_BYTES) if _winapi.PeekNamedPipe(msvcrt.get_osfhandle(pipe))[-2] else b""


def _shown_on(descriptor: int) -> bytes:
    """Without colours. The screen is then cleared."""
    screen, facts, count = handle_of(descriptor), (ctypes.c_short * 11)(), (ctypes.c_ulong * 1)()
    kernel.GetConsoleScreenBufferInfo(screen, facts)
    width, height, column, last = facts[:4]
    if not (column or last):
        return b""
    if last == height - 1:
        raise OSError("it has printed more than a screen")
    rows = []
    for number in range(last + 1):
        row = ctypes.create_unicode_buffer(width)
        kernel.ReadConsoleOutputCharacterW(screen, row, column if number == last else width, number << 16, count)
        text = code_page_encode(kernel.GetConsoleOutputCP(), ctypes.wstring_at(row, count[0]), "replace")[0]
        # A full row goes on in the next.
        rows.append(text.rstrip() + b"\r\n" if number < last and text.endswith(b"  ") else text)
    kernel.FillConsoleOutputCharacterA(screen, ord(" "), width * (last + 1), 0, count)
    kernel.SetConsoleCursorPosition(screen, 0)
    return b"".join(rows)

"""The program's output on Windows: a console or a file that the tool reads along, or a pipe that it passes on."""

import _winapi
import ctypes
import errno
import msvcrt
import os
import stat
import subprocess
import sys
import time
from collections import Counter
from ctypes.wintypes import _COORD, BOOL, DWORD, HANDLE, LPVOID, LPWSTR, SHORT

from wslgpu_doctor.system.streams import CHUNK_BYTES, OWN_LINE, POLL_SECONDS, FileStream, Listener, Stream
from wslgpu_doctor.system.windows.win32 import close_handle, create_file, function, path_of_file

# The pipe is polled, so it must hold what a program can write between two looks.
_PIPE_BYTES, _PIPE_POLL_SECONDS = 1 << 20, 0.005
# It waits for the end of its standard input, and then copies the stream.
_RESERVE = "import os\nos.read(0, 1)\ntry:\n while data := os.read(2, 65536): os.write(1, data)\nfinally: os._exit(0)"
_MOST_ROWS = 200
_READ_AND_WRITE, _SHARE_BOTH, _OPEN_EXISTING = 0xC0000000, 0x3, 3

_same_object = function("kernelbase", "CompareObjectHandles", BOOL, HANDLE, HANDLE, checked=False)
_screen_facts = function("kernel32", "GetConsoleScreenBufferInfo", BOOL, HANDLE, LPVOID, checked=False)
_read_screen = function("kernel32", "ReadConsoleOutputCharacterW", BOOL, HANDLE, LPWSTR, DWORD, _COORD, LPVOID)


def stream_for(target: int, listener: Listener) -> Stream:
    if _is_console(target):
        return ConsoleStream(target, listener)
    if stat.S_ISREG(os.fstat(target).st_mode):
        try:
            return FileStream(target, path_of_file(msvcrt.get_osfhandle(target)), listener)
        except OSError:
            # Its owner lets no one else open it.
            pass
    return PipeStream(target, listener)


def is_one_stream(first: int, second: int) -> bool:
    """os.fstat gives every pipe the same identity."""
    handles = map(msvcrt.get_osfhandle, (first, second))
    return (_is_console(first) and _is_console(second)) or bool(_same_object(*handles))


def can_be_read(pipe: int, seconds: float) -> bool:
    """Whether a read would return at once. A read that waited would block every other user of the pipe."""
    deadline = time.monotonic() + seconds
    try:
        while not _winapi.PeekNamedPipe(msvcrt.get_osfhandle(pipe))[-2]:
            if time.monotonic() >= deadline:
                return False
            time.sleep(_PIPE_POLL_SECONDS)
    except BrokenPipeError:
        pass
    return True


def _is_console(target: int) -> bool:
    """isatty is true of NUL too."""
    return bool(_screen_facts(msvcrt.get_osfhandle(target), (SHORT * 11)()))


class PipeStream(Stream):
    """A small Python stands by, and takes over when the tool is done or is killed. The program needs a reader."""

    def __init__(self, target: int, listener: Listener) -> None:
        ends = [msvcrt.open_osfhandle(end, os.O_NOINHERIT) for end in _winapi.CreatePipe(None, _PIPE_BYTES)]
        super().__init__(target, ends[0], ends[1], listener)
        self._reserve = subprocess.Popen(
            [getattr(sys, "_base_executable", sys.executable), "-ISc", _RESERVE],
            stdin=subprocess.PIPE,
            stdout=target,
            stderr=self._source,
            cwd=os.environ.get("SYSTEMROOT"),
            creationflags=subprocess.DETACHED_PROCESS,
        )

    def _close(self) -> None:
        super()._close()
        assert self._reserve.stdin
        self._reserve.stdin.close()

    def _read(self) -> bytes | None:
        return os.read(self._source, CHUNK_BYTES) or None if can_be_read(self._source, POLL_SECONDS) else b""

    def _pass_on(self, data: bytes) -> None:
        try:
            while data:
                data = data[os.write(self.target, data) :]
        except OSError as error:
            # A reader that has seen enough is no failure. Windows reports its pipe as EINVAL.
            self.failure = None if error.errno in (errno.EPIPE, errno.EINVAL) else error
            raise


class ConsoleStream(Stream):
    """The program gets the console itself, and the tool reads new text off the screen.

    A console of the program's own would end with the tool. Text that scrolls out between two looks is missed.
    """

    def __init__(self, target: int, listener: Listener) -> None:
        super().__init__(target, os.dup(target), os.dup(target), listener)
        self._screen = create_file("CONOUT$", _READ_AND_WRITE, _SHARE_BOTH, None, _OPEN_EXISTING, 0, None)
        self._top, self._bottom = 0, ""
        self._rows: list[str] = []
        self._open_row = ""
        self._look()

    def _close(self) -> None:
        super()._close()
        close_handle(self._screen)

    def _read(self) -> bytes:
        if not (text := self._look()) and not self._exited:
            time.sleep(POLL_SECONDS)
        return OWN_LINE.sub(b"", text.encode(errors="replace"))

    def _pass_on(self, data: bytes) -> None:
        pass

    def _look(self) -> str:
        # CONSOLE_SCREEN_BUFFER_INFO begins with the size and the cursor.
        facts = (SHORT * 11)()
        _screen_facts(self._screen, facts)
        width, _, column, row = facts[:4]
        bottom = [self._row(each, width) for each in range(max(row - 2, 0), row + 1)]
        if self._bottom == (sign := f"{row} {bottom}"):
            return ""
        self._bottom, self._top = sign, max(row - _MOST_ROWS, self._top * (row >= self._top))
        earlier, self._rows = Counter(self._rows), [self._row(each, width) for each in range(self._top, row)]
        new = []
        for each in self._rows:
            earlier[each] -= 1
            # A full row goes on in the next.
            new += [each.rstrip() + "\n" if each.endswith("  ") else each] * (earlier[each] < 0)
        # The row of the cursor is told again when it has changed, as a progress bar is.
        was_open, self._open_row = self._open_row, bottom[-1].rstrip() * (column > 0)
        text = "".join(new) + self._open_row * (self._open_row != was_open or bool(new))
        return "\r" * bool(was_open and text) + text

    def _row(self, number: int, width: int) -> str:
        text, count = ctypes.create_unicode_buffer(width + 1), DWORD()
        _read_screen(self._screen, text, width, _COORD(0, number), ctypes.byref(count))
        return text.value[: count.value]

"""Passes the program's output on, byte for byte, and keeps its start and its end for the log reader."""

import contextlib
import fcntl
import os
import re
import select
import subprocess
import termios
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator

from wslgpu_doctor.plumbing.excerpt import Excerpt

_CHUNK_BYTES = 1 << 16
_KEPT_BYTES = 256 * 1024
_WAITING_WRITES = 1000
_POLL_MILLISECONDS = 20
_COLOUR = re.compile(rb"\x1b\[[0-9;]*m")
_OWN_LINE = re.compile(rb"wslgpu-doctor: .*\n")
# More than a pipe or a terminal can hold, so that all the program wrote is passed on, but not a daemon's endless talk.
_MOST_BYTES_AFTER_EXIT = 2 << 20
# It waits for the end of its standard input, and then copies the stream. The shell leaves at once, so there is no
# child to wait for.
_RESERVE = "exec 3<&0 4<&2 2>/dev/null; (read _ <&3; exec cat <&4) &"
_OUTPUT_MODES, _LOCAL_MODES = 1, 3


class Listener:
    def __init__(self) -> None:
        # The phrases to listen for, each with the times at which it was printed.
        self.heard: dict[bytes, list[float]] = {}
        # The latest whole lines, with their times, until they are taken.
        self.lines: deque[tuple[float, bytes]] = deque(maxlen=_WAITING_WRITES)
        self._on_line: Callable[[], object] | None = None
        self._lock = threading.Lock()

    def react(self, on_line: Callable[[], object] | None) -> None:
        """It is called as soon as a line is whole, on the stream's own thread, and never after it is replaced."""
        with self._lock:
            self._on_line = on_line

    def line_ended(self) -> None:
        with self._lock:
            if self._on_line:
                self._on_line()


class Stream:
    def __init__(self, target: int, source: int, program_end: int, listener: Listener) -> None:
        self.target, self._source, self.program_end = target, source, program_end
        self._listener, self._last_bytes, self._open_line = listener, b"", b""
        self.last_output = 0.0
        self.mid_line = False
        # Why the program's output could not be written.
        self.failure: OSError | None = None
        # Held while writing, so that a remark never lands inside the program's own write.
        self.lock = threading.Lock()
        self.kept = Excerpt(_KEPT_BYTES)
        self._exited = self._closed = False
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        os.close(self.program_end)
        self._thread.start()

    def drain(self, seconds: float) -> bool:
        """After the program's exit; True once done. A descendant may hold the stream open, so EOF is no sign."""
        self._exited = True
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def follow_terminal(self, *, resumed: bool = False) -> None:
        pass

    @property
    def is_full_screen(self) -> bool:
        return False

    def _run(self) -> None:
        # A terminal ends with EIO. If the tool's own reader has gone, closing our end tells the program in turn.
        with contextlib.suppress(OSError):
            for data in self._chunks():
                self.last_output = time.monotonic()
                self.kept.add(data)
                self._listen(data)
                with self.lock:
                    self._pass_on(data)
                    self.mid_line = not data.endswith(b"\n")
        self._close()

    def _close(self) -> None:
        self._closed = True
        os.close(self._source)

    def _listen(self, data: bytes) -> None:
        if phrases := list(self._listener.heard):
            # A phrase may be coloured, and may come in two writes.
            earlier, text = _COLOUR.sub(b"", self._last_bytes), _COLOUR.sub(b"", self._last_bytes + data)
            self._last_bytes = (self._last_bytes + data)[-4096:]
            for phrase in phrases:
                if text.count(phrase) > earlier.count(phrase):
                    self._listener.heard[phrase].append(self.last_output)
        whole, ends_line, rest = (self._open_line + data).rpartition(b"\n")
        self._open_line = rest[-4096:]
        if ends_line:
            self._listener.lines.append((self.last_output, whole))
            self._listener.line_ended()

    def _chunks(self) -> Iterator[bytes]:
        allowance = _MOST_BYTES_AFTER_EXIT
        while allowance > 0:
            exited = self._exited
            if data := self._read():
                yield data
                # Each write of a talkative daemon counts as a large one, so it cannot hold the report up for long.
                allowance -= max(len(data), 4096) if exited else 0
            elif exited or data is None:
                return

    def _read(self) -> bytes | None:
        """Empty if nothing came for a moment, and None at the end."""
        raise NotImplementedError

    def _pass_on(self, data: bytes) -> None:
        raise NotImplementedError


class FileStream(Stream):
    """The program gets the file itself, in which it may seek, and the tool reads along."""

    def __init__(self, target: int, listener: Listener) -> None:
        super().__init__(target, os.open(f"/proc/self/fd/{target}", os.O_RDONLY), os.dup(target), listener)
        os.lseek(self._source, 0, os.SEEK_END)

    def _read(self) -> bytes:
        if not (data := os.read(self._source, _CHUNK_BYTES)) and not self._exited:
            time.sleep(_POLL_MILLISECONDS / 1000)
        return _OWN_LINE.sub(b"", data)

    def _pass_on(self, data: bytes) -> None:
        pass


class PipeStream(Stream):
    """A `cat` stands by, and takes over when the tool is done or is killed. The program would die without a reader."""

    def __init__(self, target: int, listener: Listener, ends: tuple[int, int] | None = None) -> None:
        super().__init__(target, *(ends or os.pipe()), listener)
        self._poller = select.poll()
        self._poller.register(self._source, select.POLLIN)
        waiting_end, self._lifeline = os.pipe()
        subprocess.run(
            ["/bin/sh", "-c", _RESERVE],
            stdin=waiting_end,
            stdout=target,
            stderr=self._source,
            env={"PATH": os.defpath},
            cwd="/",
            start_new_session=True,
        )
        os.close(waiting_end)

    def _close(self) -> None:
        super()._close()
        os.close(self._lifeline)

    def _read(self) -> bytes | None:
        return os.read(self._source, _CHUNK_BYTES) or None if self._poller.poll(_POLL_MILLISECONDS) else b""

    def _pass_on(self, data: bytes) -> None:
        while data:
            try:
                data = data[os.write(self.target, data) :]
            except BlockingIOError:
                select.select([], [self.target], [])
            except OSError as error:
                # A reader that has seen enough, such as head, is no failure.
                self.failure = None if isinstance(error, BrokenPipeError) else error
                raise


class TerminalStream(PipeStream):
    """A terminal of the program's own, with the size of the real one. The modes that curses sets reach the real one."""

    def __init__(self, target: int, listener: Listener) -> None:
        super().__init__(target, listener, os.openpty())
        termios.tcsetattr(self.program_end, termios.TCSANOW, termios.tcgetattr(target))
        self._modes = self._first_modes = termios.tcgetattr(self._source)
        self.follow_terminal()

    def follow_terminal(self, *, resumed: bool = False) -> None:
        # The shell has put its own modes back meanwhile.
        self._modes = self._first_modes if resumed else self._modes
        with contextlib.suppress(OSError):
            if not self._closed:
                fcntl.ioctl(self._source, termios.TIOCSWINSZ, fcntl.ioctl(self.target, termios.TIOCGWINSZ, bytes(8)))

    @property
    def is_full_screen(self) -> bool:
        return bool(self._first_modes[_LOCAL_MODES] & ~self._modes[_LOCAL_MODES] & termios.ICANON)

    def _read(self) -> bytes | None:
        try:
            data = super()._read()
        finally:
            self._pass_on_modes()
        # The real terminal turns newlines into line ends too; twice would double them.
        adds_returns = termios.OPOST | termios.ONLCR
        return (
            data.replace(b"\r\n", b"\n") if data and self._modes[_OUTPUT_MODES] & adds_returns == adds_returns else data
        )

    def _pass_on_modes(self) -> None:
        with contextlib.suppress(termios.error):
            if (modes := termios.tcgetattr(self._source)) != self._modes:
                self._modes = modes
                termios.tcsetattr(self.target, termios.TCSANOW, modes)

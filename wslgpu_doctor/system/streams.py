"""Passes the program's output on, byte for byte, and keeps its start and its end for the log reader."""

import contextlib
import os
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator

from wslgpu_doctor.plumbing.excerpt import Excerpt

CHUNK_BYTES = 1 << 16
_KEPT_BYTES = 256 * 1024
_WAITING_WRITES = 1000
POLL_SECONDS = 0.02
_COLOUR = re.compile(rb"\x1b\[[0-9;]*m")
OWN_LINE = re.compile(rb"wslgpu-doctor: .*\n")
# More than a pipe or a terminal can hold, so that all the program wrote is passed on, but not a daemon's endless talk.
_MOST_BYTES_AFTER_EXIT = 2 << 20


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
            # The more writes are waiting, the less is kept of each, so that a flood takes no memory.
            lines = self._listener.lines
            lines.append((self.last_output, whole[-_KEPT_BYTES // (len(lines) + 1) :]))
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

    def __init__(self, target: int, path: str, listener: Listener) -> None:
        super().__init__(target, os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0)), os.dup(target), listener)
        os.lseek(self._source, 0, os.SEEK_END)

    def _read(self) -> bytes:
        if not (data := os.read(self._source, CHUNK_BYTES)) and not self._exited:
            time.sleep(POLL_SECONDS)
        return OWN_LINE.sub(b"", data)

    def _pass_on(self, data: bytes) -> None:
        pass

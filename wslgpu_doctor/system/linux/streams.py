"""The program's output on Linux: a file that the tool reads along, or a pipe or a terminal that it passes on."""

import contextlib
import fcntl
import os
import select
import stat
import subprocess
import termios

from wslgpu_doctor.system.streams import CHUNK_BYTES, POLL_SECONDS, FileStream, Listener, Stream

# It waits for the end of its standard input, and then copies the stream. The shell leaves at once, so there is no
# child to wait for.
_RESERVE = "exec 3<&0 4<&2 2>/dev/null; (read _ <&3; exec cat <&4) &"
_OUTPUT_MODES, _LOCAL_MODES = 1, 3

is_one_stream = os.path.sameopenfile


def stream_for(target: int, listener: Listener) -> Stream:
    if stat.S_ISREG(os.fstat(target).st_mode) and os.access(path := f"/proc/self/fd/{target}", os.R_OK):
        return FileStream(target, path, listener)
    return TerminalStream(target, listener) if os.isatty(target) else PipeStream(target, listener)


def can_be_read(pipe: int, seconds: float) -> bool:
    """Whether a read would return at once."""
    poller = select.poll()
    poller.register(pipe, select.POLLIN)
    return bool(poller.poll(seconds * 1000))


class PipeStream(Stream):
    """A `cat` stands by, and takes over when the tool is done or is killed. The program would die without a reader."""

    def __init__(self, target: int, listener: Listener, ends: tuple[int, int] | None = None) -> None:
        super().__init__(target, *(ends or os.pipe()), listener)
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
        return os.read(self._source, CHUNK_BYTES) or None if can_be_read(self._source, POLL_SECONDS) else b""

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

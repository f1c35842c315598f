"""The traced program: starts it as a shell would, passes signals on, and stops it where that costs no file."""

import contextlib
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FrameType

from wslgpu_doctor.system.process_family import ProcessFamily, out_of_reach
from wslgpu_doctor.system.relay import Relay
from wslgpu_doctor.system.user_files import OpenFile, UserFiles

_THAWED_SECONDS = 0.05
# How long a file may stay open before the user is told, or one that is expendable is given up.
_PATIENCE_SECONDS = 1
# A program that answered the first Ctrl-C, as a prompt does, is ended only by a second that follows this closely.
_IMPATIENT_SECONDS = 3
_TICK_SECONDS = 0.25


class BaseJob:
    """Each system's job.py adds how it is started, and how signals reach it."""

    def __init__(self, command: Sequence[str], environ: Mapping[str, str], marker: str, files: UserFiles) -> None:
        """`marker` is a text among the variables of this program alone."""
        self.relay, self.files, self._marker = Relay(), files, marker
        # The program's standard input. None is the tool's own.
        self.stdin: int | None = None
        # Gets a sentence for the user.
        self.say: Callable[[str], None] = lambda _: None
        self.interrupted = self.ended_by_tool = self._impatient = False
        # The start and length of each Ctrl-Z, which stops the tool along with the program.
        self.suspensions: list[tuple[float, float]] = []
        self._awake = float("inf")
        self._command, self._environ = list(command), environ
        # Each with the time of its arrival: on a busy machine, it may be a while until it is passed on.
        self._signals: list[tuple[int, float]] = []
        self._last_interrupt = 0.0
        self._exited = threading.Event()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                self._catch_signals(stack)
            self._start()
            try:
                yield
            finally:
                # A fault in the watching must not cost the user a long run.
                self.let_go()
                while not self.wait(_TICK_SECONDS):
                    continue
                self.drain()

    def let_go(self) -> None:
        """Lets the program run on: thaws it, and stops reacting to its output."""
        self.relay.listener.react(None)
        self.family.thaw()

    @property
    def exit_status(self) -> int:
        return self._process.wait()

    def wait(self, seconds: float) -> bool:
        """True once it has exited."""
        self._awake = time.monotonic()
        exited = self._exited.wait(seconds)
        while self._signals and not exited:
            self._handle(*self._signals.pop(0))
        self.interrupted |= signal.SIGINT in dict(self._signals)
        return self._exited.is_set()

    def stop(
        self, objection: Callable[[], str | None] = lambda: None, on_wait: Callable[[OpenFile], object] = bool
    ) -> str | None:
        """Kills it and all that it started, once it is writing no file. Returns why it was left running instead.

        `objection` is asked while it is frozen, and `on_wait` gets the file that it is waited for.
        """
        asked, told, wrote = time.monotonic(), "", False
        while True:
            with contextlib.ExitStack() as frozen:
                frozen.callback(self.family.thaw)
                members = self.family.freeze()
                if name := out_of_reach(members):
                    return f"it runs through {name}, where its files cannot be seen"
                if reason := objection():
                    return reason
                patient = time.monotonic() < asked + _PATIENCE_SECONDS
                try:
                    files = self.files.being_written(member.pid for member in members)
                except PermissionError:
                    return "its open files cannot be seen"
                file = next((each for each in files if patient or not each.expendable), None)
                # It may be between two files of one checkpoint.
                if not (file or wrote):
                    self.ended_by_tool = not self._exited.is_set()
                    self.family.kill()
                    self._exited.wait()
                    return None
            if wrote := file is not None:
                on_wait(file)
                if not patient and told != (told := file.path):
                    self.say(
                        f"it is stopped once it has closed {told}; `{self._killing_command()}` would lose that file"
                    )
            if self.wait(_THAWED_SECONDS):
                return None

    def _start(self) -> None:
        streams = (self.stdin, self.relay.stdout.program_end, self.relay.stderr.program_end)
        self.started = self.ended = time.monotonic()
        try:
            self._process = self._spawn(*streams)
            self.pid = self._process.pid
            self.family = ProcessFamily(self.pid, self._marker)
        finally:
            for stream in self.relay.streams:
                stream.start()
        threading.Thread(target=self._await_exit, daemon=True).start()

    def _await_exit(self) -> None:
        self._process.wait()
        self.ended = time.monotonic()
        self._exited.set()

    def drain(self) -> None:
        """Passes on the rest of its output. A slow reader is waited for, until a signal says otherwise."""
        self._signals.clear()
        for stream in self.relay.streams:
            while not stream.drain(0.1) and not self._signals:
                continue

    def _on_signal(self, number: int, _: FrameType | None) -> None:
        self._signals.append((number, time.monotonic()))

    def _handle(self, number: int, arrived: float) -> None:
        repeated = False
        if number == signal.SIGINT:
            previous, self._last_interrupt = self._last_interrupt, arrived
            answered = self.relay.last_output > previous - _TICK_SECONDS
            repeated = self.interrupted and (not answered or self._last_interrupt - previous < _IMPATIENT_SECONDS)
            self.interrupted = True
        self._pass_on(number, repeated=repeated)
        if repeated and not self._impatient:
            self._impatient = True
            if reason := self.stop():
                self.say(f"it was not stopped: {reason}")

    def _catch_signals(self, stack: contextlib.ExitStack) -> None:
        raise NotImplementedError

    def _spawn(self, stdin: int | None, stdout: int, stderr: int) -> "subprocess.Popen[bytes]":
        raise NotImplementedError

    def _pass_on(self, number: int, *, repeated: bool) -> None:
        raise NotImplementedError

    def _killing_command(self) -> str:
        raise NotImplementedError

"""The traced program on Linux. It shares the tool's process group, so the terminal treats it as it always would."""

import contextlib
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from types import FrameType

from wslgpu_doctor.system.ending_signals import ending_signals
from wslgpu_doctor.system.job import BaseJob
from wslgpu_doctor.system.linux.launching import by_shell

# Even when a caller of the API has handlers of its own for them.
_PASSED_ON = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")
_BYSTANDER_SECONDS = 0.25
_SHORTEST_SUSPENSION_SECONDS = 1


class Job(BaseJob):
    _bystander: "subprocess.Popen[bytes] | None" = None

    def _catch_signals(self, stack: contextlib.ExitStack) -> None:
        stack.callback(self._end_bystander)
        passed_on = {*ending_signals(), *(getattr(signal, name) for name in _PASSED_ON)}
        for number in (*passed_on, signal.SIGWINCH, signal.SIGCONT):
            # What the tool was told to ignore, as by nohup, the program inherits.
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                stack.callback(signal.signal, number, signal.signal(number, self._on_signal))
        self._start_bystander()

    def _spawn(self, stdin: int | None, stdout: int, stderr: int) -> "subprocess.Popen[bytes]":
        def start(words: list[str]) -> "subprocess.Popen[bytes]":
            # Descriptors that the tool inherited, as from <(...), are the program's; the tool's own close on exec.
            return subprocess.Popen(
                words, env=self._environ, stdin=stdin, stdout=stdout, stderr=stderr, close_fds=False
            )

        try:
            return start(self._command)
        except OSError as error:
            return start(by_shell(self._command, self._environ, error, "trace"))

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if number not in (signal.SIGWINCH, signal.SIGCONT):
            super()._on_signal(number, frame)
            return
        # A suspended job is not told of a resize.
        for stream in self.relay.streams:
            stream.follow_terminal(resumed=number == signal.SIGCONT)
        seconds = time.monotonic() - self._awake
        if number == signal.SIGCONT and seconds >= _SHORTEST_SUSPENSION_SECONDS and not self._exited.is_set():
            self.suspensions.append((self._awake, seconds))
            self._awake += seconds

    def _pass_on(self, number: int, *, repeated: bool) -> None:
        # Another KeyboardInterrupt could cut off the save that the first one began.
        if not self._reached_the_group() and not repeated:
            self._process.send_signal(number)

    def _killing_command(self) -> str:
        return f"kill -9 {self.pid}"

    def _start_bystander(self) -> None:
        """Starts an idle process in our group: a signal from the terminal kills it, and one for us alone does not."""
        cat = shutil.which("cat", path=os.defpath)
        command = ["/bin/sh", "-c", f"ulimit -c 0; exec {cat}"] if cat else [sys.executable, "-Ic", "input()"]
        self._bystander = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )

    def _reached_the_group(self) -> bool:
        assert self._bystander and self._bystander.stdout
        died = bool(select.select([self._bystander.stdout], [], [], _BYSTANDER_SECONDS)[0])
        if died:
            self._end_bystander()
            self._start_bystander()
        return died

    def _end_bystander(self) -> None:
        if self._bystander:
            with self._bystander:
                self._bystander.kill()

"""The traced program on Windows. It shares the tool's console, whose Ctrl-C reaches both."""

import contextlib
import signal
import subprocess

from wslgpu_doctor.system.job import BaseJob
from wslgpu_doctor.system.windows.launching import start


class Job(BaseJob):
    def _catch_signals(self, stack: contextlib.ExitStack) -> None:
        for number in (signal.SIGINT, signal.SIGBREAK):
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                stack.callback(signal.signal, number, signal.signal(number, self._on_signal))

    def _spawn(self, stdin: int | None, stdout: int, stderr: int) -> "subprocess.Popen[bytes]":
        return start(self._command, self._environ, "trace", stdin, stdout, stderr)

    def _pass_on(self, number: int, *, repeated: bool) -> None:
        self.interrupted = True

    def _killing_command(self) -> str:
        return f"taskkill /f /t /pid {self.pid}"

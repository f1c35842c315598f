"""A process in a session of its own, which ends with all that it started."""

import contextlib
import os
import select
import signal
import subprocess
import uuid
from collections.abc import Iterable, Mapping, Sequence

import psutil

from wslgpu_doctor.plumbing.excerpt import Excerpt
from wslgpu_doctor.plumbing.files import read_bytes
from wslgpu_doctor.system.linux.shells import printing_command, shell_answer

_MARKER = "WSLGPU_DOCTOR_CHILD"


class ProcessTree:
    def __init__(self, command: list[str], environ: Mapping[str, str], stdin: int, output: Excerpt) -> None:
        self._token, self._output = uuid.uuid4().hex, output
        self.process = subprocess.Popen(
            command,
            env={**environ, _MARKER: self._token},
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            # Out of the terminal's reach: Ctrl-C is ours to handle.
            start_new_session=True,
        )
        assert self.process.stdout
        self._printed = [self.process.stdout.fileno()]
        os.set_blocking(self._printed[0], False)

    def read_output(self) -> None:
        with contextlib.suppress(BlockingIOError):
            data = os.read(self._printed[0], 1 << 16) if self._printed else b""
            self._output.add(data)
            self._printed = self._printed if data else []

    def end(self, patience_seconds: float) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self._kill_strays()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(patience_seconds)
        self.read_output()
        assert self.process.stdout
        self.process.stdout.close()

    def _kill_strays(self) -> None:
        """A descendant that started its own session is known by the variable that it inherited."""
        for pid in psutil.pids():
            if f"{_MARKER}={self._token}".encode() in read_bytes(f"/proc/{pid}/environ"):
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGKILL)


def wait_for_output(trees: Sequence[ProcessTree], seconds: float) -> None:
    """Until a process prints or ends. One that has closed its output is about to end."""
    poller = select.poll()
    for tree in trees:
        for descriptor in tree._printed:
            poller.register(descriptor, select.POLLIN)
    poller.poll(seconds * 1000 if all(tree._printed for tree in trees) else 5)


def python_answer(python: str, names: Iterable[str], environ: Mapping[str, str]) -> bytes:
    """The values, each before a NUL. A child of it sees what the driver would: the C environment, not Python's copy."""
    command = [python, "-Bc", "import os, sys; os.system(sys.argv[1])", printing_command(names)]
    return shell_answer(command, environ, None)

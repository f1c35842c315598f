"""What is watched: a process that was already running, or a program that the tool launched."""

import time
from collections.abc import Mapping, Sequence

import psutil

from wslgpu_doctor.cuda.rates import LONGEST_USUAL_MODULE_SECONDS
from wslgpu_doctor.event_file import Event
from wslgpu_doctor.model import Activity, ThreadStack
from wslgpu_doctor.system.native import job
from wslgpu_doctor.system.process_family import is_alive
from wslgpu_doctor.system.user_files import UserFiles
from wslgpu_doctor.trace.injection import Injection

_MOST_READ_BYTES = 256_000


class Target:
    """A process that was already running. It has no hook, and its output goes elsewhere."""

    # How far back its compute cache's entries count as its own work, in seconds.
    hindsight: float = LONGEST_USUAL_MODULE_SECONDS

    def __init__(self, pid: int) -> None:
        self.pid, self._root = pid, psutil.Process(pid)
        self.command: Sequence[str] = ()
        self.started = self.ended = time.monotonic()
        self.heard: dict[bytes, list[float]] = {}

    def wait(self, seconds: float) -> bool:
        """True once it has exited."""
        time.sleep(seconds)
        self.ended = time.monotonic()
        return not is_alive(self._root)

    @property
    def has_ended_well(self) -> bool:
        return False

    def last_output(self) -> float:
        return 0

    def new_events(self) -> list[Event]:
        return []

    def new_lines(self) -> list[tuple[float, str]]:
        return []

    def main_stack(self, pid: int, activity: Activity) -> list[ThreadStack]:
        """For where py-spy fails."""
        return []


class Launched(job.Job, Target):
    hindsight = 0

    def __init__(
        self, command: Sequence[str], environ: Mapping[str, str], injection: Injection, files: UserFiles
    ) -> None:
        super().__init__(command, injection.injected(environ), str(injection.folder), files)
        self._injection, self.heard, self.command = injection, self.relay.listener.heard, command

    def let_go(self) -> None:
        super().let_go()
        self._injection.release()

    @property
    def has_ended_well(self) -> bool:
        return self.exit_status == 0 or self.interrupted

    def last_output(self) -> float:
        return self.relay.last_output

    def new_events(self) -> list[Event]:
        return self._injection.events.new_events()

    def new_lines(self) -> list[tuple[float, str]]:
        waiting = self.relay.listener.lines
        taken = [waiting.popleft() for _ in range(len(waiting))]
        # No server says what matters in the midst of a flood, and reading one would cost a core.
        return [(time, text[-_MOST_READ_BYTES // len(taken) :].decode(errors="replace")) for time, text in taken]

    def main_stack(self, pid: int, activity: Activity) -> list[ThreadStack]:
        return self._injection.main_stack(pid, activity)

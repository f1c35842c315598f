"""The cheap signs of life, which are read ten times a second: output, processor time and libraries."""

import contextlib

import psutil

from wslgpu_doctor.cuda.library_names import family
from wslgpu_doctor.system import native
from wslgpu_doctor.trace.recording import Recording

SILENCE_SECONDS = 1.0
# A change between computing and waiting counts once it has lasted this long.
_STEADY_SECONDS = 0.7


class Polling:
    """Each method adds to the record, and says whether the program seems to have moved on."""

    def __init__(self, record: Recording, started: float) -> None:
        self._record = record
        # Each file that a watched process has mapped, with the time when it was first seen.
        self.mapped: dict[str, float] = {}
        self.has_driver = self.has_compiler = False
        self.busy = True
        self.last_output = self._marked = started
        self._changed_at: float | None = None
        self._processor: tuple[int, float, float] | None = None

    def output(self, last_output: float, now: float) -> bool:
        """Notes output just before or after a silence, since only that marks a stall's start or end."""
        previous, self.last_output = self.last_output, max(last_output, self.last_output)
        broke_silence = self.last_output - previous >= SILENCE_SECONDS
        if self._marked < self.last_output and (broke_silence or now - self.last_output >= SILENCE_SECONDS / 2):
            self._marked = self.last_output
            self._record.marks.append(self.last_output)
            return True
        return False

    def libraries(self, pid: int, now: float) -> list[str]:
        # What the first poll finds may have been there for a while, if the tool was slow to start.
        is_first = not self.mapped
        new = [path for path in native.mappings.mapped_files(pid) if path not in self.mapped]
        self.mapped.update(dict.fromkeys(new, now))
        driver, compiler = (name in map(family, new) for name in ("driver", "ptx-compiler"))
        if (driver or compiler) and not is_first:
            self._record.marks.append(now)
        self.has_driver |= driver
        self.has_compiler |= compiler
        return new

    def processor(self, pid: int, now: float) -> bool:
        previous, self._processor = self._processor, None
        with contextlib.suppress(psutil.Error):
            self._processor = (pid, now, sum(psutil.Process(pid).cpu_times()[:2]))
        if not (previous and self._processor and previous[0] == pid):
            return False
        state = native.activity.thread_state(pid, pid)
        if state == "t":
            self._record.pauses.append((previous[1], now - previous[1]))
            return False
        busy = state == "R" or self._processor[2] - previous[2] > (now - previous[1]) * 0.1
        if busy == self.busy:
            self._changed_at = None
        elif self._changed_at is None:
            self._changed_at = previous[1]
        elif now - self._changed_at >= _STEADY_SECONDS:
            self._record.breaks.append(self._changed_at)
            self.busy, self._changed_at = busy, None
            return True
        return False

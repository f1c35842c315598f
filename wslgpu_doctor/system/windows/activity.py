"""What a process is doing, as far as can be seen without stopping it. Windows does not tell what it waits for."""

import time

import psutil

from wslgpu_doctor.model import Activity
from wslgpu_doctor.system.windows.identity import name_of

KNOWS_WAITS = False
_BUSY_DISK_BYTES_PER_SECOND = 1e6
# Processor time is counted in steps of 16 ms, so one look needs a high share. On a crowded machine a computing thread
# gets less, which shows only over the time since the look before.
_BUSY_SHARE, _CROWDED_SHARE = 0.25, 0.08


class ActivityMeter:
    def __init__(self, pid: int) -> None:
        self._process = psutil.Process(pid)
        self._earlier: tuple[float, dict[int, float]] = 0, {}

    def read(self, seconds: float) -> Activity:
        """Blocks for that long. Raises psutil.Error if the process is gone."""
        before, read_before, started = self._threads(), self._bytes_read(), time.perf_counter()
        time.sleep(seconds)
        after, read, elapsed = self._threads(), self._bytes_read(), time.perf_counter() - started
        if not after:
            raise psutil.NoSuchProcess(self._process.pid)
        used = {number: each - before.get(number, each) for number, each in after.items()}
        # The main thread, which is listed first, speaks for a pool that works in step with it.
        main = next(iter(used))
        thread = max(used, key=lambda number: used[number] * (2 if number == main else 1))
        (since, earlier), self._earlier = self._earlier, (started, before)
        lasting_share = (after[thread] - earlier.get(thread, after[thread])) / (started + elapsed - since)
        busy = used[thread] / elapsed > _BUSY_SHARE or (used[thread] > 0 and lasting_share > _CROWDED_SHARE)
        return Activity(
            busy_thread=thread if busy else None,
            # The counters include what comes from the page cache, which keeps a thread busy.
            on_disk=not busy and (read - read_before) / elapsed >= _BUSY_DISK_BYTES_PER_SECOND,
            children=() if busy else self._child_names(),
            bytes_read=read,
        )

    def _threads(self) -> dict[int, float]:
        return {each.id: each.user_time + each.system_time for each in self._process.threads()}

    def _bytes_read(self) -> int:
        """Through calls, or through mapped files, which show only as resident memory."""
        return int(max(self._process.io_counters().read_bytes, self._process.memory_info().rss))

    def _child_names(self) -> tuple[str, ...]:
        # A process that starts without a console gets a host for one.
        return tuple(
            name for name in map(name_of, self._process.children(recursive=True)) if name not in ("", "conhost")
        )


def thread_state(pid: int, thread: int) -> str:
    """As on Linux, but only S for a process that exists, and empty for one that is gone."""
    return "S" * psutil.pid_exists(pid)


def listening_threads(pid: int) -> set[int]:
    """Not known here."""
    return set()

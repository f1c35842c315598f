"""What a process is doing, as far as can be seen without stopping it."""

import contextlib
import os
import platform
import re
import struct
import time
from typing import NamedTuple, cast

import psutil

from wslgpu_doctor.model import Activity, Wait
from wslgpu_doctor.plumbing.files import read_bytes, read_text
from wslgpu_doctor.system.linux.descriptors import descriptors
from wslgpu_doctor.system.linux.sockets import Sockets

KNOWS_WAITS = True
_BUSY_DISK_BYTES_PER_SECOND = 1e6
_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
# A download that stands still for longer has stalled.
_LONGEST_LULL_SECONDS = 2
# For each kind of call: its numbers on x86-64 and on Arm, and the kernel functions that it sleeps in.
_CALLS = {
    "read": ((0, 19, 42, 43, 45, 47, 288), (63, 65, 202, 203, 207, 212, 242), "pipe_read|n_tty_read"),
    "poll": ((7, 271), (73,), ""),
    "epoll": ((232, 281, 441), (22, 441), ""),
    "select": ((23, 270), (72,), "poll|select|sk_wait|wait_woken|inet_"),
    "output": ((1, 20), (64, 66), "pipe_write"),
    # `timeout` and a container's init wait for their child's signal.
    "child": ((61, 128, 130, 247), (95, 133, 137, 260), "do_wait|sigsuspend|sigtimedwait"),
    "sleep": ((35, 230), (101, 115), "nanosleep"),
    "lock": ((202,), (98,), "futex"),
    "file-lock": ((72, 73), (25, 32), "locks_|setlk"),
}
_COLUMN = {"x86_64": 0, "aarch64": 1}.get(platform.machine())
_CALL_BY_NUMBER = {
    str(number): call for call, (*numbers, _) in _CALLS.items() if _COLUMN is not None for number in numbers[_COLUMN]
}


class _Thread(NamedTuple):
    name: str
    state: str
    seconds: float
    major_faults: int


class ActivityMeter:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._awaited, self._wake_ups, self._woke_at = "", 0, 0.0

    def read(self, seconds: float) -> Activity:
        """Blocks for that long. Raises psutil.Error if the process is gone."""
        pid = self._pid
        before, disk_before, started = _threads(pid), _counter(pid, "io", "read_bytes"), time.monotonic()
        waits, wake_ups = [], []
        for _ in range(3):
            time.sleep(seconds / 3)
            waits.append(waiting_for(pid))
            wake_ups.append(_counter(pid, "status", "voluntary_ctxt_switches"))
        after, elapsed = _threads(pid), time.monotonic() - started
        if pid not in after or after[pid].state == "Z":
            raise psutil.NoSuchProcess(pid)
        used = {number: each.seconds - before.get(number, each).seconds for number, each in after.items()}
        # The main thread speaks for a pool that works in step with it.
        thread = max(used, key=lambda number: used[number] * (2 if number == pid else 1))
        share = used[thread] / elapsed
        # On a crowded machine a computing thread gets only a part of a core, but it is always runnable.
        runnable = after[thread].state == "R" == before.get(thread, after[thread]).state
        # One that polls is often in line for a core too, but sleeps in between.
        slept = thread == pid and any(wait for wait, _ in waits)
        busy = share > 0.4 or (runnable and not slept)
        wait, awaited = max(waits, key=waits.count)
        in_the_wait = [count for each, count in zip(waits, wake_ups, strict=True) if each == (wait, awaited)]
        faults = sum(each.major_faults - before.get(number, each).major_faults for number, each in after.items())
        stuck = any(each.state == "D" == before.get(number, each).state for number, each in after.items())
        rate = (_counter(pid, "io", "read_bytes") - disk_before) / elapsed
        return Activity(
            busy_thread=thread if busy else None,
            busy_thread_name=after[thread].name if busy else "",
            wait=wait,
            awaited=awaited,
            on_disk=wait == "disk" or stuck or faults > 0 or rate >= _BUSY_DISK_BYTES_PER_SECOND,
            children=() if busy else _child_names(pid),
            receiving=self._is_receiving(awaited, in_the_wait),
            bytes_read=_counter(pid, "io", "rchar") + _counter(pid, "status", "RssFile") * 1024,
        )

    def _is_receiving(self, awaited: str, wake_ups: list[int]) -> bool:
        """Each packet wakes a thread that waits for it. What woke it before or after this wait does not count."""
        if awaited != self._awaited:
            self._awaited, self._wake_ups, self._woke_at = awaited, wake_ups[0], 0
        earlier, self._wake_ups = self._wake_ups, wake_ups[-1]
        if earlier != self._wake_ups:
            self._woke_at = time.monotonic()
        return time.monotonic() - self._woke_at < _LONGEST_LULL_SECONDS


def thread_state(pid: int, thread: int) -> str:
    """The kernel's letter: R running, S asleep, D on a disk, T stopped, t paused by a tracer. Empty when gone."""
    return read_text(f"/proc/{pid}/task/{thread}/stat").rpartition(") ")[2][:1]


def listening_threads(pid: int) -> set[int]:
    """Those that wait for a connection."""
    return {number for number in _threads(pid) if waiting_for(number)[0] == "listen"}


def waiting_for(pid: int) -> tuple[Wait | None, str]:
    """What that thread, or a process's main one, waits for, with the peer's address or the lock's path."""
    state, sleeping_in = thread_state(pid, pid), read_text(f"/proc/{pid}/wchan")
    # A Windows drive under WSL is reached by the 9P protocol, and a FUSE mount by requests to its server.
    if state == "D" or (state == "S" and sleeping_in.startswith(("p9_", "request_wait_answer"))):
        return "disk", ""
    if state != "S":
        return "stopped" if state == "T" else None, ""
    number, *words = read_text(f"/proc/{pid}/syscall").split() or [""]
    arguments = [int(word, 16) for word in words[:2]]
    if not (call := _CALL_BY_NUMBER.get(number)):
        # Yama hides the call from all but a process's ancestors.
        by_name = (call for call, (_, _, names) in _CALLS.items() if names and re.search(names, sleeping_in))
        call, arguments = next(by_name, None), []
    if call in ("read", "poll", "epoll", "select"):
        return _reading(pid, call, arguments)
    lock = descriptors(pid).get(arguments[0], "") if call == "file-lock" and arguments else ""
    return cast("Wait | None", call), lock


def _reading(pid: int, call: str, arguments: list[int]) -> tuple[Wait, str]:
    # Before 3.11 Python sleeps by selecting on nothing, and readline selects on descriptor 0 alone.
    if call == "select" and arguments and arguments[0] <= 1:
        return "input" if arguments[0] else "sleep", ""
    opened = descriptors(pid)
    numbers = _awaited(pid, call, arguments) if arguments else None
    targets = [opened.get(number, "") for number in (opened if numbers is None else numbers)]
    if call == "read" and numbers and (numbers == [0] or targets[0].startswith(("/dev/tty", "/dev/pts/"))):
        return "input", ""
    if (call == "read" and numbers is None) or not any(target.startswith("socket:") for target in targets):
        return "pipe", ""
    sockets = Sockets(pid)
    if any(target in sockets.listening for target in targets):
        return "listen", ""
    return next((("network", sockets.peer(target)) for target in targets if target in sockets.outgoing), ("pipe", ""))


def _awaited(pid: int, call: str, arguments: list[int]) -> list[int] | None:
    """The descriptors that the call waits for, or None where it may be any."""
    first, second = arguments
    if call == "epoll":
        return list(map(int, re.findall(r"tfd:\s*(\d+)", read_text(f"/proc/{pid}/fdinfo/{first}"))))
    if call == "poll":
        with contextlib.suppress(OSError, struct.error), open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
            memory.seek(first)
            return [number for number, _ in struct.iter_unpack("ii", memory.read(8 * min(second, 1024)))]
    return [first] if call == "read" else None


def _threads(pid: int) -> dict[int, _Thread]:
    threads = {}
    with contextlib.suppress(OSError):
        for number in os.listdir(f"/proc/{pid}/task"):
            name, _, rest = read_bytes(f"/proc/{pid}/task/{number}/stat").partition(b"(")[2].rpartition(b") ")
            if fields := rest.split():
                seconds = (int(fields[11]) + int(fields[12])) / _TICKS_PER_SECOND
                threads[int(number)] = _Thread(os.fsdecode(name), fields[0].decode(), seconds, int(fields[9]))
    return threads


def _counter(pid: int, file: str, name: str) -> int:
    """Zero in the kernels and sandboxes that do not keep it."""
    match = re.search(rf"(?m)^{name}:\s*(\d+)", read_text(f"/proc/{pid}/{file}"))
    return int(match[1]) if match else 0


def _child_names(pid: int) -> tuple[str, ...]:
    children = (child.pid for child in psutil.Process(pid).children(recursive=True))
    alive = (child for child in children if thread_state(child, child) not in ("Z", ""))
    return tuple(read_text(f"/proc/{child}/comm").strip() for child in alive)

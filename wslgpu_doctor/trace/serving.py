"""A server that says nothing is ready when it listens and has stopped loading. It is only watched, and never asked."""

import contextlib
import re
import time
from collections.abc import Sequence
from typing import NamedTuple

import psutil

from wslgpu_doctor.causes.elsewhere import SUSPENDED, WAITING_FOR_INPUT
from wslgpu_doctor.causes.frames import called_frames, place
from wslgpu_doctor.causes.imports import IMPORT
from wslgpu_doctor.model import ThreadStack
from wslgpu_doctor.plumbing.launchers import PYTHON, program_name
from wslgpu_doctor.system import native
from wslgpu_doctor.system.process_family import with_descendants
from wslgpu_doctor.trace.readiness import Readiness
from wslgpu_doctor.trace.recording import Sample
from wslgpu_doctor.trace.stacks import NoStacks, PySpy

# How long it must rest. A thread in the program's own code, or a server that should have said so, may have more to do.
_REST_SECONDS, _REST_IN_DOUBT_SECONDS = 1.5, 10
# One that computes without reading or growing is serving, if it has clients. Some also spin while they are idle.
_SERVING_SECONDS, _SPINNING_SECONDS = 10, 120
_BUSY_SHARE, _CROWDED_SHARE, _GROWTH_BYTES = 0.3, 0.1, 4 << 20
_LOOK_SECONDS = 0.2
_SERVES = re.compile(r":(serve_forever|accept)$|/(uvicorn|aiohttp|tornado|waitress|hypercorn|gunicorn|grpc)/")


class _Use(NamedTuple):
    time: float
    processor: float
    # Memory, and all that was read or written.
    size: int


class Serving:
    def __init__(self, readiness: Readiness) -> None:
        self._readiness, self._port = readiness, readiness.port
        self._next_look = 0.0
        self._use: _Use | None = None
        # Since when it has neither worked nor moved on in its own code; and since when it has not loaded anything.
        self._rested = self._loaded = 0.0
        self._size = 0
        self._own_lines: set[tuple[str, int]] = set()
        self._takes_requests = self._has_clients = False

    @property
    def is_listening(self) -> bool:
        return self._use is not None

    def since(self, root: int, samples: Sequence[Sample], *, is_known: bool, in_doubt: bool) -> float | None:
        """The moment at which it was ready, once that is sure."""
        if (now := time.monotonic()) < self._next_look:
            return None
        sockets = native.sockets.Sockets()
        found = self._readiness.new_listeners(sockets).items()
        ports = {name: port for name, port in found if self._port in (None, port)}
        family = with_descendants(root) if ports else []
        # Docker listens for a container, so a port that the user names need not be the program's own.
        owners = [each for each in family if ports.keys() & sockets.owned_by(each.pid)]
        # The kernel's table of sockets takes long to read on a large machine.
        self._next_look = now + max(_LOOK_SECONDS, (time.monotonic() - now) * 10)
        if not (owners or (ports and self._port)):
            self._use = None
            return None
        self._has_clients |= not sockets.visited.isdisjoint(ports.values())
        is_busy = self._note_use(family, now, samples)
        if not is_busy or now - self._loaded >= _SERVING_SECONDS:
            self._look_inside(owners, now, accepts_native=is_known or not any(map(_is_python, family)))
        if not (self._takes_requests or self._port):
            return None
        if now - self._rested >= (_REST_IN_DOUBT_SECONDS if in_doubt or self._own_lines else _REST_SECONDS):
            return self._rested
        is_long = now - self._loaded >= (_SERVING_SECONDS if self._has_clients else _SPINNING_SECONDS)
        return self._loaded if is_busy and is_long and not in_doubt else None

    def at_exit(self) -> float | None:
        """For a program that has ended well, before it had rested for long."""
        return self._rested if self._port and self._rested else None

    def _note_use(self, family: Sequence[psutil.Process], now: float, samples: Sequence[Sample]) -> bool:
        """Whether it has been at work since the last look."""
        use = _use_of(family, now)
        last, self._use = self._use, use
        cause = samples[-1].attribution.cause if samples else IMPORT
        # A server may well run inside an import.
        is_held = (cause.code and cause is not IMPORT) or cause in (SUSPENDED, WAITING_FOR_INPUT)
        is_loading = not last or is_held or use.size > self._size + _GROWTH_BYTES
        if is_loading or (samples and samples[-1].activity.on_disk):
            self._rested, self._loaded, self._size = use.time, use.time, use.size
        elif last:
            share = (use.processor - last.processor) / (use.time - last.time)
            # On a crowded machine a computing thread gets only a part of a core, but it is always runnable.
            if share > _BUSY_SHARE or (share > _CROWDED_SHARE and any(map(_is_runnable, family))):
                self._rested = use.time
        return self._rested == use.time

    def _look_inside(self, owners: Sequence[psutil.Process], now: float, *, accepts_native: bool) -> None:
        """PyTorch, NCCL and MPI listen too, but on threads and in programs that run no Python."""
        lines: set[tuple[str, int]] = set()
        for owner in owners[:2]:
            waiting, stacks = native.activity.listening_threads(owner.pid), _stacks(owner)
            lines.update(filter(None, map(_own_line, stacks)))
            in_python = owner.pid in waiting or any(_serves(stack, waiting) for stack in stacks)
            self._takes_requests |= in_python if _is_python(owner) else accepts_native
        if lines != self._own_lines:
            self._own_lines, self._rested = lines, now


def _use_of(family: Sequence[psutil.Process], now: float) -> _Use:
    processor, size = 0.0, 0
    for process in family:
        with contextlib.suppress(psutil.Error, OSError, RuntimeError, ValueError):
            processor += sum(process.cpu_times()[:4])
            size += process.memory_info().rss
            # Linux has a second pair of counters, which include the page cache as the first does on Windows.
            moved = process.io_counters()
            size += sum(moved[4:] if psutil.LINUX else moved[2:4])
    return _Use(now, processor, size)


def _is_runnable(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return any(native.activity.thread_state(process.pid, each.id) == "R" for each in process.threads())
    return False


def _is_python(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return bool(PYTHON.fullmatch(program_name(native.identity.program_of(process))))
    return False


def _stacks(process: psutil.Process) -> list[ThreadStack]:
    with contextlib.suppress(NoStacks, psutil.Error):
        return PySpy().dump(process.pid, native=False) if _is_python(process) else []
    return []


def _serves(stack: ThreadStack, waiting: set[int]) -> bool:
    """py-spy knows a thread's number from Python 3.11 on, and a sandbox may hide what the threads wait for."""
    if stack.os_thread_id and waiting:
        return stack.os_thread_id in waiting
    return any(_SERVES.search(place(frame)) for frame in stack.frames)


def _own_line(stack: ThreadStack) -> tuple[str, int] | None:
    """Where the thread stands in the program's own code, with no library in between."""
    is_own = stack.frames and not called_frames(stack.frames)
    return (stack.frames[0].filename, stack.frames[0].line) if is_own else None

"""A program and all that it has started, frozen and killed as one."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable

import psutil

from wslgpu_doctor.system import native

# The real work runs in a container or on another machine, and would outlive these.
REMOTE_CLIENTS = ("docker", "docker-compose", "podman", "nerdctl", "kubectl", "srun", "ssh", "wsl")
# They remove the others' shared memory once those have gone, and then end by themselves.
_CLEANERS = ("resource_tracker import", "semaphore_tracker import", "torch_shm_manager")
_STANDING = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP, psutil.STATUS_ZOMBIE)
_FREEZING_SECONDS, _CLEANING_SECONDS = 1, 2
# The driver takes seconds to give a large model's memory back.
_DYING_SECONDS = 60


class ProcessFamily:
    def __init__(self, pid: int, marker: str) -> None:
        """An orphan can no longer be found by its parent, but has the `marker` among its variables."""
        self._root, self._marker = psutil.Process(pid), marker
        self._frozen: list[psutil.Process] = []
        # The thread that reads the program's output freezes it too.
        self._lock = threading.Lock()

    def freeze(self) -> list[psutil.Process]:
        """A process can still fork until the signal arrives, so this looks again until it finds no more."""
        with self._lock:
            new = [] if self._frozen else [self._root]
            while new := new or [each for each in self._members() if each not in self._frozen]:
                _send(new, psutil.Process.suspend)
                self._frozen += new
                _wait(new, _STANDING, _FREEZING_SECONDS * native.activity.KNOWS_WAITS)
                new = []
            return list(filter(is_alive, self._frozen))

    def thaw(self) -> None:
        """Children first, so that a shell never sees its job stopped."""
        with self._lock:
            _send(reversed(self._frozen), psutil.Process.resume)
            self._frozen = []

    def kill(self) -> None:
        """With no chance to run a handler, which might save an early checkpoint over a good one."""
        members = self.freeze()
        cleaners = list(filter(_is_cleaner, members))
        others = [each for each in members if each not in cleaners]
        _send(others, psutil.Process.kill)
        self.thaw()
        _wait(others, (), _DYING_SECONDS)
        _wait(cleaners, (), _CLEANING_SECONDS)
        _send(cleaners, psutil.Process.kill)

    def _members(self) -> list[psutil.Process]:
        found: list[psutil.Process] = []
        marked = (each for each in psutil.process_iter() if native.identity.has_in_variables(each.pid, self._marker))
        for process in (self._root, *marked):
            with contextlib.suppress(psutil.Error):
                found += [] if process in found else [process, *process.children(recursive=True)]
        return list(dict.fromkeys(found))


def out_of_reach(processes: Iterable[psutil.Process]) -> str | None:
    """The name of one whose work can be neither seen nor stopped from here."""
    for process in processes:
        with contextlib.suppress(psutil.Error):
            if (name := native.identity.name_of(process)) in REMOTE_CLIENTS or not native.identity.is_own(process):
                return name or "a protected process"
    return None


def with_descendants(pid: int) -> list[psutil.Process]:
    """Empty once it has ended."""
    with contextlib.suppress(psutil.Error):
        root = psutil.Process(pid)
        return [root, *root.children(recursive=True)]
    return []


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _is_cleaner(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error, OSError):
        return any(map(" ".join(process.cmdline()).count, _CLEANERS))
    return False


def _send(processes: Iterable[psutil.Process], action: Callable[[psutil.Process], None]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            action(process)


def _wait(processes: Iterable[psutil.Process], states: tuple[str, ...], seconds: float) -> None:
    """Until each is in one of these states, or has ended with all its threads."""
    deadline = time.monotonic() + seconds
    for process in processes:
        with contextlib.suppress(psutil.Error):
            while (
                (is_alive(process) or (process.is_running() and process.num_threads() > 1))
                and process.status() not in states
                and time.monotonic() < deadline
            ):
                time.sleep(0.002)

"""Caps on memory, processor time and file size: to stop a reader that runs away, or to stand in for a full disk."""

import contextlib
import resource
import signal
from functools import partial

import psutil

_MORE_BYTES, _PROCESSOR_SECONDS = 300 << 20, 20


class RanAway(BaseException):
    """No handler in the code under test can catch it."""


@contextlib.contextmanager
def capped():
    """Also a decorator. Processor time, so that a busy machine does not trip it."""

    def stop(*_):
        raise RanAway

    limits, handler = resource.getrlimit(resource.RLIMIT_DATA), signal.signal(signal.SIGPROF, stop)
    resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + _MORE_BYTES, limits[1]))
    signal.setitimer(signal.ITIMER_PROF, _PROCESSOR_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_DATA, limits)
        signal.signal(signal.SIGPROF, handler)


def cap_memory():
    """A `preexec_fn` for a command."""
    resource.setrlimit(resource.RLIMIT_DATA, (_MORE_BYTES, _MORE_BYTES))


def files_up_to(size):
    """Options for the `doctor` fixture."""
    # Python would save bytecode cut off at the limit, and every later import of that module would fail.
    return {
        "preexec_fn": partial(resource.setrlimit, resource.RLIMIT_FSIZE, (size, size)),
        "env": {"PYTHONDONTWRITEBYTECODE": "1"},
    }

"""Each figure is a ratio to a baseline that is measured in the same run."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

DOCTOR = [str(Path(sys.executable).with_name("wslgpu-doctor"))]


class Unavailable(Exception):
    """This machine lacks what the benchmark needs."""


class Figure(NamedTuple):
    """The target is met when `value / baseline` is at most `limit`."""

    name: str
    value: float
    baseline: float
    limit: float
    unit: str = "s"
    baseline_name: str = ""


class Run(NamedTuple):
    seconds: float
    # The peak of the largest process among it and its children.
    megabytes: float


def measure(command, *, stdout=subprocess.DEVNULL, **options):
    started = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=stdout, stderr=subprocess.DEVNULL, **options)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Run(seconds, usage.ru_maxrss * 1024 / 1e6)


def medians(*commands, repeats=5, **options):
    """The commands take turns, so that a slow spell of the machine hits all alike."""
    rounds = [[measure(command, **options) for command in commands] for _ in range(repeats)]
    return [Run(*map(statistics.median, zip(*runs, strict=True))) for runs in zip(*rounds, strict=True)]


def drop_from_page_cache(paths):
    for path in paths:
        with path.open() as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

"""Hands a library's modules to the driver one by one, which compiles and caches them as it does for a program."""

from __future__ import annotations

import json
import sys
import time
from ctypes import byref, c_size_t, c_void_p

from .cuda_api import Cuda
from .reporting import ProbeError, Reporter

_INPUT_FATBINARY = 2


def probe(reporter: Reporter, stages: dict[str, str] | None = None) -> None:
    """Answers each [path, offset, size, relocatable] line of standard input with the driver's status and the time.

    With `stages`, a stage's name for each file of such lines, it times those instead.
    """
    reporter.plan(dict.fromkeys(stages or (), "compile"))
    if stages:
        # A context takes half a second, and only those stages need it.
        reporter.stop_if_unwanted(next(iter(stages)))
    with reporter.stage("context", detail=True):
        cuda = Cuda()
        cuda("cuInit", 0)
        cuda.create_context()
    if stages is None:
        reporter.answer("ready", True)
        for line in sys.stdin:
            reporter.answer("loaded", _load(cuda, *json.loads(line)))
    for name, listing in (stages or {}).items():
        with reporter.stage(name, essential=False), open(listing) as lines:
            statuses = [_load(cuda, *json.loads(line))[0] for line in lines]
            if all(statuses):
                raise ProbeError(f"no module would load: error {statuses[0]}", statuses[0])
            if any(statuses):
                reporter.note(f"{sum(map(bool, statuses))} of {len(statuses)} modules would not load")


def _load(cuda: Cuda, path: str, offset: int, size: int, relocatable: bool) -> tuple[int, float]:
    with open(path, "rb") as file:
        file.seek(offset)
        image = file.read(size)
    driver, handle = cuda.library, c_void_p()
    started = time.perf_counter()
    if relocatable:
        # It cannot be loaded alone. Adding it to a link stores the entry that a program's link later asks for.
        cuda("cuLinkCreate_v2", 0, None, None, byref(handle))
        status = driver.cuLinkAddData_v2(handle, _INPUT_FATBINARY, image, c_size_t(size), None, 0, None, None)
    else:
        status = driver.cuModuleLoadData(byref(handle), image)
    seconds = time.perf_counter() - started
    if relocatable:
        driver.cuLinkDestroy(handle)
    elif not status:
        driver.cuModuleUnload(handle)
    return status, seconds

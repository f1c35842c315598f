"""Where a run's start ends. That is decided once the run is read, since a port may open long before it is ready."""

from typing import NamedTuple

from wslgpu_doctor.causes.weight_loading import WEIGHT_LOADING
from wslgpu_doctor.logs.cause_patterns import concluded
from wslgpu_doctor.logs.runs import Run
from wslgpu_doctor.logs.steps import Steps, steps_of
from wslgpu_doctor.model import Ending

# TensorFlow prints these as it runs its first step.
_COMPUTING = ("computing", "xla-compiled")


class Start(NamedTuple):
    ended: Ending
    # The place of its last line among those of the run, and the time of its end.
    position: int
    end: float | None
    steps: Steps | None = None


def start_of(run: Run) -> Start:
    start = _of_server(run) or _of_steps(run) or _cut_short(run)
    computing = next((each.time for each in run.landmarks if each.mark in _COMPUTING and each.time is not None), None)
    # A file holds the buffered lines of standard output after TensorFlow's own, however late those came.
    is_timed = run.events.server or (start.steps and start.steps.first.time)
    if computing is not None and computing < (start.end or 0) and not is_timed:
        return start._replace(ended="ready", end=computing)
    return start


def _of_server(run: Run) -> Start | None:
    ready, at_work = run.events.ready, run.events.at_work
    if ready is None or (not run.events.server and ready.kind != "serves"):
        return None
    if not run.events.server:
        # A server may say several times that it is ready. The last time before the first request counts.
        said = {event.position for event in run.events.of("serves") if "request" not in event.fields}
        for line in run.transcript.lines():
            if line.follows(ready) and not line.follows(at_work) and not run.transcript.is_repeat(line):
                loaded = (concluded(line.quote.text) or [None])[0] is WEIGHT_LOADING
                ready = line if loaded or line.position in said else ready
    if "request" in ready.fields:
        return Start("ready", ready.position, ready.gap_before)
    return Start("ready", ready.position, ready.near)


def _of_steps(run: Run) -> Start | None:
    steps, began = steps_of(run), run.events.end_of_set_up
    if steps is None or (run.events.server and not run.events.ready):
        return Start("ready", began.position, began.near) if began else None
    first = steps.first
    announced = began if began and first.follows(began) else None
    # A request may follow idling, and a bar states its own time.
    if "request" in first.fields or "done" in first.fields:
        end = announced.near if announced else first.gap_before
    elif first.time is not None and steps.work_seconds is not None:
        end = max(first.time - steps.work_seconds, (announced.near if announced else first.gap_before) or 0)
    else:
        # Nothing tells the first steps' own time from a wait.
        end = (announced or first).near
    return Start("ready" if steps.counted else "running", first.position, end, steps)


def _cut_short(run: Run) -> Start:
    if failure := run.failure:
        return Start("failed", failure.position, run.last_time if failure.time is None else failure.time)
    # Where a program prints no progress, TensorFlow's line about the device ends the start.
    return Start("ready" if run.gpu_came_up else "running", run.lines, run.last_time)

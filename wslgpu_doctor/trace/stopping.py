"""Stops a program before its end, if that leaves the user's files whole. Otherwise it ends as a plain run would."""

import time

from wslgpu_doctor.system.user_files import OpenFile
from wslgpu_doctor.trace.targets import Launched
from wslgpu_doctor.trace.watch import Watch

# A file that is unchanged for this long belongs to the thread that the hook holds, which must go on to close it.
_STILL_SECONDS = 5
_LINE_SECONDS = 0.25


def stop(job: Launched, watch: Watch) -> str | None:
    """Returns why it was left running instead."""

    def objection() -> str | None:
        watch.take_events(time.monotonic())
        for path, modified in watch.phases.values("overwrites"):
            job.files.add(path, modified)
        # A server has no better version of a file to come.
        is_server = watch.ready is not None and watch.ready.is_server
        path = None if is_server else job.files.replaced()
        return path and f"it has already replaced or removed {path}, and may have a later one to write"

    def on_wait(file: OpenFile) -> None:
        if not file.expendable and time.time() - file.modified / 1e9 > _STILL_SECONDS:
            job.let_go()

    if watch.ready and watch.ready.by == "output":
        # Unbuffered, Python writes a line's end apart from its text. The program is frozen as that end comes.
        job.wait(max(watch.ready.at + _LINE_SECONDS - time.monotonic(), 0))
    job.relay.listener.react(None)
    reason = job.stop(objection, on_wait)
    job.let_go()
    return reason

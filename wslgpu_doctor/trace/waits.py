"""What a process waits for, by its Python stack, where the system does not tell."""

import linecache
import re

from msgspec.structs import replace

from wslgpu_doctor.causes.frames import place, python_frames
from wslgpu_doctor.model import Activity, ProcessSnapshot, Wait

# By the innermost frames. The first that fits wins.
_WAITS: tuple[tuple[Wait, str], ...] = (
    ("child", r"/(subprocess|multiprocessing/popen\w+)\.py:(_?wait|_?communicate)$"),
    ("listen", r"/socket\.py:accept$|:serve_forever$"),
    ("pipe", r"/multiprocessing/(connection|queues|reduction)\.py:|/(selectors|asyncio/windows_events)\.py:"),
    ("lock", r"/(threading|queue)\.py:(wait|join|get|_wait_for_tstate_lock)$"),
    ("input", r"/(pdb|cmd|getpass)\.py:"),
)
_DEPTH = 4
# Built-in functions have no frame, so the line that calls them tells.
_CALLS: tuple[tuple[Wait, str], ...] = (("input", r"\binput\(|\bstdin\.read"), ("sleep", r"\bsleep\("))


def with_wait_by_stack(snapshot: ProcessSnapshot) -> Activity:
    activity, frames = snapshot.activity, python_frames(snapshot.frames)
    if activity.busy_thread:
        return activity
    line = linecache.getline(frames[0].filename, frames[0].line) if frames else ""
    places = "\n".join(map(place, frames[:_DEPTH]))
    found = (
        wait
        for text, table in ((line, _CALLS), (places, _WAITS))
        for wait, sign in table
        if re.search(sign, text, re.M)
    )
    return replace(activity, wait=next(found, "child" if activity.children and not frames else None))

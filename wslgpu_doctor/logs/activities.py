"""What fills the time between a start's lines: the work that a line announced, idling, or nothing that is known."""

import math
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from wslgpu_doctor.logs.account import Account
from wslgpu_doctor.logs.cause_patterns import announced, concluded, is_turning_point, stall_of_topic
from wslgpu_doctor.logs.events import LogEvent
from wslgpu_doctor.logs.runs import SHORTEST_GAP, Run
from wslgpu_doctor.logs.start import Start
from wslgpu_doctor.logs.stated import stall_of_pattern
from wslgpu_doctor.model import Quote, Stall

UNKNOWN = Stall(
    cause="unknown", seconds=None, stage="unexplained", reason="The log does not say what the program was doing."
)
IDLE = Stall(cause="idle", seconds=None)
# After this many new kinds of line, an activity that never says it is done is taken to be over.
_OTHER_LINES = 4
# Lines with no stamp are often a dump of settings, so it takes more of them.
_OTHER_UNSTAMPED_LINES = 3 * _OTHER_LINES
_LONG_SILENCE_SECONDS = 30


class Interval(NamedTuple):
    """From one stamped line that says something new to the next."""

    start: float
    end: float
    sides: tuple[Quote, ...]
    # A stall without its times.
    activity: Stall

    @property
    def seconds(self) -> float:
        return self.end - self.start


def claim_activities(run: Run, start: Start, first_step: Stall, account: Account, *, in_notebook: bool) -> None:
    """Claims all the unclaimed time up to the end of the start."""
    found = _intervals(run, start)
    if found and found[-1].activity is UNKNOWN and start.steps and start.steps.counted:
        found[-1] = found[-1]._replace(activity=first_step)
    end, unknown = start.end or 0, []
    for activity, group in groupby(found, key=lambda interval: interval.activity):
        # Only announced work that a later line closes can outlast the start's end, as after "Starting training".
        limit = math.inf if activity not in (UNKNOWN, IDLE) and found[-1].activity != activity else end
        own = [each._replace(end=min(each.end, limit)) for each in group if each.start < limit]
        if activity is IDLE or (activity is UNKNOWN and (in_notebook or run.has("cell"))):
            for idle in (each for each in own if each.seconds >= SHORTEST_GAP):
                account.timeline.claim(idle.start, idle.end, None)
        elif activity.cause == UNKNOWN.cause:
            unknown += own
        elif own:
            account.claim(_as_stall(activity, own[0].start, own[-1].end, (own[0].sides[-2], own[-1].sides[-1])))
    # Where a log does not show the start's end, lines that keep coming may be the program's work.
    for silence in (each for each in unknown if start.ended != "ready" or each.seconds >= _LONG_SILENCE_SECONDS):
        account.claim(_as_stall(silence.activity, silence.start, silence.end, silence.sides))
    for since, until in list(account.timeline.gaps(run.began or 0, end)):
        inside = (each for each in found if each.start < until and since < each.end)
        longest = max(inside, key=lambda each: each.seconds, default=None)
        stall = _as_stall(UNKNOWN, since, until, longest.sides if longest else ())
        account.claim(replace(stall, confidence="possible"))


def _as_stall(activity: Stall, start: float, end: float, quotes: tuple[Quote, ...]) -> Stall:
    basis = "measured" if activity.basis == "unknown" else activity.basis
    return replace(activity, start=start, seconds=end - start, basis=basis, quotes=quotes)


def _intervals(run: Run, start: Start) -> list[Interval]:
    told = {event.position: event for event in run.events.of("duration", "bar", "serves", "until", "cause")}
    found: list[Interval] = []
    # The activity under way, the line that announced it, its first interval, and the lines since it was last named.
    activity, announcement, first, others = UNKNOWN, "", 0, 0
    # How many unstamped lines have followed an unstamped announcement, which may lie anywhere between two stamps.
    unstamped: int | None = None
    # The first interval since a line said something new.
    latest = 0
    # The latest line with a stamp, and the latest of all.
    before: tuple[LogEvent, ...] = ()
    for line in (line for line in run.transcript.lines() if line.position <= start.position):
        event = told.get(line.position)
        begins = _begun_by(line, event, announcement)
        repeats = run.transcript.is_repeat(line) and line.position != start.position
        if repeats and not begins and (line.time or 0) - (line.gap_before or 0) < _LONG_SILENCE_SECONDS:
            continue
        if line.time is not None and before and before[0].time is not None:
            sides = tuple(each.quote for each in (*before, line))
            lapsed = (others > _OTHER_LINES or (unstamped or 0) > _OTHER_UNSTAMPED_LINES) and activity is not IDLE
            found.append(Interval(before[0].time, line.time, sides, UNKNOWN if lapsed else activity))
            ended = _ended_by(line, event)
            if ended and ended.cause == activity.cause:
                found[first:] = [each._replace(activity=activity) for each in found[first:]]
            elif found[-1].activity in (UNKNOWN, IDLE) and (ended or begins is IDLE):
                found[latest:] = [each._replace(activity=ended or UNKNOWN) for each in found[latest:]]
            latest = latest if repeats and not begins else len(found)
        if begins and (begins.cause != activity.cause or begins is UNKNOWN):
            activity, announcement, first = begins, "" if begins in (UNKNOWN, IDLE) else line.quote.text, len(found)
        others = 0 if begins else others + (line.time is not None and not repeats)
        if begins:
            unstamped = 0 if line.time is None else None
        elif unstamped is not None and line.time is None and not repeats:
            unstamped += 1
        before = (*before[:1], line) if line.time is None else (line,)
    return found


def _begun_by(line: LogEvent, event: LogEvent | None, announcement: str) -> Stall | None:
    """None for a line that leaves the activity as it is."""
    if event is None:
        if topic := announced(line.quote.text):
            reason = "A line announces this work. Its time is counted until other work begins."
            return stall_of_topic(topic, reason, "likely")
        return UNKNOWN if is_turning_point(line.quote.text, announcement) else None
    if event.kind == "serves":
        return IDLE
    # stated.py counts the patterns that open a wait or state a time.
    if event.kind == "cause" and event.seconds is None and not (event.declared.until or event.declared.every):
        return replace(stall_of_pattern(event, None), confidence="possible" if event.declared.borders else "likely")
    return None if event.kind == "bar" and "unfinished" in event.fields else UNKNOWN


def _ended_by(line: LogEvent, event: LogEvent | None) -> Stall | None:
    if event and event.declared.borders:
        return replace(stall_of_pattern(event, None), confidence="possible")
    if topic := (event is None or event.kind == "serves") and concluded(line.quote.text):
        return stall_of_topic(topic, "The next line says that this work is done.", "possible")
    return None

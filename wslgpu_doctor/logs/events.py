"""What a program says of its own progress, and where that puts the end of its start."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wslgpu_doctor.applications import BY_NAME
from wslgpu_doctor.causes.cause import Cause
from wslgpu_doctor.logs.bars import Bar, bar_in
from wslgpu_doctor.logs.cause_patterns import LOG_PATTERNS, announced
from wslgpu_doctor.logs.durations import seconds_of, stated_in
from wslgpu_doctor.logs.patterns import Match
from wslgpu_doctor.logs.readiness import AT_WORK
from wslgpu_doctor.model import Quote
from wslgpu_doctor.model.patterns import LogPattern

EVENT_MEANINGS = ("cause", "until", "names", "opens", "serves", "works", "begins-work")
_MOST_OF_A_KIND = 400
# A bar after such a line counts no steps, whatever it is that is loaded.
_SETTING_UP = ("loading ", "reading ", "checking ")
# Keras draws a download as it does an epoch.
_BYTES_NOT_STEPS = 1_000_000
# Each rank repeats its message all through a wait.
_MOST_REPEATS = 5000


class Gap:
    """From one stamp to the next. None stands for an end of the log."""

    __slots__ = ("end", "start")

    def __init__(self, start: float | None = None) -> None:
        self.start = start
        self.end: float | None = None


class LogEvent(NamedTuple):
    """A line in which a program tells what it is doing, or how long that took."""

    # "cause" and "until" are a cause's, "duration" and "bar" any program's, and the others from readiness.py.
    kind: str
    fields: dict[str, str]
    quote: Quote
    # The line's place among those of its run.
    position: int
    # None when the line has no stamp of its own. It then lies somewhere in `gap`.
    time: float | None
    gap: Gap
    # The time of the stamp before it.
    gap_before: float | None = None

    @property
    def near(self) -> float | None:
        """The time of the line, or else that of the nearest stamp."""
        if self.time is not None:
            return self.time
        return self.gap.end if self.kind == "until" and self.gap.end is not None else self.gap.start

    @property
    def cause(self) -> Cause | None:
        return LOG_PATTERNS[self.fields["cause"]][0] if self.kind == "cause" else None

    @property
    def declared(self) -> LogPattern:
        return LOG_PATTERNS[self.fields["cause"]][1] if self.kind == "cause" else _NO_PATTERN

    @property
    def seconds(self) -> float | None:
        """The time that it states."""
        if "microseconds" in self.fields:
            return int(self.fields["microseconds"]) / 1e6
        if "seconds" in self.fields:
            return float(self.fields["seconds"])
        return seconds_of(self.fields["duration"]) if "duration" in self.fields else None

    def follows(self, other: "LogEvent | None") -> bool:
        return other is not None and other.position < self.position


_NO_PATTERN = LogPattern("")


class LogEvents:
    """Those of one run."""

    def __init__(self) -> None:
        # The application that its patterns name, and the known server whose start it is.
        self.application = self.server = self.version = ""
        # The line that ends the start, and the first that shows work done.
        self.ready: LogEvent | None = None
        self.at_work: LogEvent | None = None
        # Where the latest sign of health stands.
        self.last_alive = -1
        self._announces_work: LogEvent | None = None
        self._ready_rank = AT_WORK + 1
        self._all: list[LogEvent] = []
        self._counts: Counter[str] = Counter()
        self._bars: dict[str, int] = {}
        # A bar without a name takes that of the line before it, and is known again by its length.
        self._last_message = ""
        self._names: dict[str, tuple[str, bool]] = {}
        # By their lengths, the bars that have begun: the name, and whether several ranks draw it.
        self._running: dict[str, tuple[str, bool]] = {}

    def __iter__(self) -> Iterator[LogEvent]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)

    def of(self, *kinds: str) -> list[LogEvent]:
        return [event for event in self._all if event.kind in kinds]

    @property
    def end_of_set_up(self) -> LogEvent | None:
        """What follows is the program's work, or its wait for some."""
        return min(filter(None, (self.ready, self._announces_work)), key=lambda event: event.position, default=None)

    @property
    def is_past_start(self) -> bool:
        return (self.ready if self.server else self.at_work) is not None

    def is_late(self, event: LogEvent) -> bool:
        """Whether it follows the start. An unknown server may listen first, and load its model at the first request."""
        return event.follows(self.ready if self.server else self.at_work)

    def read(self, line: str, matches: Sequence[Match], here: LogEvent) -> Bar | None:
        """`here` has the line's place. The result is its bar, if that counts the program's work."""
        timed = False
        for match in matches:
            if match.meaning == "bar" and int(match.fields["steps"]) >= _BYTES_NOT_STEPS and "seconds" in match.fields:
                self._draw(here._replace(kind="bar", fields={"label": "download", "seconds": match.fields["seconds"]}))
            elif match.meaning in EVENT_MEANINGS or match.meaning == "bar":
                event = here._replace(kind="works" if match.meaning == "bar" else match.meaning, fields=match.fields)
                self._add(event)
                timed = timed or (event.kind in ("cause", "until") and not event.declared.listed)
        bar = bar_in(line)
        if bar is None:
            self._last_message = here.quote.text
        elif self._is_garbled(bar):
            bar = bar._replace(label=self._running[bar.steps][0])
        elif not bar.label:
            bar = bar._replace(label=self._name_of(bar) if not self.at_work else "")
        # A server draws nameless bars as it warms up.
        if bar and bar.is_work and (bar.label or not self.server):
            self._add(here._replace(kind="begins-work" if bar.done == "0" else "works", fields={"done": bar.done}))
            self._running.pop(bar.steps, None)
            return bar
        if bar:
            cut = {"unfinished": "yes"} if bar.steps not in ("", bar.done) else {}
            self._follow(bar)
            self._draw(
                here._replace(
                    kind="bar",
                    fields={"label": bar.label, "duration": bar.elapsed, "rate": bar.rate, "steps": bar.steps} | cut,
                )
            )
        elif not (timed or self.at_work) and (stated := stated_in(line)):
            self._add(here._replace(kind="duration", fields={"label": stated.label, "seconds": str(stated.seconds)}))
        return None

    def _name_of(self, bar: Bar) -> str:
        """Once a bar is full, the next of its length may be for other work on the same items."""
        name, was_full = self._names.get(bar.steps, ("", True))
        if was_full and (announced(self._last_message) or self._last_message.lower().startswith(_SETTING_UP)):
            name = self._last_message
        self._names[bar.steps] = name, bar.done == bar.steps
        return name

    def _is_garbled(self, bar: Bar) -> bool:
        """Ranks write over each other's bars. A new name that turns up in the middle of a bar is no new bar."""
        is_known = f"{bar.label} {bar.steps}" in self._bars or (bar.label and bar.is_work)
        return bar.steps in self._running and bar.done != "0" and not is_known

    def _follow(self, bar: Bar) -> None:
        name, shared = self._running.get(bar.steps, ("", False))
        if bar.done == "0" and bar.label and bar.steps and len(self._running) < _MOST_OF_A_KIND:
            self._running[bar.steps] = bar.label, name == bar.label
        elif bar.done == bar.steps and not shared:
            self._running.pop(bar.steps, None)

    def _draw(self, bar: LogEvent) -> None:
        """Only the furthest drawing of a bar matters."""
        index = self._bars.get(key := f"{bar.fields['label']} {bar.fields.get('steps')}")
        if index is None and len(self._bars) < _MOST_OF_A_KIND:
            self._bars[key] = len(self._all)
            self._all.append(bar)
        elif index is not None and (bar.seconds or 0) >= (self._all[index].seconds or 0):
            self._all[index] = bar

    def _add(self, event: LogEvent) -> None:
        key = event.fields.get("cause") or event.fields.get("until") or event.kind
        self._counts[key] += 1
        if self._counts[key] <= (_MOST_REPEATS if event.declared.every else _MOST_OF_A_KIND):
            self._all.append(event)
        self.application = self.application or event.declared.by or event.fields.get("by", "")
        if event.kind in ("opens", "names") and event.fields["by"] == (self.server or self.application):
            self.version = self.version or event.fields.get("version", "")
        if event.kind == "opens":
            self.server = self.server or event.fields["by"]
        elif event.kind == "begins-work" and not self.server:
            self._announces_work = self._announces_work or event
        elif event.kind == "works" and not (self.server and BY_NAME[self.server].daemon):
            self.at_work = self.at_work or event
            self._is_alive(event, AT_WORK if self.server else 0)
        elif event.kind == "serves" and self.server in ("", event.fields.get("server")):
            self._is_alive(event, int(event.fields["rank"]) if self.server else 0)

    def _is_alive(self, event: LogEvent, rank: int) -> None:
        self.last_alive = event.position
        if rank < self._ready_rank:
            self.ready, self._ready_rank = event, rank

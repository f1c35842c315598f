"""Sorts a log's lines into runs: one start of one process each."""

from collections import Counter
from typing import NamedTuple

from wslgpu_doctor.logs.events import Gap, LogEvent, LogEvents
from wslgpu_doctor.logs.hardware import Hardware
from wslgpu_doctor.logs.messages import Messages
from wslgpu_doctor.logs.stamps import Clock
from wslgpu_doctor.logs.tracebacks import Failure, Tracebacks
from wslgpu_doctor.logs.transcript import Transcript
from wslgpu_doctor.model import Quote

# Shorter silences are part of any healthy start.
SHORTEST_GAP = 10.0

_MOST_OF_A_MARK = 200
_SAME_INSTANT_SECONDS = 0.05
_SAME_START_SECONDS = 5
# The processes of one server open within this time of each other.
_SAME_SERVER_SECONDS = 60
# A program that prints more than this is no longer in the wait that it announced.
_LINES_OF_A_WAIT = 40
_PAST_IMPORT = ("driver-opened", "driver-failed", "found", "adding", "created", "jit-warning", "xla-service", "epoch")
_ONCE_A_PROCESS = ("driver-opened", "driver-failed", "cpu-features")


class Landmark(NamedTuple):
    """A landmark, or the end of a silence, which follows the landmarks of the line that broke it."""

    mark: str
    fields: dict[str, str]
    quote: Quote
    # None when the line has no stamp.
    time: float | None = None
    # The length of the silence.
    silence: float = 0


class Run:
    def __init__(self, stream: str, banner: str | None = None) -> None:
        self.stream = stream
        self.landmarks: list[Landmark] = []
        self.counts: Counter[str] = Counter()
        self.messages = Messages()
        self.hardware = Hardware()
        self.began: float | None = None
        self.gpu_seen_working = self.gpu_in_use = False
        # Something other than a blank followed the last landmark.
        self.went_on = False
        self.events = LogEvents()
        self.transcript = Transcript()
        self.tracebacks = Tracebacks()
        # Its number of lines, its last line (None after skipped lines), and the last stamp's time.
        self.lines = 0
        self.last_line: Quote | None = None
        self.last_time: float | None = None
        # The stream's first message, without numbers, and whether another has followed.
        self.banner = banner
        self.past_banner = False
        self._latest: dict[str, float | None] = {}

    def record(self, landmark: Landmark) -> None:
        self.counts[landmark.mark] += 1
        self._latest[landmark.mark] = landmark.time
        if kept := self.counts[landmark.mark] <= _MOST_OF_A_MARK:
            self.landmarks.append(landmark)
        if landmark.mark != "silence":
            self.went_on = not kept

    @property
    def gpu_came_up(self) -> bool:
        """In a way that ends a start, where the program has nothing else to say."""
        return self.gpu_seen_working or self.has("created", "cudnn-loaded")

    def has_moved_on(self, event: LogEvent) -> bool:
        """Whether a later line shows that the wait which this one tells of is over."""
        later = [each for each in self.events if each.position > event.position]
        if self.events.ready in later:
            return True
        if self.events.server:
            # It has not said that it is ready, so only a line about other work ends the wait.
            return any(each.kind == "cause" and each.cause is not event.cause for each in later)
        return self.lines - event.position > _LINES_OF_A_WAIT or any(each.kind != "bar" for each in later)

    @property
    def failure(self) -> Failure | None:
        """What ended the start: the last error that does not merely follow from another."""
        failures = [each for each in self.tracebacks.standing(self.lines) if not each.late]
        return next((each for each in reversed(failures) if not each.sequel), failures[-1] if failures else None)

    def is_reopened_by(self, opening: dict[str, str], time: float | None) -> bool:
        """Whether a server's opening words come from a new start."""
        if ready := self.events.ready:
            # Ollama says again that it waits for a model, and for how long it did, in the same instant.
            return time is None or ready.time is None or abs(time - ready.time) > _SAME_INSTANT_SECONDS
        if self.failure:
            return True
        same = (each.near for each in self.events if each.kind == "opens" and each.fields == opening)
        first = next(same, None)
        return first is not None and (time or 0) - first > _SAME_SERVER_SECONDS

    def has(self, *marks: str) -> bool:
        return any(self.counts[mark] for mark in marks)

    def is_ended_by(self, mark: str, time: float | None, *, stepped_back: bool) -> bool:
        """Whether this landmark can only come from a new process. Ranks that start together count as one."""
        if mark == "imported":
            return self.has(*_PAST_IMPORT) and (stepped_back or self._is_long_after(time, *_PAST_IMPORT, first=True))
        if mark == "runtime-opened":
            # Within a run, it is opened again only straight after these.
            return self.has("found", "adding") and (stepped_back or self._is_long_after(time, "found", "adding"))
        return mark in _ONCE_A_PROCESS and self.has(mark) and (stepped_back or self._is_long_after(time, mark))

    def _is_long_after(self, time: float | None, *marks: str, first: bool = False) -> bool:
        times = [latest for mark in marks if (latest := self._latest.get(mark)) is not None]
        if time is None or not times:
            return self.has("created", "driver-failed")
        return time - (min(times) if first else max(times)) > _SAME_START_SECONDS


class Stream:
    """The lines of one rank, container or terminal."""

    def __init__(self, name: str) -> None:
        self.clock = Clock()
        self.run = Run(name)
        # The time and the number of the last stamped line. None after lines that were skipped unread.
        self.last_stamp: tuple[float, int] | None = None
        self.gap = Gap()

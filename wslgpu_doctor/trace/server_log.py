"""What a known application prints as it starts: when it is ready, and how long each part took."""

from collections.abc import Iterable
from typing import NamedTuple

from wslgpu_doctor.applications import APPLICATIONS, BY_NAME
from wslgpu_doctor.causes.cause import Cause
from wslgpu_doctor.logs.cause_patterns import LOG_PATTERNS
from wslgpu_doctor.logs.patterns import Pattern, find, present
from wslgpu_doctor.logs.plain_text import ESCAPES
from wslgpu_doctor.logs.readiness import OPENINGS


class Stated(NamedTuple):
    start: float
    end: float
    cause: Cause
    subject: str


_OWN = {key: each for key, (_, each) in LOG_PATTERNS.items() if each.by and not (each.stand_in or each.listed)}
_PATTERNS = (
    *OPENINGS,
    *(Pattern("ready", pattern, by=each.name) for each in APPLICATIONS for pattern in each.ready[:1]),
    *(Pattern("took", each.pattern, key=key) for key, each in _OWN.items() if "<seconds>" in each.pattern),
    *(Pattern("begins", each.pattern, key=key) for key, each in _OWN.items() if each.until and not each.every),
    *(Pattern("ends", each.until, key=key) for key, each in _OWN.items() if each.until and not each.every),
)


class ServerLog:
    def __init__(self) -> None:
        # The first application that has named itself, its version, and when each has said that it is ready.
        self.application = self.version = ""
        self.ready: dict[str, float] = {}
        # The parts whose seconds it has given, and those that lie between two of its lines.
        self._timed: list[Stated] = []
        self._framed: list[Stated] = []
        self._begun: dict[str, float] = {}

    @property
    def stated(self) -> list[Stated]:
        return [*self._timed, *(each for each in self._framed if all(each.cause is not by.cause for by in self._timed))]

    def read(self, texts: Iterable[tuple[float, str]]) -> None:
        """Whole lines, with the time at which they were printed."""
        timed = [(time, ESCAPES.sub("", line)) for time, text in texts for line in text.split("\n")]
        lines = [line for _, line in timed]
        for match in find(present(_PATTERNS, lines), lines) if lines else ():
            time, fields = timed[match.row][0], match.fields
            if match.meaning == "ready":
                self.ready.setdefault(fields["by"], time)
            elif match.meaning == "took":
                self._timed.append(_part(fields["key"], time - float(fields.get("seconds", 0)), time))
            elif match.meaning == "begins":
                self._begun.setdefault(fields["key"], time)
            elif match.meaning == "ends":
                self._framed += [_part(key, self._begun.pop(key), time) for key in {fields["key"]} & self._begun.keys()]
            else:
                self.application = self.application or fields["by"]
                self.version = self.version or fields.get("version", "")

    def says_when_ready(self, application: str) -> bool:
        """A daemon that loads its models on demand has no such line for its own start."""
        known = BY_NAME.get(application)
        return bool(known and known.ready and not known.daemon)


def _part(key: str, start: float, end: float) -> Stated:
    cause, declared = LOG_PATTERNS[key]
    return Stated(start, end, cause, declared.subject)

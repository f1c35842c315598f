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


_PATTERNS = (
    *OPENINGS,
    *(Pattern("ready", pattern, by=each.name) for each in APPLICATIONS for pattern in each.ready[:1]),
    *(
        Pattern("took", declared.pattern, by=declared.by, cause=key)
        for key, (_, declared) in LOG_PATTERNS.items()
        if declared.by and "<seconds>" in declared.pattern and not (declared.stand_in or declared.listed)
    ),
)


class ServerLog:
    def __init__(self) -> None:
        # The first application that has named itself, its version, and when each has said that it is ready.
        self.application = self.version = ""
        self.ready: dict[str, float] = {}
        self.stated: list[Stated] = []

    def read(self, texts: Iterable[tuple[float, str]]) -> None:
        """Whole lines, with the time at which they were printed."""
        timed = [(time, ESCAPES.sub("", line)) for time, text in texts for line in text.split("\n")]
        lines = [line for _, line in timed]
        for match in find(present(_PATTERNS, lines), lines) if lines else ():
            time, fields = timed[match.row][0], match.fields
            if match.meaning == "ready":
                self.ready.setdefault(fields["by"], time)
            elif match.meaning == "took":
                cause, declared = LOG_PATTERNS[fields["cause"]]
                self.stated.append(Stated(time - float(fields["seconds"]), time, cause, declared.subject))
            else:
                self.application = self.application or fields["by"]
                self.version = self.version or fields.get("version", "")

    def says_when_ready(self, application: str) -> bool:
        """A daemon that loads its models on demand has no such line for its own start."""
        known = BY_NAME.get(application)
        return bool(known and known.ready and not known.answers_while_loading)

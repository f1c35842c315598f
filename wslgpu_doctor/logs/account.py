"""The stalls of one run on its timeline."""

from msgspec.structs import replace

from wslgpu_doctor.model import Stall
from wslgpu_doctor.timeline import Timeline

_LEAST = 0.001


class Account:
    def __init__(self) -> None:
        self.stalls: list[Stall] = []
        # None stands for time that is no part of the start.
        self.timeline: Timeline[Stall | None] = Timeline()

    def claim(self, stall: Stall, *, at_least: float = _LEAST) -> None:
        """Records the part of the stall that no earlier claim covers, if that lasts `at_least` seconds."""
        if stall.seconds is None or stall.start is None:
            self.stalls.append(stall)
            return
        start, end = stall.start, stall.start + stall.seconds
        if (left := self.timeline.free_seconds(start, end)) >= at_least:
            self.stalls.append(replace(stall, seconds=left, start=next(self.timeline.gaps(start, end))[0]))
            self.timeline.claim(start, end, stall)

    def explain(self, stall: Stall) -> None:
        """A wait whose place is not known lies in the time that nothing else explains."""
        owed, stalls = stall.seconds or 0, [stall]
        for other in sorted(self.stalls, key=lambda other: -(other.seconds or 0)):
            paid = min(owed, other.seconds or 0) if other.cause in ("unknown", "user-code") else 0
            owed -= paid
            stalls.append(replace(other, seconds=(other.seconds or 0) - paid) if paid else other)
        self.stalls = stalls

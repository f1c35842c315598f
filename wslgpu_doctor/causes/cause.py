"""What a cause of lost time declares: its patterns, its caches, its threshold, its finding and its cure."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from wslgpu_doctor.applications import APPLICATIONS
from wslgpu_doctor.model import Confidence, Evidence, Finding, ProcessSnapshot, Recurrence, Remedy, Stall, WorkCache
from wslgpu_doctor.model.cache_rule import CacheRule
from wslgpu_doctor.model.patterns import LogPattern, ProcessPattern


@dataclass(frozen=True, eq=False, kw_only=True)
class Cause:
    # As saved in reports, so it never changes.
    name: str
    # Completes "It was ...", and "12 s went to ...".
    doing: str
    # Its row on the screen. This and the title may hold {subject}, and the title {time} too.
    row: str
    process_patterns: tuple[ProcessPattern, ...] = ()
    log_patterns: tuple[LogPattern, ...] = ()
    # A pattern, in lower case, for the words in which any program names this work: in a line that times it, on a
    # progress bar, or beside a silence. It may have a group `subject`.
    log_topic: str = ""
    # Words that a program prints while the wait lasts, where its stack shows nothing.
    announced_by: str = ""
    # For a cause that patterns cannot describe. It also gets what those of the others say.
    recognise: "Callable[[ProcessSnapshot, Attribution], Attribution | None] | None" = None
    # Reads the subject from a snapshot. With `inspects`, that has the frames' locals and the files in use.
    subject: Callable[[ProcessSnapshot], str | None] | None = None
    inspects: bool = False
    # The subject in words for the user, and whether it is the path of a lock.
    shown: Callable[[str], str] = str
    is_lock: bool = False
    caches: tuple[CacheRule, ...] = ()
    # When the cost comes again, where no cache decides that.
    recurs: Recurrence | None = None
    # The cache that the hook has seen these stalls use, where no rule can describe it.
    observed_cache: Callable[[Evidence, list[Stall]], WorkCache | None] = lambda *_: None

    # Without a code, or where it does not apply, its time is reported as `time-elsewhere`.
    code: str = ""
    applies: Callable[[Evidence], bool] = lambda _: True
    title: str = ""
    title_without_subject: str = ""
    row_without_subject: str = ""
    # Real work is a warning from 20 s on, and a wait that need not happen from 5 s. Below that, it is `info`.
    warning_seconds: float = 20
    # Every healthy start does it for a while, so it is no warning merely because `attach` finds it going on.
    routine: bool = False
    warning_seconds_if_repeated: float | None = None
    # Healthy servers print such times at each start, and a log shows no cache that would spare them.
    warning_seconds_in_log: float | None = None
    details: Callable[[Evidence, list[Stall]], Iterable[str]] = lambda *_: ()
    # Cures other than keeping its caches.
    cures: Callable[[Evidence, list[Stall]], Iterable[Remedy]] = lambda *_: ()
    # In place of the usual finding. It is asked even where there is no stall.
    findings: Callable[[Evidence, list[Stall]], Iterable[Finding]] | None = None
    # It hands the driver PTX that it has just made, so the driver's compiling is a part of it.
    generates_ptx: bool = False

    def __post_init__(self) -> None:
        """Adds the applications' patterns and caches for this cause. Their patterns are tried first."""
        for application in reversed(APPLICATIONS):
            if own := application.causes.get(self.name):
                printed = tuple(pattern._replace(by=application.name) for pattern in own.log_patterns)
                object.__setattr__(self, "log_patterns", printed + self.log_patterns)
                object.__setattr__(self, "process_patterns", own.process_patterns + self.process_patterns)
                object.__setattr__(self, "caches", self.caches + own.caches)

    def threshold(self, evidence: Evidence, recurs: Recurrence | None) -> float:
        if evidence.from_log and self.warning_seconds_in_log:
            return self.warning_seconds_in_log
        return (recurs == "every-start" and self.warning_seconds_if_repeated) or self.warning_seconds

    def titled(self, time: str, subject: str) -> str:
        return (self.title if subject else self.title_without_subject or self.title).format(time=time, subject=subject)


class Attribution(NamedTuple):
    """What one snapshot of a process is put down to."""

    cause: Cause
    confidence: Confidence
    doing: str
    reason: str
    # The stack alone told it.
    by_stack: bool = False
    # The path of the file whose PTX is being compiled.
    library: str | None = None
    location: str | None = None
    subject: str = ""
    cacheable: bool = True
    # For an import: the package that the user's line imports, and that has pulled in the subject.
    imported: str | None = None

"""What the causes declare about logs, in the form that the reader takes."""

import re

from wslgpu_doctor.causes import CAUSES
from wslgpu_doctor.causes.cause import Cause
from wslgpu_doctor.logs.patterns import Pattern as W
from wslgpu_doctor.model import Confidence, Stall

# Keyed by a string, since a match's fields hold only strings.
LOG_PATTERNS = {
    f"{cause.name} {index}": (cause, declared) for cause in CAUSES for index, declared in enumerate(cause.log_patterns)
}
CAUSE_PATTERNS = tuple(W("cause", declared.pattern, cause=key) for key, (_, declared) in LOG_PATTERNS.items())
CAUSE_ENDINGS = tuple(
    W("until", until, until=until)
    for until in dict.fromkeys(declared.until for _, declared in LOG_PATTERNS.values())
    if until
)

# A longer line is a dump of settings, which names everything.
_LONGEST_MESSAGE = 300
_SAYS_DONE = re.compile(r"\b(?:done|finished|completed?|took|success\w*|ends?)\b", re.I)
_FINISHED = re.compile(
    rf"{_SAYS_DONE.pattern}|\b(?:loaded|downloaded|installed|built|compiled|initiali[sz]ed|created)\b", re.I
)
_FAILED = re.compile(r"\b(?:skip\w*|disabl\w+|fail\w*|error|warning|unload\w*)\b|=\S+ \S+=", re.I)
# These deny the work only where they come before its name: "Loading the model, which may take a while" does not.
_NOT_NOW = re.compile(r"\b(?:not|no|will|can|may|if|when|before|after|without)\b|\balready \w+$", re.I)
# Or as an order, as in "Prepare the data". With a colon, that is a setting.
_ANNOUNCES = r"ing\b|\bstart|\bbegin|\binstall\b|^\W*(?:load|prepare|build|download|compile|create) [^:=]*$"
_BEGINS = re.compile(
    r"\W*(?:\w+\W+)?(?:(?!using|setting|warning|missing|\w*thing|during)\w{2,}ing|start|begin)\b", re.I
)


def topic_of(text: str, *, happening: bool = False) -> tuple[Cause, str] | None:
    """The cause that these words name, and its subject."""
    for cause in CAUSES if len(text) <= _LONGEST_MESSAGE else ():
        if cause.log_topic and (match := re.search(cause.log_topic, text, re.IGNORECASE)):
            denied = happening and (_FAILED.search(text) or _NOT_NOW.search(text, 0, match.end()))
            return None if denied else (cause, match.groupdict().get("subject") or "")
    return None


def announced(text: str) -> tuple[Cause, str] | None:
    """The work that a line says is beginning, as "Loading the model" does."""
    begins = re.search(_ANNOUNCES, text, re.IGNORECASE) and not _FINISHED.search(text)
    return topic_of(text, happening=True) if begins else None


def concluded(text: str) -> tuple[Cause, str] | None:
    """The work that a line says is over, as "Model loaded" does."""
    # "Saving the loaded model" is other work.
    is_over = _SAYS_DONE.search(text) or (_FINISHED.search(text) and not _BEGINS.match(text))
    return topic_of(text, happening=True) if is_over else None


def is_turning_point(text: str, announcement: str) -> bool:
    """Whether a line says that any work is over, or begins work on something that the announcement did not name."""
    nouns = (set(re.findall(r"[a-z]{5,}(?<!ing)\b", each.lower())) for each in (text, announcement))
    return bool(_FINISHED.search(text) or (_BEGINS.match(text) and not set.intersection(*nouns)))


def stall_of_topic(topic: tuple[Cause, str], reason: str, confidence: Confidence) -> Stall:
    """Without its times."""
    cause, subject = topic
    stage = row_of(cause, subject)
    return Stall(cause=cause.name, seconds=None, confidence=confidence, stage=stage, subject=subject, reason=reason)


def row_of(cause: Cause, subject: str = "") -> str:
    """One row holds all of a cause's packages, files or hosts."""
    if "{subject}" not in cause.row:
        return cause.row
    return cause.row.format(subject=subject) if subject and not cause.row.endswith("}") else cause.doing

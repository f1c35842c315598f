"""What the rules conclude, together with the evidence that it rests on."""

from datetime import datetime, timezone
from typing import Any, Literal

from msgspec import Struct

from wslgpu_doctor import __version__
from wslgpu_doctor.model.evidence import Evidence
from wslgpu_doctor.model.timeline import Basis, Confidence, Quote, Seconds

SCHEMA = 1

Severity = Literal["error", "warning", "info"]
# When a cost comes again. "partly": a cache holds a part of the work, and the rest repeats.
Recurrence = Literal["once", "twice", "partly", "after-clean-up", "new-container", "every-start"]


class Action(Struct, frozen=True, kw_only=True):
    """A cure as data. `fix` applies it, and a remedy's commands are made from it."""

    # "safe": results cannot change. "opt-in": a trade-off. "advice": only the user can decide, or act.
    grade: Literal["safe", "opt-in", "advice"] = "advice"
    # What it does, in a sentence.
    summary: str = ""
    # None removes a variable, and a leading ~/ stands for the home folder.
    variables: dict[str, str | None] = {}
    # Folders whose source is to be compiled to bytecode.
    bytecode: tuple[str, ...] = ()
    # A lock that has no holder, to delete.
    stale_lock: str | None = None
    # Fill the driver's cache.
    warm: bool = False
    # What it should save at each start.
    seconds: Seconds | None = None


class Remedy(Struct, frozen=True, kw_only=True):
    """Prose and runnable commands are kept apart, so that commands can be copied whole."""

    # A word or two: Cure, Meanwhile, Or, Next.
    label: str = "Cure"
    text: str = ""
    # Shell lines. Anything that came from the user is quoted with shlex.
    commands: tuple[str, ...] = ()
    # Where to run them, when that could be mistaken.
    side: Literal["linux", "powershell", "docker-host"] | None = None
    # Shown on the terminal only with -v, to keep the verdict on one screen.
    extra: bool = False
    action: Action | None = None


class Finding(Struct, frozen=True, kw_only=True):
    code: str
    severity: Severity
    # One sentence: the fact.
    title: str
    # What the time went to: packages, a host, files, an extension, a lock, a compiler or an address.
    subject: str = ""
    recurs: Recurrence | None = None
    # All the time put down to this cause.
    seconds: Seconds | None = None
    basis: Basis = "unknown"
    confidence: Confidence = "certain"
    # Further sentences: the consequence, and how we know.
    details: tuple[str, ...] = ()
    remedies: tuple[Remedy, ...] = ()
    quotes: tuple[Quote, ...] = ()
    # It looks like a problem, and is harmless.
    cleared: bool = False


class Share(Struct, frozen=True, kw_only=True):
    """A part of a traced start, named for what happened in it."""

    name: str
    seconds: Seconds
    # None for a phase that no cause took, and for the rest.
    cause: str | None = None
    note: str = ""
    # It has a warning or an error.
    notable: bool = False


def made_now() -> dict[str, Any]:
    """The fields that open every saved document."""
    created = datetime.now(timezone.utc).isoformat(timespec="seconds")
    return {"schema": SCHEMA, "tool_version": __version__, "created": created}


class Report(Evidence, frozen=True, kw_only=True):
    schema: int
    tool_version: str
    created: str
    # The answer in one sentence.
    headline: str
    # The start was seen to its end, and nothing in it is worth acting on.
    fine: bool = False
    # Most important first.
    findings: tuple[Finding, ...]
    # Longest first. They add up to the start.
    breakdown: tuple[Share, ...] = ()

    @property
    def problems(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity != "info"]

"""From a snapshot of a process to its cause, by the patterns that the causes declare."""

import re
from collections.abc import Sequence
from itertools import pairwise

from wslgpu_doctor.causes import CAUSES
from wslgpu_doctor.causes.cause import Attribution
from wslgpu_doctor.causes.frames import called_package, innermost, place, python_frames, user_location
from wslgpu_doctor.model import Frame, ProcessSnapshot
from wslgpu_doctor.model.patterns import PACKAGES_FOLDER, ProcessPattern

_PATTERNS = [(cause, pattern) for cause in CAUSES for pattern in cause.process_patterns]
_ENCLOSING = re.compile("|".join(pattern.frame for _, pattern in _PATTERNS if pattern.encloses))
# A file keeps only its folders within a package.
_FOLDERS = re.compile(rf".*{PACKAGES_FOLDER}/|^(.:)?/.*/")


def attribute(snapshot: ProcessSnapshot) -> Attribution:
    by_patterns = attribute_by_patterns(snapshot)
    recognised = (cause.recognise(snapshot, by_patterns) for cause in CAUSES if cause.recognise)
    found = next(filter(None, recognised), by_patterns)
    subject = found.subject or (found.cause.subject and found.cause.subject(snapshot)) or ""
    return found._replace(location=found.location or user_location(snapshot.frames), subject=subject)


def attribute_by_patterns(snapshot: ProcessSnapshot) -> Attribution:
    found = _first_match(snapshot, snapshot.frames)
    if found.cause.code or snapshot.activity.wait != "lock":
        return found
    # The main thread may be waiting for others, as when a pool downloads or loads files.
    elsewhere = (_first_match(snapshot, stack.frames) for stack in snapshot.stacks)
    return next((other for other in elsewhere if other.by_stack and other.cause.code), found)


def _first_match(snapshot: ProcessSnapshot, frames: Sequence[Frame]) -> Attribution:
    view = _View(snapshot, frames)
    cause, pattern = next((cause, pattern) for cause, pattern in _PATTERNS if view.shows(pattern))
    inner = innermost(frames)
    where = f"{inner.name} ({_FOLDERS.sub('', inner.filename)}:{inner.line})" if inner else "native code"
    matched = {"child": view.child(pattern), "package": view.package, "where": where}
    doing = (pattern.doing or cause.doing).format(**matched)
    reason = pattern.reason.format(**matched) or f"It was {doing}{f', in {where}' if inner else ''}."
    confidence = pattern.confidence if frames or pattern.confidence != "certain" else "likely"
    by_stack = bool(pattern.frame or pattern.native)
    return Attribution(cause, confidence, doing, reason, by_stack, subject=pattern.subject, cacheable=pattern.cacheable)


class _View:
    def __init__(self, snapshot: ProcessSnapshot, frames: Sequence[Frame]) -> None:
        self._snapshot = snapshot
        self.package = called_package(frames)
        places = list(map(place, python_frames(frames)))
        # A module's own frame, or a class body of a package, shows only that it is being imported.
        imported = (inner for inner, outer in pairwise(places) if inner.endswith(":<module>") and "importlib" in outer)
        loading = tuple(each.removesuffix("<module>") for each in imported if re.search(PACKAGES_FOLDER, each))
        self._places = "\n".join(
            each for each in places if not (each.endswith(":<module>") or each.startswith(loading))
        )
        self._enclosing = next(filter(_ENCLOSING.search, places), "")
        self._native = "\n".join(f"{frame.name}\n{frame.module}" for frame in frames if frame.module)
        # While the import system itself reads the disk, the model that is also open is not what it waits for.
        self._files = "" if places and "importlib" in places[0] else "\n".join(snapshot.files)

    def child(self, pattern: ProcessPattern) -> str | None:
        return next((name for name in self._snapshot.activity.children if re.fullmatch(pattern.child, name)), None)

    def shows(self, pattern: ProcessPattern) -> bool:
        snapshot, activity = self._snapshot, self._snapshot.activity
        searches = (
            (pattern.frame, self._enclosing if pattern.encloses else self._places),
            (pattern.native, self._native),
            (pattern.thread, activity.busy_thread_name),
            (pattern.file, self._files),
            (pattern.command, "\n".join(snapshot.commands)),
        )
        return (
            pattern.busy in (None, bool(activity.busy_thread))
            and (activity.on_disk if pattern.wait == "disk" else pattern.wait in (None, activity.wait))
            and pattern.receiving in (None, activity.receiving)
            and pattern.switch in ("", *snapshot.switches)
            and (not pattern.packages or self.package in pattern.packages)
            and (not pattern.phases or any(phase in pattern.phases for phase in snapshot.phases))
            and (not pattern.child or self.child(pattern) is not None)
            and all(re.search(pattern, text, re.MULTILINE) for pattern, text in searches if pattern)
        )

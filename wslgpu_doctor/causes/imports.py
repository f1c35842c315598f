"""slow-import: importing modules, and the work that they do as they are imported."""

import re
from collections.abc import Iterator

from wslgpu_doctor.advice.remedies import command_for, on_windows
from wslgpu_doctor.causes.cause import Attribution, Cause
from wslgpu_doctor.causes.frames import called_packages, is_standard_or_generated, package_of, python_frames
from wslgpu_doctor.causes.usual_finding import by_subject
from wslgpu_doctor.model import Evidence, ProcessSnapshot, Remedy, Stall
from wslgpu_doctor.model.patterns import LogPattern, ProcessPattern
from wslgpu_doctor.plumbing.units import listed, rough_duration

_IMPORTING = "^<frozen importlib._bootstrap"
_MOST_PACKAGES = 5


def importing_package(snapshot: ProcessSnapshot) -> str | None:
    """The package of the innermost module that is being imported."""
    frames = python_frames(snapshot.frames)
    imports = [index for index, frame in enumerate(frames) if re.search(_IMPORTING, frame.filename)]
    modules = (frame for frame in frames[: max(imports, default=0)] if frame.name == "<module>")
    # Code of no package is charged to the package that asked for it.
    return next((package_of(frame) for frame in modules if not is_standard_or_generated(frame)), None)


def _with_importer(snapshot: ProcessSnapshot, found: Attribution) -> Attribution | None:
    packages = called_packages(snapshot.frames) if found.cause.subject is importing_package else []
    return found._replace(imported=packages[-1]) if packages else None


def _details(evidence: Evidence, stalls: list[Stall]) -> Iterator[str]:
    groups: dict[str, list[str]] = {}
    for package, seconds in by_subject(stalls)[:_MOST_PACKAGES]:
        longest = max((stall for stall in stalls if stall.subject == package), key=lambda stall: stall.seconds or 0)
        importer, line = longest.imported, f" at {longest.location}" if longest.location else ""
        label = "Imported directly:" if importer == package else f"{importer}{line} pulls in"
        share = f"{package} {rough_duration(seconds)}{line if importer == package else ''}"
        groups.setdefault(label if importer else "The costliest:", []).append(share)
    for label, shares in groups.items():
        yield f"{label} {listed(shares)}."


def _cures(evidence: Evidence, stalls: list[Stall]) -> Iterator[Remedy]:
    if any(place.role == "environment" and place.kind in ("windows-drive", "network") for place in evidence.places):
        yield Remedy(text=f"Create the environment anew on a local {'' if on_windows(evidence) else 'Linux '}disk.")
    elif packages := [package for package, _ in by_subject(stalls) if package.isidentifier()]:
        python = evidence.python.path if evidence.python else "python"
        command = command_for(evidence, python, "-X", "importtime", "-c", f"import {packages[0]}")
        # A log shows no lines of the user's, and names only what they import.
        imports = packages if evidence.from_log else {stall.imported for stall in stalls if stall.location} - {None}
        advice = "Import a package where it is needed, and move work out of module level. " * (len(imports) > 1)
        yield Remedy(text=f"{advice}To time each module:", commands=(command,))


IMPORT = Cause(
    name="import",
    doing="importing modules",
    row="import {subject}",
    process_patterns=(
        ProcessPattern(frame=_IMPORTING, encloses=True, wait="disk", reason="The import was waiting for the disk."),
        ProcessPattern(frame=_IMPORTING, encloses=True, busy=False, reason="The import was waiting, in {where}."),
        ProcessPattern(frame=_IMPORTING, encloses=True, reason="Its stack was in an import."),
        ProcessPattern(phases=("import",)),
    ),
    log_patterns=(
        # Python's -X importtime. A module that another imports is indented, and lies within that one's time.
        LogPattern(r"import time: \d{1,12} \| (?P<microseconds>\d{5,12}) \|\x20(?P<subject>[\w.]{1,99})", listed=True),
    ),
    log_topic=r"\bimport(?:s|ing|ed)\b(?! (?:the )?(?:data|model|file|record|row))|\bimport \w+ (?:took|time)",
    recognise=_with_importer,
    subject=importing_package,
    routine=True,
    recurs="every-start",
    code="slow-import",
    title="Importing took {time}.",
    details=_details,
    cures=_cures,
)

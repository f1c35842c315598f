"""Folders on slow file systems, and a container's own driver libraries."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from wslgpu_doctor.advice.driver import drop_compat
from wslgpu_doctor.advice.remedies import on_windows
from wslgpu_doctor.model import Evidence, Finding, Place, Remedy
from wslgpu_doctor.plumbing.units import duration, rough_duration

# About what importing TensorFlow or PyTorch opens.
_FILES_PER_IMPORT = 2000
# Many clusters keep every home on a network, and a fast one is no fault.
_SLOW_SECONDS_PER_FILE = 0.001


def slow_file_system(evidence: Evidence) -> Iterator[Finding]:
    for place in evidence.places:
        if place.kind not in ("windows-drive", "network"):
            continue
        slow = place.kind == "windows-drive" or (place.seconds_per_file or 0) >= _SLOW_SECONDS_PER_FILE
        where = "a Windows drive" if place.kind == "windows-drive" else "a network mount"
        yield Finding(
            code="slow-file-system",
            severity="warning" if slow else "info",
            title=f"The {place.role}, {place.path}, is on {where} ({place.file_system or 'unknown'}).",
            details=tuple(_cost(place)),
            remedies=(_move(evidence, place),) if slow else (),
        )


def _cost(place: Place) -> Iterator[str]:
    if place.seconds_per_file:
        local = place.local_seconds_per_file
        against = f", against {duration(local)} on the Linux disk" if local else ""
        yield f"Opening a file there takes {duration(place.seconds_per_file)}{against}."
        if place.role == "environment":
            total = rough_duration(place.seconds_per_file * _FILES_PER_IMPORT)
            yield f"An import of {_FILES_PER_IMPORT:,} files pays about {total}."
    if place.role == "cache" and place.kind == "network":
        yield "Jobs that share a cache over a network have hung on its index."


def _move(evidence: Evidence, place: Place) -> Remedy:
    if on_windows(evidence):
        return Remedy(text=f"Keep the {place.role} on a local disk.")
    if place.role == "cache":
        folder = "$HOME/.cache/cuda" if place.kind == "windows-drive" else "/var/tmp/cuda-cache-$(id -u)"
        return Remedy(text="Use a local folder", commands=(f'export CUDA_CACHE_PATH="{folder}"',), side="linux")
    if place.role == "environment":
        return Remedy(text="Create the environment anew on the Linux disk; a moved one does not work.", side="linux")
    # The working folder is often a whole Windows profile, which must not be copied blindly.
    text = "Keep code and data on the Linux disk"
    return Remedy(text=text, commands=("cp -r PROJECT ~/ && cd ~/PROJECT",), side="linux")


def compat_library(evidence: Evidence) -> Iterator[Finding]:
    container = evidence.host.container if evidence.host else None
    if container is None or container.compat_library is None:
        return
    failing = bool(evidence.signals_of("driver-mismatch"))
    folder = str(PurePosixPath(container.compat_library).parent)
    yield Finding(
        code="compat-libcuda",
        severity="error" if failing else "info",
        title=f"The container loads its own forward-compatibility driver library, {container.compat_library}.",
        details=("That works on data-centre GPUs with an older driver, and fails on GeForce cards.",),
        remedies=(drop_compat(folder),) if failing else (),
    )

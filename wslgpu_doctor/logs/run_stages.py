"""The bars of one run's waterfall, drawn from its landmarks and its stalls."""

from collections.abc import Iterator
from typing import NamedTuple

from wslgpu_doctor.logs.first_pass import First
from wslgpu_doctor.logs.runs import Landmark, Run
from wslgpu_doctor.model import Stage, Stall, total_seconds
from wslgpu_doctor.plumbing.units import rough_duration

CREATE_DEVICE = "create device"
# Bars for a few milliseconds would only distract from whatever else the log shows.
_SHORTEST_BAR = 0.2
_NOTES: dict[str, str] = {
    "xla-compile": "compiling the graph",
    "input-pipeline": "waiting for data",
    "user-code": "the program's own work",
}


class Creation(NamedTuple):
    """From the last line before TensorFlow starts CUDA's runtime to the first after it."""

    before: Landmark
    after: Landmark
    start: float
    seconds: float


def stages_of(
    run: Run, began: float, creations: list[Creation], first: First | None, stalls: list[Stall]
) -> list[Stage]:
    """The stalls' starts count from `began`."""
    stages = [*_opening_stages(run, began, creations, stalls), *_later_stages(creations, first, stalls)]
    return stages if stalls or total_seconds(stages) >= _SHORTEST_BAR else []


def _opening_stages(run: Run, began: float, creations: list[Creation], stalls: list[Stall]) -> Iterator[Stage]:
    if not creations:
        # JAX and recent TensorFlow say only when the device is there.
        up = next((each.time for each in run.landmarks if each.mark in ("created", "xla-service")), None)
        opening = up - began if up else 0
        if opening >= _SHORTEST_BAR and not _begun_before(stalls, opening):
            yield Stage(name="import, create device", kind="context", seconds=opening, start=0)
        return
    opening = creations[0].start - began
    inside = total_seconds(_begun_before(stalls, opening))
    if opening > inside:
        yield Stage(name="import, open libraries", kind="import", seconds=opening - inside, start=0)
    if all(stall.stage != CREATE_DEVICE for stall in stalls):
        yield Stage(name=CREATE_DEVICE, kind="context", seconds=sum(each.seconds for each in creations), start=opening)


def _begun_before(stalls: list[Stall], time: float) -> list[Stall]:
    return [stall for stall in stalls if stall.start is not None and stall.start < time]


def _later_stages(creations: list[Creation], first: First | None, stalls: list[Stall]) -> Iterator[Stage]:
    named: dict[str, list[Stall]] = {}
    for stall in stalls:
        named.setdefault(stall.stage, []).append(stall)
    yield from (_stage_of(name, members, first) for name, members in named.items())
    if first and first.name not in named and (creations or stalls):
        note = f"later ones take {rough_duration(first.usual)}" if first.usual else ""
        yield Stage(
            name=first.name, kind="step", seconds=first.seconds, part="detail" if stalls else "steady", note=note
        )


def _stage_of(name: str, stalls: list[Stall], first: First | None) -> Stage:
    stall = stalls[0]
    note = _NOTES.get(stall.cause, "")
    if stall.cause == "ptx-jit":
        note = "compiling " + ("TensorFlow's kernels" if stall.library == "TensorFlow" else stall.library or "GPU code")
    if first and name == first.name:
        note = f"{note} ({first.comparison})" if note else first.comparison
    if stalls[-1].unfinished:
        note = "; ".join(filter(None, [note, "the last has " * (len(stalls) > 1) + "no end in the log"]))
    return Stage(
        name=name,
        kind="context" if name == CREATE_DEVICE else "other",
        seconds=total_seconds(stalls) or None,
        basis=stall.basis,
        start=stall.start,
        note=note,
    )

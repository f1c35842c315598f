"""What the starts of `speedup --repeatable` prove. A gain counts only against a plain second start."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from wslgpu_doctor.causes.lock_wait import LOCK_WAIT
from wslgpu_doctor.causes.ptx_jit import PTX_JIT
from wslgpu_doctor.compare.rows import row
from wslgpu_doctor.model import Cure, Reading, Report, Trial, total_seconds
from wslgpu_doctor.remedy.actions import kinds_of, wait_ended_by
from wslgpu_doctor.storage.work_caches import Storage

# Less than this is not worth a setting, and is within what two starts differ by.
_LEAST_GAIN_SECONDS = 0.5
# A cause's gain must show in the whole start too, or its cost has only moved.
_SHARE_IN_WHOLE = 0.5
_WROTE_TO_CACHE = ("once", "twice", "partly", "after-clean-up", "new-container")


class Starts(NamedTuple):
    """A start that was not needed holds the report of the one before it."""

    cut_short: Sequence[Report]
    first: Report
    plain: Report
    filling: Report
    last: Report


def cut_short_in(report: Report) -> str:
    """The cause of the wait that the program was ended in."""
    return max(report.stalls_of(PTX_JIT.name, LOCK_WAIT.name), key=lambda stall: stall.start or 0).cause


def trial_of(cure: Cure, starts: Starts, environ: Mapping[str, str], *, early: bool) -> Trial:
    """An `early` cure is one for a wait that `speedup` cut short."""
    trial = Trial(cure=cure, outcome="no-gain", lost_at=_lost_at(cure, starts.last, environ))
    after = cost(starts.last, cure.code)
    if early:
        # The cache's settings are a part of the cure for the driver's compiling.
        code = wait_ended_by(cure.action) or PTX_JIT.code
        were = [each for report in starts.cut_short for each in report.findings if each.code == code]
        estimate = total_seconds(each for each in were if each.basis == "estimated")
        after = cost(starts.last, code)
        if estimate and after > estimate / 2:
            return trial
        seconds = estimate - after if estimate and cure.action.warm else None
        basis: Literal["estimated", "unknown"] = "estimated" if seconds else "unknown"
        return replace(trial, outcome="gained", seconds=seconds, basis=basis, recurs=were[0].recurs)
    # The quickest start that lacked the cure counts, so that a busy moment of the machine is not taken for a gain.
    before = min(cost(each, cure.code) for each in (starts.first, starts.plain, starts.filling))
    gain, whole = before - after, whole_start(starts.plain) - whole_start(starts.last)
    # Where it wrote to the cache yet again, only a large gain is believed.
    still_missing = _wrote_to_cache(starts.last, cure.code)
    if _is_real(gain, after) and whole >= gain * _SHARE_IN_WHOLE and not (still_missing and gain < after):
        return replace(trial, outcome="gained", seconds=round(min(gain, whole), 3), recurs="every-start")
    caches = (*starts.first.caches, *starts.plain.caches)
    moved = any(each.state == "temporary" and each.wanted.keys() & cure.action.variables.keys() for each in caches)
    if moved and _is_real(gain := cost(starts.filling, cure.code) - after, after):
        return replace(trial, outcome="later", seconds=round(gain, 3), recurs="after-clean-up")
    return replace(trial, lost_at=None)


def gain_in_whole(cures: Sequence[Cure], without: Sequence[Report], last: Report) -> float:
    """Of cures whose own causes showed none, against the quickest start without them. Zero where chance explains it."""
    # A cause that missed its cache again was quicker only by chance.
    missed = {cure.code for cure in cures if _wrote_to_cache(last, cure.code)}

    def against(before: Report) -> float:
        chance = sum(max(cost(before, code) - cost(last, code), 0) for code in missed)
        return whole_start(before) - whole_start(last) - chance

    gain = min(map(against, without))
    return round(gain, 3) if _is_real(gain, whole_start(last)) else 0


def _wrote_to_cache(report: Report, code: str) -> bool:
    return any(each.code == code and each.recurs in _WROTE_TO_CACHE for each in report.findings)


def _is_real(gain: float, after: float) -> bool:
    return (
        gain >= _LEAST_GAIN_SECONDS
        and row("", Reading(value=gain + after), Reading(value=after), part="cause").verdict == "faster"
    )


def cost(report: Report, code: str) -> float:
    return total_seconds(finding for finding in report.findings if finding.code == code)


def whole_start(report: Report) -> float:
    return (report.program and report.program.start_seconds) or 0


def _lost_at(
    cure: Cure, report: Report, environ: Mapping[str, str]
) -> Literal["reboot", "new-container", "driver-update"] | None:
    assert report.host
    storage, kinds = Storage(report.host, environ, environ), kinds_of(cure.action)
    places = (path for kind in kinds for path in kind.places(cure.action, report, environ))
    if any(storage.place(path)[1] == "ephemeral" for path in places):
        return "new-container" if report.in_container else "reboot"
    return next((kind.lost_at for kind in kinds if kind.lost_at), None)

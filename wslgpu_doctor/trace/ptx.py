"""Infers that the driver is compiling PTX, for which library and for how long, from its cache and from paging."""

import os
import re
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from wslgpu_doctor.causes.driver_call import DRIVER_CALL
from wslgpu_doctor.causes.elsewhere import USER_CODE
from wslgpu_doctor.causes.ptx_jit import PTX_JIT
from wslgpu_doctor.cuda.library_names import usual_use
from wslgpu_doctor.cuda.rates import LONGEST_USUAL_MODULE_SECONDS, SCRAP_PTX_BYTES, pace
from wslgpu_doctor.driver.cache_growth import CacheGrowth
from wslgpu_doctor.driver.compute_cache import keeps_entries
from wslgpu_doctor.model import CacheState
from wslgpu_doctor.system import native
from wslgpu_doctor.trace.context import TraceContext
from wslgpu_doctor.trace.polling import Polling
from wslgpu_doctor.trace.recording import CacheWrite, Recording, Sample, first_after, last_before

if TYPE_CHECKING:
    from wslgpu_doctor.trace.spans import Span

# How soon after the cache's last write a sign of life still counts as the end of the same call.
_SETTLING_SECONDS = 1
# A large cache is read less often, to keep to this share of one core.
_CACHE_POLL_SHARE = 0.03
# The share of the time that native dumps may take during a compile.
_NATIVE_SHARE = 0.003
# The first may fall between two modules.
_DUMPS_TO_SEE_A_COMPILE = 2


class CacheWatch:
    """The driver's cache during one start, and what that start has yet to add to it."""

    def __init__(self, record: Recording, polling: Polling, context: TraceContext) -> None:
        self._record, self._polling, self._context = record, polling, context
        self.growth: CacheGrowth | None = None
        self._due = 0.0

    def poll(self, now: float, *, last: bool = False) -> bool:
        if self.growth is None or not self._polling.has_compiler or (now < self._due and not last):
            return False
        was_growing = self._is_growing(now)
        started = time.thread_time()
        if size := self.growth.new_ptx_bytes():
            self._record.writes.append(CacheWrite(now, size))
        self._due = now + (time.thread_time() - started) / _CACHE_POLL_SHARE
        return self._is_growing(now) and not was_growing

    def _is_growing(self, now: float) -> bool:
        since = max([now - self._record.longest_module_seconds, *self._record.breaks[-1:]])
        recent = (write.ptx_bytes for write in self._record.writes if write.time > since)
        return sum(recent) >= SCRAP_PTX_BYTES / 2

    def state(self) -> CacheState:
        if self._is_growing(time.monotonic()):
            return "growing"
        if keeps_entries(self._context.environ):
            return "still"
        # Code that loads lazily may never be compiled at all, so a mapped library says too little.
        libraries = map(self._context.library, filter(self._context.compiling, list(self._polling.mapped)))
        return "unknown" if any(library and not library.lazy for library in libraries) else "still"

    def libraries_to_compile(self) -> list[str]:
        """Those that this start is bound to compile whole: what it stalled in, and cuBLAS."""
        blamed, mapped = {sample.attribution.library for sample in self._record.samples}, self._polling.mapped
        paths = [path for path in mapped if path in blamed or usual_use(os.path.basename(path), "if-used") == "start"]
        return [path for path in paths if (found := self._context.library(path)) and found.compiles and not found.lazy]

    def modules_to_compile(self) -> list[int]:
        """The PTX bytes of each of their modules."""
        codes = filter(None, map(self._context.code, self.libraries_to_compile()))
        return [module.ptx_bytes for code in codes for module in code.jit_tasks(self._context.capability or "")]


class CallWatch:
    """What the samples of one process show of the driver's compiling, within the call that it stands in."""

    def __init__(self, pid: int, compiling: Callable[[str], bool]) -> None:
        self._pid, self._compiling = pid, compiling
        self.blamed: set[str] = set()
        self.dumps_while_compiling = 0
        self.begin_call()

    def begin_call(self) -> None:
        self._cache_grew = False
        # Those that an earlier call compiled.
        self._done = set(self.blamed)
        self._resident: dict[str, int] = {}
        self._last_touched: dict[str, float] = {}

    def note(self, cache: CacheState) -> None:
        self._cache_grew |= cache == "growing"
        if cache == "still":
            self.dumps_while_compiling = 0

    def wants_native(self, cache: CacheState, since: float, cost: float, *, seen: bool) -> bool | None:
        """None if it is not compiling. The last native dump was `since` ago, and may have `seen` the compiler."""
        # A growing cache already shows the compile, and times it better. It is still during the first module.
        first_module = not self._cache_grew and since < LONGEST_USUAL_MODULE_SECONDS
        if cache == "growing" or (seen and (first_module or cache == "unknown")):
            untried = not seen and self.dumps_while_compiling < _DUMPS_TO_SEE_A_COMPILE
            return untried or since * _NATIVE_SHARE >= cost
        return None

    def suspects(self, files: list[str]) -> list[str]:
        """The driver reads each module as it comes to it, so the library being compiled is the one being paged in."""
        suspects = list(filter(self._compiling, files))
        if len(suspects) > 1:
            before, self._resident = self._resident, native.mappings.resident_kilobytes(self._pid)
            grown = [path for path in suspects if self._resident.get(path, 0) > before.get(path, float("inf"))]
            self._last_touched.update(dict.fromkeys(grown, time.monotonic()))

        def order(path: str) -> tuple[float, bool, int, int]:
            size = os.path.getsize(path) if os.path.exists(path) else 0
            return -self._last_touched.get(path, 0), path in self._done, _usual_turn(path), -size

        return sorted(suspects, key=order)


def _usual_turn(path: str) -> int:
    """A start loads the framework's kernels, then cuBLAS, then cuDNN."""
    name = os.path.basename(path)
    marks = ("tensorflow", "torch", r"cublas(\.|64)", "cublasLt", "cudnn")
    return next((turn for turn, mark in enumerate(marks) if re.search(mark, name)), len(marks))


def timed_by_the_cache(
    span: "Span",
    runs: list[list[Sample]],
    index: int,
    record: Recording,
    moments: tuple[list[float], list[float]],
    unfinished: bool,
) -> tuple[float, float]:
    """The cache is written as each module is done, which times a compile far better than samples can."""
    breaks, signs = moments
    run = runs[index]
    earlier = [sample for each in runs[:index] for sample in each if _contradicts(sample)]
    later = [sample for each in runs[index + 1 :] for sample in each if _contradicts(sample)]
    earliest = max([last_before(breaks, run[0].time), *(sample.time for sample in earlier[-1:])])
    latest = min([first_after(breaks, run[-1].time), *(sample.time for sample in later[:1])])
    writes = [write for write in record.writes if earliest < write.time <= latest]
    if not writes:
        return span.start, span.end
    start, end = span.start, span.end
    if not (earlier and earlier[-1].attribution.cause is PTX_JIT and earlier[-1].time == earliest):
        seen = min(writes[0].time, run[0].time)
        first_module = _first_module_seconds(writes) if len(writes) > 1 else record.longest_module_seconds
        sign = last_before(signs, seen)
        fits = sign >= earliest and writes[0].time - sign <= 3 * first_module + _SETTLING_SECONDS
        start = sign if fits else max(min(writes[0].time - first_module, seen), earliest, sign)
    if not (later and later[0].attribution.cause is PTX_JIT and later[0].time == latest):
        seen = max([writes[-1].time, *(sample.time for sample in run if sample.attribution.confidence == "certain")])
        sign = min(first_after(signs, seen), latest)
        going_on = unfinished and sign == signs[-1] and sign - seen < record.longest_module_seconds
        end = sign if going_on or (sign in signs and sign - seen <= _SETTLING_SECONDS) else seen
    return start, end


def _contradicts(sample: Sample) -> bool:
    """Without a stack, a long first module looks like the program's own computing."""
    return sample.attribution.confidence == "certain" or sample.attribution.cause not in (USER_CODE, DRIVER_CALL)


def _first_module_seconds(writes: list[CacheWrite]) -> float:
    rate = (writes[-1].time - writes[0].time) / sum(write.ptx_bytes for write in writes[1:])
    return writes[0].ptx_bytes * rate


def compile_seconds_left(missing: Sequence[int], found: Sequence["Span"], writes: Sequence[CacheWrite]) -> float | None:
    """`missing` has the PTX bytes of each module that the cache lacked, and the last of `found` is going on."""
    compiles = [each for each in found if each.attribution.cause is PTX_JIT]
    writes = [write for write in writes if write.time > compiles[0].start]
    done = sum(write.ptx_bytes for write in writes)
    # The module in hand is left out of the pace: it may be a scrap, or a tenth of the whole.
    in_hand = compiles[-1].end - max([compiles[-1].start, *(write.time for write in writes[-1:])])
    rate = pace(sum(each.end - each.start for each in compiles) - in_hand, done)
    left = (sum(missing) - done) * rate - min(in_hand, max(missing, default=0) * rate)
    return left if left > 0 else None

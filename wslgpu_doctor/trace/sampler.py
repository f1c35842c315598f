"""Samples one process again and again, and pauses it as seldom as it can."""

import contextlib
import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from wslgpu_doctor.causes.cause import Attribution
from wslgpu_doctor.causes.driver_call import DRIVER_CALL
from wslgpu_doctor.causes.elsewhere import BLOCKED
from wslgpu_doctor.causes.frames import called_frames, in_notebook, python_frames, runs_in, user_location
from wslgpu_doctor.causes.recognition import attribute, attribute_by_patterns
from wslgpu_doctor.cuda.library_names import family
from wslgpu_doctor.model import Activity, CacheState, Frame, ProcessSnapshot, ThreadStack
from wslgpu_doctor.system import native
from wslgpu_doctor.trace.command_lines import commands_around
from wslgpu_doctor.trace.ptx import CallWatch
from wslgpu_doctor.trace.recording import Sample
from wslgpu_doctor.trace.stacks import NoStacks, PySpy
from wslgpu_doctor.trace.waits import with_wait_by_stack

# The share of the time that native dumps may take. About a third of a dump is a pause.
_NATIVE_SHARE = 0.03
_NATIVE_SHARE_IN_DOUBT = 0.3
# Failures in a row before py-spy is given up. One that has worked fails for seconds on end on a deep, moving stack.
_FIRST_TRIES, _LATER_TRIES = 9, 30
_METER_SECONDS = 0.1
# How long a Python stack must stand still before a pause is worth it: beside PTX or a graph, and otherwise.
_STANDING_SECONDS, _STUCK_SECONDS = 0.7, 1.5
# A wait outside every phase is seldom the driver's, so it must last longer still.
_BLOCKED_SECONDS = 4


class _Call(NamedTuple):
    busy_thread: int | None
    frames: list[Frame]
    since: float


class Sampler:
    def __init__(
        self,
        pid: int,
        compiling: Callable[[str], bool],
        fallback_stacks: Callable[[Activity], Sequence[ThreadStack]] = lambda _: (),
    ) -> None:
        """`fallback_stacks` is asked where py-spy fails."""
        self.pid = pid
        self._meter = native.activity.ActivityMeter(pid)
        self._compiling = compiling
        self._fallback_stacks = fallback_stacks
        self._spy = PySpy()
        self._tries_left = _FIRST_TRIES
        self._python_failure: NoStacks | None = None
        self._native_failure: NoStacks | None = None
        self._call: _Call | None = None
        self._outermost: set[str] = set()
        self._native: list[ThreadStack] = []
        self._native_started = self._native_seconds = 0.0
        self._ptx = CallWatch(pid, compiling)

    @property
    def failure(self) -> NoStacks | None:
        """Why py-spy last gave nothing. A sandbox may allow Python stacks and refuse native ones."""
        return self._python_failure or self._native_failure

    def sample(
        self, cache: Callable[[], CacheState], context: Callable[[ProcessSnapshot], ProcessSnapshot]
    ) -> Sample | None:
        """None for a stack that was torn as it was read. `context` adds what the hook has told.

        It blocks for a tenth of a second and the dumps, and raises psutil.Error if the process is gone.
        """
        snapshot = context(ProcessSnapshot(self.pid, self._meter.read(_METER_SECONDS)))
        stacks = self._python_stacks()
        now = time.monotonic()
        if stacks is None and self._tries_left > 0:
            return None
        files = native.mappings.mapped_files(self.pid)
        snapshot = replace(
            snapshot,
            stacks=tuple(self._fallback_stacks(snapshot.activity) if stacks is None else stacks),
            jit_compiler_mapped="ptx-compiler" in map(family, files),
            commands=commands_around(self.pid, snapshot.activity),
        )
        if not native.activity.KNOWS_WAITS:
            snapshot = replace(snapshot, activity=with_wait_by_stack(snapshot))
        frames = python_frames(snapshot.frames)
        previous, self._call = self._call, _Call(snapshot.activity.busy_thread, frames, now)
        if previous and self._is_torn(frames, previous.frames):
            return None
        self._outermost.update(frame.name for frame in frames[-1:])
        moved = bool(previous and stacks) and previous is not None and previous.frames != frames
        if snapshot.jit_compiler_mapped and snapshot.activity.busy_thread:
            state = cache()
            # Python that moves on is not held up by a compiler.
            snapshot = replace(snapshot, cache="still" if moved and state == "unknown" else state)
        if previous and self._is_same_call(previous, self._call, snapshot):
            self._call = self._call._replace(since=previous.since)
        else:
            self._native = []
            self._ptx.begin_call()
        self._ptx.note(snapshot.cache)
        had_native = bool(self._native)
        if stacks and not moved and self._wants_native(snapshot, now - self._call.since, files):
            self._dump_native()
            self._ptx.dumps_while_compiling += snapshot.cache == "growing"
        if self._native:
            snapshot = replace(snapshot, stacks=tuple(self._native), native=True)
        if snapshot.jit_compiler_mapped and snapshot.activity.busy_thread:
            snapshot = replace(snapshot, suspects=tuple(self._ptx.suspects(files)))
        if snapshot.activity.on_disk:
            snapshot = replace(snapshot, files=native.mappings.files_in_use(self.pid))
        attribution = attribute(snapshot)
        if attribution.cause.inspects or any(map(in_notebook, frames)):
            attribution = self._inspected(snapshot, attribution)
        self._ptx.blamed.update(filter(None, [attribution.library]))
        return Sample(
            now,
            attribution,
            self.pid,
            snapshot.activity,
            self._call.since if self._native and not had_native else math.inf,
        )

    def _inspected(self, snapshot: ProcessSnapshot, found: Attribution) -> Attribution:
        """With the subject and the place that the frames' locals and the open files give."""
        snapshot = replace(snapshot, files=native.mappings.files_in_use(self.pid))
        with contextlib.suppress(NoStacks):
            if self._tries_left > 0:
                snapshot = replace(snapshot, stacks=tuple(self._spy.dump(self.pid, native=False, with_locals=True)))
        subject = found.cause.subject(snapshot) if found.cause.subject else None
        return found._replace(
            subject=subject or found.subject, location=user_location(snapshot.frames) or found.location
        )

    def cancel(self) -> None:
        self._spy.cancel()

    def _python_stacks(self) -> list[ThreadStack] | None:
        if self._tries_left <= 0:
            return None
        try:
            stacks = self._spy.dump(self.pid, native=False)
        except NoStacks as failure:
            self._tries_left = 0 if failure.lasting else self._tries_left - 1
            self._python_failure = failure
            return None
        self._tries_left, self._python_failure = _LATER_TRIES, None
        return stacks

    def _is_torn(self, frames: list[Frame], previous: list[Frame]) -> bool:
        """A torn stack lacks its outer frames, or all. So a new outermost frame must be seen twice running."""
        if not frames:
            return bool(previous)
        return frames[-1].name not in self._outermost | {frame.name for frame in previous[-1:]}

    def _is_same_call(self, previous: _Call, call: _Call, snapshot: ProcessSnapshot) -> bool:
        if call.frames != previous.frames:
            return False
        if call.busy_thread == previous.busy_thread:
            return True
        # XLA hands the parts of one compile to a pool of threads, which take turns at being the busy one.
        work = attribute_by_patterns(replace(snapshot, stacks=tuple(self._native)))
        return work.by_stack and work.cause.generates_ptx and snapshot.cache != "growing"

    def _wants_native(self, snapshot: ProcessSnapshot, standing: float, files: list[str]) -> bool:
        """Whether to pause for a native stack, which shows the driver, cuDNN, NVRTC and TensorFlow's XLA.

        `standing` is how long the Python stack has stood still.
        """
        if self._native_failure and self._native_failure.lasting:
            return False
        frames, lasting = snapshot.frames, standing >= _STANDING_SECONDS
        since = time.monotonic() - self._native_started
        seen = any(runs_in(stack.frames, "ptx-compiler") for stack in self._native)
        if (wanted := self._ptx.wants_native(snapshot.cache, since, self._native_seconds, seen=seen)) is not None:
            return wanted
        due = since * (_NATIVE_SHARE_IN_DOUBT if self._in_doubt(snapshot) else _NATIVE_SHARE) >= self._native_seconds
        if (self._native or self._native_failure) and not due:
            return False
        work = attribute_by_patterns(snapshot)
        if not snapshot.activity.busy_thread:
            unplaced = work.cause is BLOCKED and not (self._native or snapshot.activity.children)
            in_driver = unplaced and standing >= _BLOCKED_SECONDS and "driver" in map(family, files)
            return due and standing >= _STUCK_SECONDS and (work.cause is DRIVER_CALL or in_driver)
        if snapshot.jit_compiler_mapped and any(map(self._compiling, files)):
            return lasting and not (work.by_stack and work.cause.generates_ptx)
        in_graph = any(frame.name == "quick_execute" for frame in called_frames(frames))
        on_gpu = "driver" in map(family, files) and due and standing >= _STUCK_SECONDS
        return not work.by_stack and ((in_graph and lasting) or on_gpu)

    def _in_doubt(self, snapshot: ProcessSnapshot) -> bool:
        """One call may set the driver up, compile and compute in turn, with no change in its Python stack."""
        busy = [stack for stack in self._native if stack.os_thread_id == snapshot.activity.busy_thread]
        return any(runs_in(stack.frames, "driver") for stack in busy)

    def _dump_native(self) -> None:
        self._native_started = time.monotonic()
        try:
            self._native = self._spy.dump(self.pid, native=True)
            self._native_failure = None
        except NoStacks as failure:
            self._native_failure = failure
        self._native_seconds = time.monotonic() - self._native_started

"""Samples the process that a start is waiting for, among a program and its descendants."""

import contextlib
from collections.abc import Callable
from functools import partial

import psutil

from wslgpu_doctor.causes.elsewhere import BLOCKED, SUSPENDED
from wslgpu_doctor.causes.rendezvous_wait import RENDEZVOUS_WAIT
from wslgpu_doctor.model import CacheState
from wslgpu_doctor.plumbing.launchers import program_name
from wslgpu_doctor.system import native
from wslgpu_doctor.trace.daemon import daemon_of
from wslgpu_doctor.trace.phases import Phases
from wslgpu_doctor.trace.recording import Sample
from wslgpu_doctor.trace.sampler import Sampler
from wslgpu_doctor.trace.stacks import NoStacks
from wslgpu_doctor.trace.targets import Target


class ProcessTreeSampler:
    def __init__(self, target: Target, phases: Phases, compiling: Callable[[str], bool]) -> None:
        self._target, self._phases, self._compiling = target, phases, compiling
        # By process and program, since py-spy may read what a shell has turned into.
        self.samplers: dict[tuple[int, str], Sampler] = {}
        # The process that was last seen at work.
        self.working = target.pid
        self.daemon: int | None = None
        self._seconds: dict[int, float] = {}
        # Which of the other ranks is sampled next.
        self._turn = 0
        self._cancelled = False

    def sample(self, cache: Callable[[], CacheState]) -> Sample | None:
        found = None
        with contextlib.suppress(psutil.Error):
            if first := self._sample(self._leading(), cache):
                found = self._with_children(first, cache)
                found = self._with_other_ranks(found, cache)
        return found

    def _with_other_ranks(self, own: Sample, cache: Callable[[], CacheState]) -> Sample:
        """Work with no cause of its own counts as the wait of the rank that it holds up."""
        ranks = [pid for pid in self._alive() if self._phases.rank(pid) not in (None, self._phases.rank(own.pid))]
        if not ranks or (own.attribution.cause.code and own.attribution.cause is not RENDEZVOUS_WAIT):
            return own
        other = self._sample(ranks[self._turn % len(ranks)], cache)
        pair = sorted(filter(None, (own, other)), key=lambda each: each.attribution.cause is RENDEZVOUS_WAIT)
        late, waiting = pair[0].attribution, pair[-1].attribution
        if waiting.cause is not RENDEZVOUS_WAIT or late.cause is RENDEZVOUS_WAIT:
            self._turn += 1
            return own
        reason = f"Meanwhile another rank was {late.doing}{f', at {late.location}' if late.location else ''}."
        return own._replace(attribution=waiting._replace(reason=reason))

    def _with_children(self, first: Sample, cache: Callable[[], CacheState]) -> Sample:
        is_explained = (first.attribution.by_stack and first.attribution.cause.code) or first.activity.busy_thread
        child = self._child_at_work(first.pid) if first.activity.children and not is_explained else None
        deeper = self._sample(child, cache) if child else None
        if deeper is None or not _tells_more(deeper, first):
            self.working = deeper.pid if deeper and deeper.activity.busy_thread else first.pid
            return first
        self.working = deeper.pid
        location = deeper.attribution.location or first.attribution.location
        return deeper._replace(attribution=deeper.attribution._replace(location=location))

    @property
    def failure(self) -> NoStacks | None:
        """Why py-spy gave nothing for the process that was last at work."""
        own = (sampler for sampler in reversed(self.samplers.values()) if sampler.pid == self.working)
        return next((sampler.failure for sampler in own), None)

    def cancel(self) -> None:
        self._cancelled = True
        for sampler in list(self.samplers.values()):
            sampler.cancel()

    def _leading(self) -> int:
        """The earliest Python that has got furthest into a framework, or else the program or its daemon."""
        self.daemon = self.daemon or daemon_of(self._target.pid)
        leader = max(self._alive(), key=self._phases.progress_of, default=None)
        return leader or self.daemon or native.identity.interpreter_of(self._target.pid)

    def _alive(self) -> list[int]:
        return [
            pid
            for pid in self._phases.pythons | self._phases.by_pid
            if native.activity.thread_state(pid, pid) not in ("Z", "")
        ]

    def _child_at_work(self, pid: int) -> int | None:
        """Of the descendants, a Python comes before the compilers that it runs, and a busy one before an idle one."""
        order = {}
        for child in psutil.Process(pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                seconds = sum(child.cpu_times()[:2])
                is_running = native.activity.thread_state(child.pid, child.pid) == "R"
                busy = is_running or seconds - self._seconds.get(child.pid, seconds) > 0.05
                is_python = program_name(native.identity.program_of(child)).startswith("python")
                order[child.pid], self._seconds[child.pid] = (is_python, busy, seconds, child.pid), seconds
        return max(order, key=order.__getitem__, default=None)

    def _sample(self, pid: int, cache: Callable[[], CacheState]) -> Sample | None:
        # A process that is ending has no program any more.
        if not (program := native.identity.program_of(psutil.Process(pid))):
            return None
        key = (pid, program)
        if key not in self.samplers:
            self.samplers[key] = Sampler(pid, self._compiling, partial(self._target.main_stack, pid))
        return None if self._cancelled else self.samplers[key].sample(cache, self._phases.context)


def _tells_more(child: Sample, parent: Sample) -> bool:
    own, theirs = parent.attribution, child.attribution
    if SUSPENDED in (own.cause, theirs.cause):
        return parent.activity.wait == "child"
    if theirs.cause.code:
        return theirs.by_stack or not own.cause.code
    if own.cause is not BLOCKED:
        return False
    # An idle helper says nothing of a parent that is not waiting for it.
    relevant = child.activity.busy_thread or child.activity.on_disk or parent.activity.wait == "child"
    return bool(relevant and (theirs.subject or not own.subject))

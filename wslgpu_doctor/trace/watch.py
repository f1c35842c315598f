"""Follows a running program from outside: a thread inside it would freeze in the very calls that stall."""

import contextlib
import re
import time
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import psutil

from wslgpu_doctor.applications import APPLICATIONS
from wslgpu_doctor.causes import CAUSES
from wslgpu_doctor.causes.elsewhere import UNKNOWN
from wslgpu_doctor.causes.ptx_jit import PTX_JIT
from wslgpu_doctor.cuda.rates import longest_module_seconds
from wslgpu_doctor.driver.cache_growth import CacheGrowth
from wslgpu_doctor.driver.gpus import GpuFacts
from wslgpu_doctor.model import UNSEEN_HOLDER, Host, Interpreter, Stall
from wslgpu_doctor.model.patterns import PACKAGES_FOLDER
from wslgpu_doctor.plumbing.launchers import program_name
from wslgpu_doctor.system import native
from wslgpu_doctor.system.folders import cache_path
from wslgpu_doctor.trace.context import TraceContext
from wslgpu_doctor.trace.later_compiling import COMPILING, end_of_start, most_repeated
from wslgpu_doctor.trace.phases import Phases
from wslgpu_doctor.trace.polling import SILENCE_SECONDS, Polling
from wslgpu_doctor.trace.process_tree import ProcessTreeSampler
from wslgpu_doctor.trace.ptx import CacheWatch
from wslgpu_doctor.trace.readiness import Readiness, Ready
from wslgpu_doctor.trace.recording import Recording, Sample
from wslgpu_doctor.trace.server_log import ServerLog
from wslgpu_doctor.trace.serving import Serving
from wslgpu_doctor.trace.spans import spans, summary
from wslgpu_doctor.trace.stage_table import stall_of
from wslgpu_doctor.trace.targets import Target

_TICK_SECONDS = 0.1
_STEADY_TICK_SECONDS = 0.5
# Between two samples: at least, and at most while nothing changes. Both grow with the length of the run.
_INTERVAL_SECONDS = (0.1, 1.5)
# Long enough for a native stack of a process that stands still.
GLANCE_SECONDS = 2.2
_LONGEST_GLANCE_SECONDS = 15


class Watch:
    def __init__(
        self,
        target: Target,
        context: TraceContext,
        pool: Executor,
        readiness: Readiness | None = None,
        on_sample: Callable[["Watch"], None] = lambda _: None,
    ) -> None:
        self.target, self.context, self._pool = target, context, pool
        self.readiness, self._on_sample = readiness or Readiness(until_exit=True), on_sample
        self.log, self._serving = ServerLog(), Serving(self.readiness)
        self.phases = Phases()
        self.record = Recording(breaks=[target.started])
        self.polling = Polling(self.record, target.started)
        self.ptx = CacheWatch(self.record, self.polling, context)
        self.sampler = ProcessTreeSampler(target, self.phases, context.compiling)
        self.ready: Ready | None = None
        # The holder of each lock that was waited for, as it was then.
        self.holders: dict[str, str] = {}
        self._pending: tuple[float, Future[Sample | None]] | None = None
        self._due = self._changed = self._polled = target.started
        self._expected: set[str] = set()
        target.heard |= {cause.announced_by.encode(): [] for cause in CAUSES if cause.announced_by}

    def follow(self, until: Callable[[], object] = bool) -> None:
        """To the target's end, or until that function says so."""
        try:
            while not self.target.wait(_STEADY_TICK_SECONDS if self.ready else _TICK_SECONDS):
                self._tick(time.monotonic())
                if until():
                    break
        finally:
            self.sampler.cancel()

    def finish(self) -> None:
        """Takes in what came after the last tick. The output has been passed on by then."""
        if not self.ready:
            self.ptx.poll(self.target.ended, last=True)
            self.polling.output(self.target.last_output(), self.target.ended + SILENCE_SECONDS)
        self.take_events(self.target.ended, last=True)
        # The driver reads them when it starts, which can be long after it is mapped.
        if reported := self.phases.fact("variables", self.phases.leader):
            self.context.adopt_variables(None, reported)

    def _tick(self, now: float) -> None:
        moved, pid = self.take_events(now), self.sampler.working
        if self.polling.libraries(pid, now) and self.polling.has_driver:
            self._read_libraries(pid)
        self._polled = now
        self._take_sample(now)
        if self.ready:
            return
        moved |= self.polling.output(self.target.last_output(), now)
        if moved | self.polling.processor(pid, now) | self.ptx.poll(now):
            self._changed = now
        if self._pending is None and now >= self._due + self._interval(now):
            self._pending = (now, self._pool.submit(self.sampler.sample, self.ptx.state))

    def _interval(self, now: float) -> float:
        """A sample costs about 20 ms of another core. These keep the error of a long wait to a few per cent."""
        shortest, longest = _INTERVAL_SECONDS
        elapsed = now - self.target.started
        return min(max(shortest, elapsed / 400, (now - self._changed) / 10), max(longest, elapsed / 200))

    def _read_libraries(self, pid: int) -> None:
        if not self._expected:
            self.context.adopt_variables(pid, self.phases.fact("variables", pid))
            # The driver may have been at work since the last poll, which is long ago if the tool was slow to start.
            hindsight = max(self.target.hindsight, time.monotonic() - self._polled)
            self.ptx.growth = CacheGrowth(cache_path(self.context.environ), hindsight)
        self.context.expect_libraries([path for path in self.polling.mapped if path not in self._expected])
        self._expected.update(self.polling.mapped)

    def take_events(self, now: float, *, last: bool = False) -> bool:
        """Whether the process that the report follows has begun or ended a stage."""
        known = len(self.record.breaks)
        for event in self.target.new_events():
            if self.phases.add(event) and event.pid in (self.phases.leader, self.sampler.working):
                self.record.breaks.append(event.at)
            if event.name == "framework":
                self.context.python_and_host(self.phases.fact("python", event.pid) or "")
        if not self.ready:
            self.log.read(self.target.new_lines())
            by_sign = self.readiness.by_sign(self.target.heard)
            self.ready = by_sign or self._by_serving(last=last) or self._by_steps(now, last=last)
        return len(self.record.breaks) > known

    @property
    def application(self) -> str:
        """By its own words, its program, what it has imported or, without the hook, its libraries."""
        mapped = "\n".join(self.polling.mapped)
        packages = {*self.phases.values("imported"), *re.findall(rf"{PACKAGES_FOLDER}.(\w+)[\\/]", mapped)}
        programs = set(map(program_name, [*self.target.command[:1], *self.polling.mapped]))
        found = (each.name for each in APPLICATIONS if programs & {*each.programs} or packages & {*each.packages})
        return next(found, self.log.application)

    def _by_serving(self, *, last: bool) -> Ready | None:
        port = self.readiness.port
        if not (port or (self.readiness.by_step and self.first_step is None)):
            return None
        name = self.application
        says_so, said = self.log.says_when_ready(name), self.log.ready.get(name)
        if says_so and said and (self._serving.is_listening or not port):
            return Ready(said, "server")
        if last:
            at = self._serving.at_exit() if self.target.has_ended_well else None
        else:
            at = self._serving.since(self.target.pid, self.record.samples, is_known=bool(name), in_doubt=says_so)
        return Ready(at, "port") if at else None

    @property
    def first_step(self) -> float | None:
        """Only if the start is to end by its steps."""
        return self.phases.first_step.at if self.readiness.by_step and self.phases.first_step else None

    def _by_steps(self, now: float, *, last: bool) -> Ready | None:
        if self.first_step is None:
            return None
        repeat, held = most_repeated(self.phases.events("later compile")), self.phases.events("held")
        now = min([now, *(event.at for event in held)])
        found = spans(self.record, now, unfinished=True)
        return end_of_start(self.first_step, found, repeat, now, last=last or bool(held))

    def _take_sample(self, now: float) -> None:
        if self._pending is None or not self._pending[1].done():
            return
        (asked, future), self._pending = self._pending, None
        sample, samples = future.result(), self.record.samples
        # One that straddles a change may describe either side.
        if sample is None or any(asked < moment < sample.time for moment in self.record.breaks[-20:]):
            return
        # Only a sample that is kept earns a rest: many are lost in the deep, moving stacks of torch.compile.
        self._due = now
        found = sample.attribution
        last = samples[-1].attribution if samples else found
        if last.cause is not found.cause or (found.cause.code and last.subject != found.subject):
            self._changed = now
        if found.cause.is_lock and found.subject and self.holders.get(found.subject) in (None, "", UNSEEN_HOLDER):
            self.holders[found.subject] = native.access.lock_holder(found.subject, sample.pid)
        for index in range(bisect_left(samples, sample.explains_since, key=lambda each: each.time), len(samples)):
            samples[index] = samples[index]._replace(attribution=found)
        samples.append(sample)
        if found.cause is PTX_JIT:
            self.record.longest_module_seconds = longest_module_seconds(self.ptx.modules_to_compile())
        if not self.ready and (self.first_step is None or found.cause in COMPILING):
            self._on_sample(self)

    def python_and_host(self) -> tuple[Interpreter | None, Host]:
        """Those of the process that the report follows."""
        pythons = self.phases.pythons
        started = pythons.get(self.phases.leader or 0) or next(iter(pythons.values()), None)
        return self.context.python_and_host(started.value if started else "").result()


def explain_process(pid: int, environ: Mapping[str, str], gpus: GpuFacts) -> Stall:
    """What a stalled process is doing now. Blocks for a few seconds."""
    with ThreadPoolExecutor() as pool, contextlib.suppress(psutil.Error):
        watch = Watch(Target(pid), TraceContext(environ, pool, gpus), pool)
        samples, started = watch.record.samples, time.monotonic()
        watch.follow(until=lambda: has_seen_enough(samples, started, GLANCE_SECONDS, _LONGEST_GLANCE_SECONDS))
        if samples:
            return stall_of(summary(samples[-3:]), None)
    return Stall(cause=UNKNOWN.name, seconds=None, confidence="possible", reason="It could not be sampled.")


def has_seen_enough(samples: Sequence[Sample], started: float, seconds: float, at_most: float) -> bool:
    """A native stack takes a while, and is waited for up to a point."""
    if not samples:
        return time.monotonic() > started + max(at_most, _LONGEST_GLANCE_SECONDS)
    return samples[-1].time >= started + seconds or time.monotonic() > started + at_most

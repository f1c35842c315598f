"""`speedup`: traces a start, tries the cures on further starts, and keeps those that it has seen to work."""

import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from wslgpu_doctor.causes.ptx_jit import PTX_JIT
from wslgpu_doctor.diagnose.examination import examine
from wslgpu_doctor.diagnose.probe_plans import Cost, eager
from wslgpu_doctor.model import Comparison, Cure, Finding, Report, Scope, Trial
from wslgpu_doctor.plumbing.errors import DoctorError
from wslgpu_doctor.plumbing.progress import Progress
from wslgpu_doctor.plumbing.units import describe_exit, listed
from wslgpu_doctor.remedy import applying
from wslgpu_doctor.remedy.gains import Starts, conclude, cut_short_in, trial_of
from wslgpu_doctor.remedy.proposal import propose, settings_of
from wslgpu_doctor.remedy.warm.one_program import needed_libraries
from wslgpu_doctor.trace import session
from wslgpu_doctor.verdict import judge

# Gets the cures on offer, and gives back those that the user accepts.
Chooser = Callable[[Sequence[Cure]], Sequence[Cure]]
# Twice as it is, once to fill the new caches and once to time them. A start that is cut short is repeated.
MOST_STARTS, _MOST_CUT_SHORT = 4, 3


class Experiment:
    """The cures' settings reach the program through its variables alone until they are proven.

    So a failure, a Ctrl-C or a kill leaves none of them in the user's files.
    """

    def __init__(
        self,
        command: Sequence[str],
        options: session.Options,
        scope: Scope | None,
        environ: Mapping[str, str],
        choose: Chooser,
        say: Callable[[str], None],
        progress: Progress,
    ) -> None:
        session.check(command, options, "speedup")
        self._command, self._options = command, options._replace(until_ready=True)
        self._choose, self._say = choose, say
        self._subject = applying.Subject(environ, None, scope, progress)
        self._accepted: list[Cure] = []
        self._declined: list[Cure] = []
        self._deeds: list[str] = []
        self._count = 0

    def run(self) -> Comparison:
        cut_short: list[Report] = []
        while _was_cut_short(first := self._start("to see where its time goes", len(cut_short) < _MOST_CUT_SHORT)):
            cut_short.append(self._get_past(first))
        early = list(self._accepted)
        plain = filling = last = first
        # After a start that was cut short, a second is only needed to judge further cures by, or if it will be quicker.
        if not cut_short or self._offers(first) or _filled_a_cache(first):
            plain = filling = last = self._start("unchanged, to see what a second start gains by itself")
            if later := self._take(self._offers(plain, first)):
                if any(cache.wanted.keys() & settings_of(later).keys() for cache in (*first.caches, *plain.caches)):
                    filling = self._start("with the cures, to fill their caches")
                last = self._start("with the cures, to time them")
        starts = Starts(cut_short, first, plain, filling, last)
        trials = [trial_of(cure, starts, self._subject.environ, early=cure in early) for cure in self._accepted]
        trials += [Trial(cure=cure, outcome="declined", seconds=cure.action.seconds) for cure in self._declined]
        proven = [trial.cure for trial in trials if trial.outcome in ("gained", "later")]
        kept = replace(applying.keep(proven, self._subject), deeds=tuple(self._deeds)) if self._accepted else None
        return conclude(starts, trials, kept, self._count)

    def _start(self, why: str, may_cut_short: bool = False) -> Report:
        self._count += 1
        self._say(f"start {self._count}, {why}")
        environ = {**self._subject.environ, **settings_of(self._accepted)}
        options = self._options._replace(cut_short=may_cut_short)
        report = judge(session.trace(self._command, environ, options, lambda text, _=None, /: self._say(text))[0])
        if report.interrupted:
            raise KeyboardInterrupt
        if failure := _failure(report):
            raise DoctorError(f"the program {failure}" + self._consequence())
        own = {name: value for name, value in report.variables.items() if environ.get(name) != value}
        python = report.python.wrapper or report.python.path if report.python else None
        # cuDNN 7 is twice the work of all the rest, and many programs only open it. One that stalls again calls it.
        libraries = needed_libraries(report, with_cudnn=self._has_warmed)
        self._subject = self._subject._replace(python=python, own_variables=own, libraries=libraries)
        return report

    @property
    def _has_warmed(self) -> bool:
        return any(cure.action.warm for cure in self._accepted)

    def _consequence(self) -> str:
        if not self._accepted:
            return " before any cure, so nothing was changed; `wslgpu-doctor trace` says more"
        names = listed(list(settings_of(self._accepted)) or [cure.code for cure in self._accepted])
        return f" with the cures ({names}), so they were taken back, and your settings are as they were"

    def _get_past(self, stopped: Report) -> Report:
        """Cures the wait that a start was ended in. Returns that start, with an estimate of a compile's rest."""
        if cut_short_in(stopped) == PTX_JIT.name:
            self._say("stopped it, rather than sit through the driver's compiling")
            stopped = self._with_forecast(stopped)
        blocking = [
            cure
            for cure in propose(stopped, self._subject.environ).cures
            if cure.action.stale_lock
            or cure.action.warm
            or any("CUDA_CACHE_" in name for name in cure.action.variables)
        ]
        own = self._subject.own_variables
        needed = settings_of([cure for cure in blocking if cure.code.startswith("cache-")])
        if overruled := [f"{name}={own[name]}" for name in needed if name in own]:
            raise DoctorError(
                f"the program or its launcher sets {listed(overruled)}, which no cure can undo; remove it"
            )
        taken = self._take(applying.storable(blocking, self._subject))
        if not any(cure.action.stale_lock or cure.action.warm for cure in taken):
            problem = stopped.problems[0]
            offered = next((cure.code for cure in blocking if cure.action.grade == "opt-in"), None)
            way = f"add --allow {offered}" if offered else "see `wslgpu-doctor diagnose`"
            raise DoctorError(f"{problem.title} No cure for that was taken, so speedup cannot go on; {way}")
        return stopped

    def _with_forecast(self, stopped: Report) -> Report:
        subject, frameworks = self._subject, [framework.name for framework in stopped.frameworks]
        named = [path for path in subject.libraries if not frameworks]
        environ = {**subject.environ, **subject.own_variables, **settings_of(self._accepted)}
        python = subject.python or sys.executable
        diagnosis = judge(examine(environ, python, frameworks, named, None, False, None, subject.progress))
        if diagnosis.interrupted:
            raise KeyboardInterrupt
        # It knows of a build that would fail after compiling, and what the cache needs.
        faults = [each for each in diagnosis.problems if each.code == "no-kernel-image"]
        if faults:
            raise DoctorError(f"{faults[0].title} Compiling cannot help; `wslgpu-doctor diagnose` names the cure")
        needed = [each for each in eager(diagnosis.libraries) if Path(each.path).resolve() in subject.libraries]
        rest = Cost(needed).seconds

        def with_rest(finding: Finding) -> Finding:
            if finding.code != PTX_JIT.code or not rest:
                return finding
            seconds = (finding.seconds or 0) + rest
            remedies = [
                replace(each, action=replace(each.action, seconds=seconds)) if each.action else each
                for each in finding.remedies
            ]
            return replace(finding, seconds=seconds, basis="estimated", remedies=tuple(remedies))

        known = {finding.code for finding in stopped.findings}
        of_cache = [each for each in diagnosis.problems if each.code.startswith("cache-") and each.code not in known]
        findings = tuple(map(with_rest, (*stopped.findings, *of_cache)))
        return replace(stopped, findings=findings)

    def _offers(self, plain: Report, first: Report | None = None) -> list[Cure]:
        """A cure can save no more than its cause still costs in a plain second start."""
        environ, costs = self._subject.environ, {each.code: each.seconds for each in plain.findings}
        done = {cure.code for cure in (*self._accepted, *self._declined)}
        cures = [cure for cure in propose(plain, environ).cures if costs[cure.code]]
        # A cache in the temporary folder hides its cause from the second start.
        temporary = [each.wanted.keys() for each in (first or plain).caches if each.state == "temporary"]
        hidden = [
            cure
            for cure in propose(first or plain, environ).cures
            if any(cure.action.variables.keys() & names for names in temporary)
        ]
        cures = [next((each for each in hidden if _is_same(each, cure)), cure) for cure in cures]
        cures += [cure for cure in hidden if not cure.action.variables.keys() & settings_of(cures).keys()]
        return applying.storable([cure for cure in cures if cure.code not in done], self._subject)

    def _take(self, offered: Sequence[Cure]) -> list[Cure]:
        taken = list(self._choose(offered)) if offered else []
        self._declined += [cure for cure in offered if cure not in taken]
        # A file that cannot be written is better known before the next starts than after them.
        applying.keep([*self._accepted, *taken], self._subject, dry_run=True)
        earlier = self._subject._replace(own_variables={**self._subject.own_variables, **settings_of(self._accepted)})
        self._deeds += applying.prepare(taken, earlier)
        # Warming for a second stall is more of the same cure.
        self._accepted += [
            cure for cure in taken if cure.action.variables or not (cure.action.warm and self._has_warmed)
        ]
        return taken


def _is_same(one: Cure, other: Cure) -> bool:
    return (one.code, one.action.variables) == (other.code, other.action.variables)


def _was_cut_short(report: Report) -> bool:
    return bool(report.program and report.program.ended_by_tool and not report.program.was_ready)


def _filled_a_cache(report: Report) -> bool:
    return any(finding.seconds and finding.recurs not in (None, "every-start") for finding in report.findings)


def _failure(report: Report) -> str | None:
    program = report.program
    if program is None or program.was_ready or program.ended_by_tool:
        return None
    if program.exit_status:
        return "was " * (program.exit_status < 0) + describe_exit(program.exit_status)
    return "ended without becoming ready" if program.never_ready else None

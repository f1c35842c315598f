"""`speedup --repeatable`: traces a start, tries the cures on further starts, and keeps those that work."""

import sys
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from wslgpu_doctor.causes.ptx_jit import PTX_JIT
from wslgpu_doctor.diagnose.examination import examine
from wslgpu_doctor.diagnose.probe_plans import Cost, eager
from wslgpu_doctor.model import Comparison, Cure, Finding, Report, Trial
from wslgpu_doctor.plumbing.errors import DoctorError
from wslgpu_doctor.plumbing.units import listed
from wslgpu_doctor.remedy.actions import wait_ended_by
from wslgpu_doctor.remedy.proposal import propose, settings_of
from wslgpu_doctor.remedy.speedup.conclusion import conclude
from wslgpu_doctor.remedy.speedup.gains import Starts, cut_short_in, gain_in_whole, trial_of
from wslgpu_doctor.remedy.speedup.runner import Runner
from wslgpu_doctor.system.replayed_input import ReplayedInput
from wslgpu_doctor.system.user_files import UserFiles
from wslgpu_doctor.verdict import judge

# Twice as it is, once to fill the new caches, once to time them, and once without those that seem to gain nothing.
# A start that is cut short is repeated.
MOST_STARTS, _MOST_CUT_SHORT = 5, 3


def experiment(runner: Runner) -> Comparison:
    with ReplayedInput() as replayed:
        return _Experiment(runner, replayed).run()


class _Experiment:
    def __init__(self, runner: Runner, replayed: ReplayedInput) -> None:
        self._runner, self._input = runner, replayed
        # What one start writes is not the user's, so the next may overwrite it.
        self._options = runner.options._replace(until_ready=True, files=UserFiles(runner.command, listed=True))

    def run(self) -> Comparison:
        runner = self._runner
        cut_short: list[Report] = []
        while _was_cut_short(first := self._start("to see where its time goes", len(cut_short) < _MOST_CUT_SHORT)):
            cut_short.append(self._get_past(first))
        early = list(runner.accepted)
        plain = filling = last = first
        # After a start that was cut short, a second is only needed to judge further cures by, or if it will be quicker.
        if not cut_short or self._offers(first) or _filled_a_cache(first):
            plain = filling = last = self._start("unchanged, to see what a second start gains by itself")
            if later := runner.offer(self._offers(plain, first)):
                if any(cache.wanted.keys() & settings_of(later).keys() for cache in (*first.caches, *plain.caches)):
                    filling = self._start("with the cures, to fill their caches")
                last = self._start("with the cures, to time them")
        starts = Starts(cut_short, first, plain, filling, last)
        trials = [trial_of(cure, starts, runner.subject.environ, early=cure in early) for cure in runner.accepted]
        starts, trials = self._as_kept(starts, trials)
        comparison = conclude(starts, runner.with_declined(trials), runner.keep(trials), runner.count)
        return runner.checked(comparison, starts.last)

    def _as_kept(self, starts: Starts, trials: list[Trial]) -> tuple[Starts, list[Trial]]:
        """The time that is reported must be that of the settings that are kept.

        A gain may show under another cause, so a cure is dropped only if a start without it is no slower.
        """
        dropped = [trial for trial in trials if trial.outcome == "no-gain" and trial.cure.action.variables]
        kept = [trial.cure for trial in trials if trial not in dropped]
        doubted = [trial.cure for trial in dropped]
        if not (dropped and (kept or gain_in_whole(doubted, [starts.plain], starts.last))):
            return starts, trials
        without = self._start("without the cures that seem to gain nothing", cures=kept)
        if not (gain := gain_in_whole(doubted, [starts.plain, without], starts.last)):
            return (starts._replace(last=without) if kept else starts._replace(plain=without)), trials
        seconds = gain if len(dropped) == 1 else None
        return starts, [
            replace(each, outcome="gained", seconds=seconds) if each in dropped else each for each in trials
        ]

    def _start(self, why: str, may_cut_short: bool = False, cures: Sequence[Cure] | None = None) -> Report:
        runner = self._runner
        runner.say(f"start {runner.count + 1}, {why}")
        with self._input.from_the_beginning() as stdin:
            options = self._options._replace(stop_at_curable_wait=may_cut_short, stdin=stdin)
            return runner.start(options, runner.accepted if cures is None else cures)

    def _get_past(self, stopped: Report) -> Report:
        """Cures the wait that a start was ended in. Returns that start, with an estimate of a compile's rest."""
        runner = self._runner
        if cut_short_in(stopped) == PTX_JIT.name:
            runner.say("stopped it, rather than sit through the driver's compiling")
            stopped = self._with_forecast(stopped)
        blocking = [
            cure
            for cure in propose(stopped, runner.subject.environ).cures
            if wait_ended_by(cure.action) or any("CUDA_CACHE_" in name for name in cure.action.variables)
        ]
        own, passed = runner.subject.own_variables, {*runner.subject.environ, *settings_of(runner.accepted)}
        needed = settings_of([cure for cure in blocking if cure.code.startswith("cache-")])
        # Where none was passed in, the program may only have filled in a default.
        if overruled := [f"{name}={own[name]}" for name in needed if name in own and name in passed]:
            raise DoctorError(
                f"the program or its launcher sets {listed(overruled)}, which no cure can undo; remove it"
            )
        if not any(wait_ended_by(cure.action) for cure in runner.offer(blocking)):
            problem = stopped.problems[0]
            offered = next((cure.code for cure in blocking if cure.action.grade == "opt-in"), None)
            way = f"add --allow {offered}" if offered else "see `wslgpu-doctor diagnose`"
            raise DoctorError(f"{problem.title} No cure for that was taken, so speedup cannot go on; {way}")
        return stopped

    def _with_forecast(self, stopped: Report) -> Report:
        subject, frameworks = self._runner.subject, [framework.name for framework in stopped.frameworks]
        named = [path for path in subject.libraries if not frameworks]
        environ = {**subject.environ, **subject.own_variables, **settings_of(self._runner.accepted)}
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
        environ, costs = self._runner.subject.environ, {each.code: each.seconds for each in plain.findings}
        done = {cure.code for cure in (*self._runner.accepted, *self._runner.declined)}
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
        return [cure for cure in cures if cure.code not in done]


def _is_same(one: Cure, other: Cure) -> bool:
    return (one.code, one.action.variables) == (other.code, other.action.variables)


def _was_cut_short(report: Report) -> bool:
    return bool(report.program and report.program.ended_by_tool and not report.program.was_ready)


def _filled_a_cache(report: Report) -> bool:
    return any(finding.seconds and finding.recurs not in (None, "every-start") for finding in report.findings)

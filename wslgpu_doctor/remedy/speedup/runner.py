"""Starts the program with the cures that have been accepted so far."""

from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from wslgpu_doctor.advice.remedies import shell_of
from wslgpu_doctor.model import WRONG_RESULTS, Comparison, Cure, FixResult, Report, Scope, Trial
from wslgpu_doctor.plumbing.errors import DoctorError
from wslgpu_doctor.plumbing.progress import Progress
from wslgpu_doctor.plumbing.units import describe_exit, listed
from wslgpu_doctor.remedy import applying
from wslgpu_doctor.remedy.proposal import settings_of
from wslgpu_doctor.remedy.result_check import check_results, compiled_frameworks
from wslgpu_doctor.remedy.warm.one_program import needed_libraries
from wslgpu_doctor.trace import session
from wslgpu_doctor.verdict import judge
from wslgpu_doctor.verdict.offer import run_offer

# Gets the cures on offer, and gives back those that the user accepts.
Chooser = Callable[[Sequence[Cure]], Sequence[Cure]]


class Runner:
    """The cures' settings reach the program through its variables alone until `keep`.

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
        self.command, self.say, self._choose = command, say, choose
        self.options = session.with_defaults(command, options)
        self.subject = applying.Subject(environ, None, scope, progress)
        self.accepted: list[Cure] = []
        self.declined: list[Cure] = []
        self.count = 0
        self._deeds: list[str] = []

    @property
    def has_warmed(self) -> bool:
        return any(cure.action.warm for cure in self.accepted)

    def start(self, options: session.Options, cures: Sequence[Cure]) -> Report:
        self.count += 1
        options = options._replace(until_ready=False) if options.until_exit else options
        environ = {**self.subject.environ, **settings_of(cures)}
        evidence, lost = session.trace(self.command, environ, options, lambda text, _=None, /: self.say(text))
        report = judge(evidence)
        # Ctrl-C is how a server that is left running ends.
        if report.interrupted and (options.until_ready or report.ended == "interrupted"):
            raise KeyboardInterrupt
        if lost:
            raise DoctorError(f"the program's output was lost: {lost}")
        if failure := _failure(report):
            raise DoctorError(f"the program {failure}{_consequence(cures, is_first=self.count == 1)}")
        own = {name: value for name, value in report.variables.items() if environ.get(name) != value}
        python = report.python.wrapper or report.python.path if report.python else None
        # cuDNN 7 is twice the work of all the rest, and many programs only open it. One that stalls again calls it.
        libraries = needed_libraries(report, with_cudnn=self.has_warmed)
        self.subject = self.subject._replace(python=python, own_variables=own, libraries=libraries)
        return report

    def offer(self, cures: Sequence[Cure]) -> list[Cure]:
        """Those that the user accepts, which are then prepared."""
        offered = applying.storable(cures, self.subject)
        taken = list(self._choose(offered)) if offered else []
        self.declined += [cure for cure in offered if cure not in taken]
        self.prepare(taken)
        return taken

    def prepare(self, cures: Sequence[Cure]) -> None:
        # A file that cannot be written is better known before the next start than after it.
        applying.keep([*self.accepted, *cures], self.subject, dry_run=True)
        earlier = self.subject._replace(own_variables={**self.subject.own_variables, **settings_of(self.accepted)})
        self._deeds += applying.prepare(cures, earlier)
        # Warming for a second stall is more of the same cure.
        self.accepted += [cure for cure in cures if cure.action.variables or not (cure.action.warm and self.has_warmed)]

    def with_declined(self, trials: Sequence[Trial]) -> list[Trial]:
        return [*trials, *(Trial(cure=each, outcome="declined", seconds=each.action.seconds) for each in self.declined)]

    def keep(self, trials: Sequence[Trial]) -> FixResult | None:
        cures = [trial.cure for trial in trials if trial.outcome not in ("no-gain", "declined")]
        return replace(applying.keep(cures, self.subject), deeds=tuple(self._deeds)) if trials else None

    def checked(self, comparison: Comparison, last: Report) -> Comparison:
        """A quick start of a build that computes wrongly is no success."""
        subject = self.subject
        speedup = comparison.speedup and replace(comparison.speedup, shell=shell_of(last))
        environ = {**subject.environ, **settings_of(self.accepted), **subject.own_variables}
        check = check_results(compiled_frameworks(last.libraries), subject.python, environ, subject.progress)
        if not (check.wrong and speedup):
            offer = run_offer(last, with_cures=False)
            return replace(comparison, notes=check.notes, speedup=speedup and replace(speedup, offer=offer))
        others = tuple(each for each in speedup.remaining if each.code not in ("ptx-jit", check.wrong.code))
        speedup = replace(speedup, remaining=(check.wrong, *others))
        return replace(comparison, headline=WRONG_RESULTS, regressed=True, speedup=speedup)


def _failure(report: Report) -> str | None:
    program = report.program
    if program is None or program.ended_by_tool or report.interrupted:
        return None
    if program.exit_status:
        return "was " * (program.exit_status < 0) + describe_exit(program.exit_status)
    return "ended without becoming ready" if report.ended == "failed" else None


def _consequence(cures: Sequence[Cure], *, is_first: bool) -> str:
    if not cures:
        return " before any cure, so nothing was changed; `wslgpu-doctor trace` says more"
    names = listed(list(settings_of(cures)) or [cure.code for cure in cures])
    if is_first:
        return f", so no cure was kept; it had {names}, and `wslgpu-doctor trace` shows how it does without"
    return f" with the cures ({names}), so they were taken back, and your settings are as they were"

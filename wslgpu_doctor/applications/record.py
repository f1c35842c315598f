"""What an application's record declares."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from wslgpu_doctor.model import Evidence, FrameworkName, Remedy
from wslgpu_doctor.model.cache_rule import CacheRule
from wslgpu_doctor.model.capability import version_numbers
from wslgpu_doctor.model.patterns import LogPattern, ProcessPattern

KEEP_DOWNLOADS = Remedy(
    text="If it downloads again at the next start, keep ~/.cache/huggingface, or HF_HOME, on a disk that lasts."
)


def by_release(*choices: tuple[str, str], label: str = "Cure") -> Callable[[Evidence], Remedy]:
    """Each text with the first release that it holds for, newest first."""

    def advice(evidence: Evidence) -> Remedy:
        version = version_numbers(evidence.application_version)
        fitting = (text for since, text in choices if version >= version_numbers(since))
        newest = f"{choices[0][1]} That needs release {choices[0][0]} or later."
        return Remedy(label=label, text=next(fitting, newest) if version else newest)

    return advice


class CauseRecord(NamedTuple):
    """What holds for one cause in one application."""

    log_patterns: tuple[LogPattern, ...] = ()
    process_patterns: tuple[ProcessPattern, ...] = ()
    caches: tuple[CacheRule, ...] = ()
    # It comes before the advice for any program, or after it with the label "Also".
    advice: tuple[Remedy | Callable[[Evidence], Remedy], ...] = ()
    # The advice is only for the stalls with this subject.
    subject: str = ""
    # The advice for any program, and its caches, do not hold here.
    alone: bool = False


class Application(NamedTuple):
    name: str
    # In a running program: the packages that it has imported, and the name of its executable.
    packages: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()
    # In a log, as logs/patterns.py takes them: what only it prints, and what a server opens its start with.
    prints: tuple[str, ...] = ()
    opens: tuple[str, ...] = ()
    # Many servers listen before they load their model, so a known one is ready only by these. The best comes first.
    ready: tuple[str, ...] = ()
    # The subcommand of a daemon that loads each model at its first request, and answers meanwhile.
    daemon: str = ""
    # Under `run`, its own command forks the process that does the work, as probes/spare/forking.py says.
    forks_engine: bool = False
    framework: FrameworkName | None = None
    # By the cause's name.
    causes: Mapping[str, CauseRecord] = {}

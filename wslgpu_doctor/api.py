"""The reporting commands as functions. These names, and the fields of what they return, are all that is public.

Each raises DoctorError where its command would exit with 2. The machinery is imported only when it is needed.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, get_args

from wslgpu_doctor.model import Capability, Comparison, Cure, Finding, FrameworkName, Report, Scope, parse_capability
from wslgpu_doctor.plumbing.errors import DoctorError
from wslgpu_doctor.plumbing.files import PathLike
from wslgpu_doctor.plumbing.progress import Progress, no_progress, with_fraction
from wslgpu_doctor.render import Format
from wslgpu_doctor.system.supported import require_support
from wslgpu_doctor.verdict import judge

__all__ = [
    "Comparison",
    "Cure",
    "DoctorError",
    "Finding",
    "Progress",
    "Report",
    "analyze",
    "attach",
    "compare",
    "diagnose",
    "inspect",
    "json_schema",
    "load_report",
    "render",
    "speedup",
    "trace",
]


def diagnose(
    *,
    python: PathLike | None = None,
    frameworks: Sequence[FrameworkName] | None = None,
    libraries: Sequence[PathLike] = (),
    compute_capability: str | None = None,
    gpu: str | None = None,
    full: bool = False,
    timeout: float | None = None,
    environ: Mapping[str, str] = os.environ,
    progress: Callable[..., object] = no_progress,
) -> Report:
    """Time each stage of a GPU start on this machine. `frameworks` None means all that are installed."""
    require_support("diagnose")
    if timeout is not None and not 0 < timeout < float("inf"):
        raise DoctorError(f"the timeout must be a number of seconds above zero, not {timeout:g}")
    if not set(frameworks or ()) <= set(known := get_args(FrameworkName)):
        raise DoctorError(f"frameworks must be a list of names among {', '.join(known)}, not {frameworks!r}")
    from wslgpu_doctor.diagnose.examination import examine

    named, capability = list(map(Path, libraries)), _capability(compute_capability, gpu)
    return judge(examine(environ, python, frameworks, named, capability, full, timeout, with_fraction(progress)))


def inspect(
    paths: Sequence[PathLike] = (),
    *,
    python: PathLike | None = None,
    compute_capability: str | None = None,
    gpu: str | None = None,
    environ: Mapping[str, str] = os.environ,
    progress: Callable[..., object] = no_progress,
) -> Report:
    """Say what each package and library of an environment, wheel, folder or program has for a GPU."""
    require_support("inspect")
    from wslgpu_doctor.diagnose import inspection

    capability = _capability(compute_capability, gpu)
    return judge(inspection.inspect(list(map(Path, paths)), python, capability, environ, with_fraction(progress)))


def _capability(text: str | None, gpu: str | None) -> Capability | None:
    if gpu is None:
        return None if text is None else parse_capability(text)
    if text is not None:
        raise DoctorError("--gpu and --compute-capability say the same thing: give one of them")
    from wslgpu_doctor.cuda.gpu_names import resolve_gpu

    return resolve_gpu(gpu).capability


def analyze(
    log: PathLike | BinaryIO, *, name: str | None = None, progress: Callable[..., object] = no_progress
) -> Report:
    """Diagnose a log or a notebook, given as a path or as an open binary file. `name` is what the report calls it."""
    from wslgpu_doctor.logs.whole_log import read_log

    if not isinstance(log, (str, os.PathLike)):
        return judge(read_log(log, name or "the log", with_fraction(progress)))
    try:
        with open(log, "rb") as file:
            return judge(read_log(file, name or os.fspath(log), with_fraction(progress)))
    except OSError as error:
        raise DoctorError(f"cannot read {log}: {error.strerror}") from None


def trace(
    command: Sequence[PathLike],
    *,
    until_ready: bool = False,
    until_exit: bool = False,
    ready_on: str | None = None,
    ready_port: int | None = None,
    ready_url: str | None = None,
    expect_cached: bool = False,
    budget: float | None = None,
    warm: bool = False,
    environ: Mapping[str, str] = os.environ,
    progress: Callable[..., object] | None = None,
) -> Report:
    """Run a program on this process's standard streams, and watch it start. Call it from the main thread."""
    require_support("trace")
    from wslgpu_doctor.trace import session

    evidence, lost_output = session.trace(
        [os.fspath(word) for word in command],
        environ,
        session.Options(until_ready, ready_on, ready_port, budget, warm, until_exit, ready_url, expect_cached),
        with_fraction(progress) if progress else None,
    )
    if lost_output:
        raise DoctorError(f"the program's output was lost: {lost_output}")
    return judge(evidence)


def attach(pid: int, *, seconds: float | None = None, environ: Mapping[str, str] = os.environ) -> Report:
    """Say what a running process is waiting for, and leave it running."""
    require_support("attach")
    from wslgpu_doctor.trace import attaching

    return judge(attaching.attach(pid, seconds, environ))


def speedup(
    command: Sequence[PathLike],
    *,
    repeatable: bool = False,
    accept: Callable[[Cure], bool] = lambda cure: cure.action.grade == "safe",
    scope: Scope | None = None,
    until_exit: bool = False,
    ready_on: str | None = None,
    ready_port: int | None = None,
    ready_url: str | None = None,
    environ: Mapping[str, str] = os.environ,
    progress: Callable[..., object] = no_progress,
) -> Comparison:
    """Run a program once, to its end, with the accepted cures.

    `repeatable` is your word that it may be stopped when ready and started again, which proves the gain.
    """
    require_support("speedup")
    from wslgpu_doctor.remedy.speedup.experiment import experiment
    from wslgpu_doctor.remedy.speedup.runner import Runner
    from wslgpu_doctor.remedy.speedup.single_start import single_start
    from wslgpu_doctor.trace import session

    words = [os.fspath(word) for word in command]
    options = session.Options(ready_on=ready_on, ready_port=ready_port, ready_url=ready_url, until_exit=until_exit)
    session.check(words, options, "speedup")
    tell = with_fraction(progress)
    runner = Runner(words, options, scope, environ, lambda cures: list(filter(accept, cures)), tell, tell)
    return experiment(runner) if repeatable else single_start(runner)


def compare(a: PathLike, b: PathLike) -> Comparison:
    """Compare two saved reports, or two pytest-benchmark files."""
    from wslgpu_doctor.compare import compare_files

    return compare_files(Path(a), Path(b))


def load_report(path: PathLike) -> Report:
    """Open a report that this or any earlier release saved as JSON."""
    from wslgpu_doctor import loading

    return loading.to_report(loading.read_json(Path(path)), Path(path))


def render(document: Report | Comparison, format: Format = "text", *, verbose: bool = False) -> str:
    """What -o would save: without the home folder, the user name and the host name."""
    from wslgpu_doctor import render as formats
    from wslgpu_doctor.render.privacy import anonymous, own_identity
    from wslgpu_doctor.render.screen import Screen

    return formats.render(anonymous(document, own_identity()), format, Screen(verbose=verbose))


def json_schema(document: type[Report] | type[Comparison] = Report) -> dict[str, Any]:
    """The JSON Schema of a saved report or comparison."""
    import msgspec

    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(document)}

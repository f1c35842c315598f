"""no-bytecode: Python compiles the source of what it imports, and will again, since the result is not kept."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePath, PurePosixPath

from msgspec.structs import replace

from wslgpu_doctor.advice.remedies import command_for, path_in, shell_of
from wslgpu_doctor.causes.cause import Cause
from wslgpu_doctor.causes.imports import importing_package
from wslgpu_doctor.causes.usual_finding import usual_finding
from wslgpu_doctor.model import Action, Evidence, Finding, Recurrence, Remedy, Stall, total_seconds
from wslgpu_doctor.model.patterns import ProcessPattern
from wslgpu_doctor.plumbing.shell_syntax import with_variables
from wslgpu_doctor.plumbing.units import counted, listed

BYTECODE = "bytecode"
# With no program to time, a framework's own import shows whether it matters.
_SLOW_IMPORT_SECONDS = 5
_PYTHONS_FOLDER = re.compile(r"(site|dist)-packages|python3\.\d+t?")
_WHY = {
    "off": "PYTHONDONTWRITEBYTECODE or -B keeps Python from saving it",
    "unwritable": "the packages' folder cannot be written",
    "container": "each new container will do that again",
}


def _findings(evidence: Evidence, stalls: list[Stall]) -> Iterator[Finding]:
    cache = evidence.work_cache(BYTECODE)
    why = cache and _WHY.get(cache.state)
    if stalls:
        finding = usual_finding(NO_BYTECODE, evidence, stalls)
        recurs: Recurrence = "new-container" if cache and cache.state == "container" else "every-start"
        title = f"{finding.title[:-1]}, and {why}." if why else finding.title
        yield replace(finding, title=title, recurs=recurs if cache else None)
    elif cache and why and not evidence.program:
        slow = any(stage.kind == "import" and (stage.seconds or 0) >= _SLOW_IMPORT_SECONDS for stage in evidence.stages)
        names = listed([PurePosixPath(folder).name for folder in cache.folders], 3)
        yield Finding(
            code="no-bytecode",
            severity="warning" if slow else "info",
            title=f"Bytecode is missing for {names}, and {why}, so each start compiles the source.",
            subject=names,
            recurs="every-start",
            remedies=tuple(replace(remedy, extra=not slow) for remedy in _cures(evidence, [])),
        )


def _cures(evidence: Evidence, stalls: list[Stall]) -> Iterator[Remedy]:
    cache, python = evidence.work_cache(BYTECODE), evidence.python
    if not (cache and python):
        yield Remedy(text="Compile it once, with python -m compileall, or install with UV_COMPILE_BYTECODE=1.")
        return
    folders = _shortened([path_in(evidence, folder) for folder in cache.folders])
    command = command_for(evidence, python.path, "-m", "compileall", "-q", "-j0", *folders)
    by_uv = "uv" in (python.installer, *(framework.installer for framework in evidence.frameworks))
    with_uv = "Pass --compile-bytecode to uv when you install, or " * by_uv
    if cache.state == "container":
        text = f"{with_uv or 'To spare new containers, '}compile it in the Dockerfile:"
        yield Remedy(text=text, commands=(f"RUN {command} || true",))
        return
    action = Action(
        # Under a prefix, a Python no longer sees the bytecode that it has, and what it installs or builds gets none.
        grade="opt-in" if cache.wanted else "safe",
        summary=f"Compile {counted(len(cache.folders), 'package')} to bytecode"
        + "".join(f", in {folder}" for folder in cache.wanted.values())
        + ".",
        variables=dict(cache.wanted),
        bytecode=cache.folders,
        seconds=total_seconds(stalls) or None,
    )
    steps = (command, "COMMAND") if cache.wanted else (command,)
    commands = tuple(with_variables(cache.wanted, each, shell_of(evidence)) for each in steps)
    yield Remedy(text=f"{with_uv}compile it once:" if by_uv else "Compile it once:", commands=commands, action=action)


def _shortened(packages: list[PurePath]) -> list[str]:
    """One of Python's own folders stands for its dozens of packages. Any other may hold far more than code."""
    counts = Counter(each.parent for each in packages if _PYTHONS_FOLDER.fullmatch(each.parent.name))
    return list(dict.fromkeys(str(each.parent if counts[each.parent] > 1 else each) for each in packages))


NO_BYTECODE = Cause(
    name="no-bytecode",
    doing="compiling modules that have no bytecode",
    row="compile Python source",
    process_patterns=(ProcessPattern(frame=r"^<frozen importlib._bootstrap_external>:source_to_code"),),
    subject=importing_package,
    code="no-bytecode",
    title="Python spent {time} compiling modules that have no bytecode.",
    warning_seconds=5,
    routine=True,
    cures=_cures,
    findings=_findings,
)

"""ptx-jit: the driver compiles GPU code, because a library has no machine code for this GPU."""

from collections.abc import Iterator

from msgspec.structs import replace

from wslgpu_doctor.advice.builds.advice import cure
from wslgpu_doctor.advice.builds.package_advice import code_cure, cures
from wslgpu_doctor.advice.remedies import command_for, next_step, on_windows, raise_limit, seen_from_windows
from wslgpu_doctor.binaries.binary import WINDOWS_BINARY
from wslgpu_doctor.causes.cause import Attribution, Cause
from wslgpu_doctor.causes.frames import runs_in, user_location
from wslgpu_doctor.causes.usual_finding import account, subjects
from wslgpu_doctor.cuda.library_names import family, library_title
from wslgpu_doctor.cuda.rates import SCRAP_PTX_BYTES, SECONDS_PER_MEGABYTE
from wslgpu_doctor.model import (
    FRAMEWORK_TITLES,
    MAX_CACHE_BYTES,
    Action,
    Confidence,
    Evidence,
    Finding,
    Library,
    Package,
    ProcessSnapshot,
    Recurrence,
    Remedy,
    Stall,
    runnable,
)
from wslgpu_doctor.plumbing.units import binary_size, listed, megabytes, rough_duration
from wslgpu_doctor.rules.cache_faults import cache_faults, not_kept
from wslgpu_doctor.rules.missing_code import (
    blamed_cuda,
    blamed_framework,
    broken_cudnn,
    counted_files,
    culprits,
    gpu_phrase,
    lacking_code,
    library_names,
    package_names,
    package_subject,
    predates_ampere,
    wrong_results_risk,
)

_SERIOUS_SECONDS = 5
_CONFIRM = "Measure it on that machine:"


def _recognise(snapshot: ProcessSnapshot, other: Attribution) -> Attribution | None:
    for stack in snapshot.stacks:
        if runs_in(stack.frames, "ptx-compiler"):
            caller = next((frame.module for frame in stack.frames if frame.module in snapshot.suspects), None)
            if caller is None and other.cause.generates_ptx:
                return None
            # A shared CUDA runtime loads the modules of libraries that are not on the stack.
            found = _compiling(snapshot, "certain", "Its stack was in the driver's PTX compiler.", caller)
            return found._replace(location=user_location(stack.frames))
    # py-spy shows no thread that Python did not start, and TensorFlow runs its kernels on such threads.
    busy = snapshot.activity.busy_thread
    if not (busy and snapshot.jit_compiler_mapped and snapshot.suspects) or snapshot.cache == "still":
        return None
    between_modules = snapshot.cache == "growing" and runs_in(snapshot.frames, "driver")
    if snapshot.native and any(stack.os_thread_id == busy for stack in snapshot.stacks) and not between_modules:
        return None
    if snapshot.cache == "growing" and not (other.by_stack and other.cause.generates_ptx):
        return _compiling(snapshot, "likely", "One core was busy while the driver's cache grew.")
    reason = "One core was busy, with the driver's compiler loaded and PTX to compile."
    return None if other.by_stack else _compiling(snapshot, "possible", reason)


def _compiling(
    snapshot: ProcessSnapshot, confidence: Confidence, reason: str, caller: str | None = None
) -> Attribution:
    library = caller or next(iter(snapshot.suspects), None)
    if not caller and len(snapshot.suspects) > 1:
        reason += f" The library is the likeliest of {len(snapshot.suspects)} that have PTX for this GPU."
    doing = PTX_JIT.doing + (f" for {library_title(library)}" if library else "")
    return Attribution(PTX_JIT, confidence, doing, reason, library=library, subject=library_title(library or ""))


def _findings(evidence: Evidence, stalls: list[Stall]) -> Iterator[Finding]:
    """For the start, one finding from the strongest evidence: a stall, then the binaries, then a message."""
    if finding := _observed(evidence, stalls) or _forecast(evidence) or _announced(evidence):
        yield finding
    yield from _in_packages(evidence)


PTX_JIT = Cause(
    name="ptx-jit", doing="compiling PTX", row="compile PTX", recognise=_recognise, code="ptx-jit", findings=_findings
)


def _observed(evidence: Evidence, stalls: list[Stall]) -> Finding | None:
    # A log that ends at a kernel which cannot load shows a failure, not a compile.
    if not stalls or (evidence.signals_of("no-kernel-image") and not any(stall.seconds for stall in stalls)):
        return None
    unsure = all(stall.confidence == "possible" for stall in stalls)
    return Finding(
        code="ptx-jit",
        severity="warning" if unsure else "error",
        title=_title(evidence),
        subject=subjects(PTX_JIT, stalls),
        recurs=_recurrence(evidence),
        details=tuple(_extent(evidence, stalls)),
        remedies=(*_remedies(evidence), *(next_step(evidence, _CONFIRM) if unsure else ())),
        **account(stalls),
    )


def _recurrence(evidence: Evidence) -> Recurrence | None:
    if evidence.cache is None:
        return None
    codes = {finding.code for finding in cache_faults(evidence) if finding.severity == "error"}
    return "every-start" if codes else "new-container" if evidence.in_container and not_kept(evidence) else "once"


def _extent(evidence: Evidence, stalls: list[Stall]) -> Iterator[str]:
    if not evidence.from_log:
        if names := list(dict.fromkeys(stall.library for stall in stalls if stall.library)):
            yield f"The driver compiled PTX for {listed(names)}."
        return
    yield from {stall.reason for stall in stalls if stall.unfinished}
    if (runs := len({stall.group for stall in stalls if stall.seconds})) > 1:
        yield f"The time is the sum of {runs} runs: the compiled code is not being kept."


def _announced(evidence: Evidence) -> Finding | None:
    signals = evidence.signals_of("jit-warning")
    # A compiler that has already failed will cause no stall.
    if not signals or evidence.signals_of("no-kernel-image"):
        return None
    by_versions = all(signal.details.get("reason") == "versions" for signal in signals)
    if not by_versions:
        outlook = "The warning predicts a stall, and none shows here."
    elif evidence.signals_of("gpu-ready"):
        outlook = "No stall shows here, so the compiled code may be cached, until the next driver update."
    else:
        outlook = "The log ends before the GPU is used. If the program hangs next, the driver is compiling."
    return Finding(
        code="ptx-jit",
        severity="warning",
        title=_title(evidence),
        confidence="likely" if by_versions else "possible",
        details=(outlook,),
        remedies=(*_remedies(evidence), *next_step(evidence, _CONFIRM)),
        quotes=signals[0].quotes,
    )


def _forecast(evidence: Evidence) -> Finding | None:
    libraries = culprits(evidence)
    if sum(library.ptx_bytes for library in libraries) < SCRAP_PTX_BYTES:
        return _only_if_used(evidence)
    missing = [library for library in libraries if library.missing_ptx_bytes]
    eager = [library for library in missing if not library.lazy]
    seconds = _seconds(eager)
    # A start that fails in the driver never gets as far as the stall.
    blocked = any(
        stage.group == "driver" and stage.status not in ("ok", "skipped") and stage.part != "detail"
        for stage in evidence.stages
    )
    serious = _cost(eager) >= _SERIOUS_SECONDS and not blocked
    return Finding(
        code="ptx-jit",
        severity="error" if serious else "warning",
        title=_title(evidence),
        seconds=seconds,
        basis="estimated" if seconds else "unknown",
        details=(*_at_start(evidence, missing), *_first_use(evidence)),
        remedies=_remedies(evidence, cached=not missing),
    )


def _at_start(evidence: Evidence, missing: list[Library]) -> list[str]:
    if not missing:
        return ["The compiled code is cached, so starts are fast until the next driver update. Then the stall returns."]
    sentences = []
    if eager := [library for library in missing if not library.lazy]:
        sentences.append(f"A start compiles {_amount(eager)} for {library_names(eager)}: {_time(eager)}.")
    if lazy := [library for library in missing if library.lazy]:
        sentences.append(
            f"The kernels of {library_names(lazy)} are compiled on first use: at most {_amount(lazy)}, {_time(lazy)}."
        )
    estimates = [library.estimate for library in culprits(evidence) if library.estimate]
    if not all(estimate.cache_asked for estimate in estimates):
        sentences.append("The driver would not say what it has cached, so all of it counts as missing.")
    return sentences


def _first_use(evidence: Evidence) -> list[str]:
    later = _used_later(evidence)
    return [f"Using {library_names(later)} adds up to {_amount(later)}: {_time(later)}."] if later else []


def _only_if_used(evidence: Evidence) -> Finding | None:
    """Most programs call cuDNN. Other libraries of a healthy environment hold PTX that nothing ever loads."""
    cudnn = [library for library in _used_later(evidence) if family(library.name) == "cudnn"]
    if _cost(cudnn) < _SERIOUS_SECONDS:
        return None
    return Finding(
        code="ptx-jit",
        severity="warning",
        title=f"cuDNN has no machine code for {gpu_phrase(evidence)}.",
        details=(f"The first convolution compiles up to {_amount(cudnn)}: {_time(cudnn)}.",),
        remedies=cure(evidence, evidence.framework(cudnn[0].framework) or blamed_framework(evidence)),
    )


def _used_later(evidence: Evidence) -> list[Library]:
    later = [
        library
        for library in runnable(evidence.libraries)
        if library.verdict == "jit" and library.use == "if-used" and not library.stands_apart
    ]
    noticeable = [library for library in later if library.missing_ptx_bytes >= SCRAP_PTX_BYTES]
    return sorted(noticeable, key=lambda library: -library.missing_ptx_bytes)


def _in_packages(evidence: Evidence) -> Iterator[Finding]:
    """These findings have no seconds, since no start is known to use the packages."""
    groups: dict[bool, list[Package]] = {True: [], False: []}
    for package in lacking_code(evidence, "jit"):
        if package.ptx_bytes >= SCRAP_PTX_BYTES:
            groups[_predates_gpu(counted_files(evidence, package))].append(package)
    for outdated, packages in groups.items():
        if packages:
            yield _of_packages(evidence, packages, outdated)


def _predates_gpu(files: list[Library]) -> bool:
    """A build that knows this GPU may still leave some kernels as PTX, for one generation and all after it."""
    return sum(each.jit_modules for each in files if not each.native_modules) >= sum(
        each.native_modules for each in files
    )


def _of_packages(evidence: Evidence, packages: list[Package], outdated: bool) -> Finding:
    libraries = [each for package in packages for each in counted_files(evidence, package) if each.verdict == "jit"]
    missing = [library for library in libraries if library.missing_ptx_bytes]
    remedies = cures([code_cure(evidence, package) for package in packages])
    if evidence.python and _can_warm(evidence) and not all(package.wheel for package in packages):
        warm = command_for(
            evidence, "wslgpu-doctor", "warm", "--python", evidence.python.wrapper or evidence.python.path
        )
        remedies += (Remedy(label="Meanwhile", commands=(warm,)),)
    lack = f"no machine code for {gpu_phrase(evidence)}" if outdated else "some kernels that are compiled if used"
    serious = outdated and bool(missing)
    return Finding(
        code="ptx-jit",
        severity="warning" if serious else "info",
        title=f"{package_names(packages)} {'has' if len(packages) == 1 else 'have'} {lack}."
        + ("" if missing else " The compiled code is cached, until the next driver update."),
        subject=package_subject(packages),
        details=(f"If used, up to {_amount(missing)} is compiled: {_time(missing)}.",) if missing else (),
        remedies=remedies if serious else (),
    )


def _missing_bytes(libraries: list[Library]) -> int:
    return sum(library.missing_ptx_bytes for library in libraries)


def _amount(libraries: list[Library]) -> str:
    return f"{megabytes(_missing_bytes(libraries))} of PTX"


def _seconds(libraries: list[Library]) -> float | None:
    timed = [library.estimate.seconds for library in libraries if library.estimate and library.estimate.seconds]
    return sum(timed) if timed and len(timed) == len(libraries) else None


def _cost(libraries: list[Library]) -> float:
    return _seconds(libraries) or _missing_bytes(libraries) / 1e6 * SECONDS_PER_MEGABYTE[0]


def _time(libraries: list[Library]) -> str:
    if seconds := _seconds(libraries):
        return f"about {rough_duration(seconds)}"
    low, high = (_missing_bytes(libraries) / 1e6 * rate for rate in SECONDS_PER_MEGABYTE)
    span = f"{low / 60:.0f} to {high / 60:.0f} min" if low >= 60 else f"{rough_duration(low)} to {rough_duration(high)}"
    return f"typically {span}, unless it is cached"


def _title(evidence: Evidence) -> str:
    """The risk of wrong results is in the title, since short screens and `speedup` show nothing else."""
    return " ".join((_lack(evidence), *wrong_results_risk(evidence)))


def _lack(evidence: Evidence) -> str:
    gpu = gpu_phrase(evidence)
    if framework := blamed_framework(evidence):
        title = FRAMEWORK_TITLES[framework.name]
        cuda = blamed_cuda(evidence)
        if cuda and predates_ampere(evidence):
            return f"This {title} loads CUDA {cuda}, which has no machine code for {gpu}."
        return f"This {title} has no machine code for {gpu}."
    if libraries := culprits(evidence):
        return f"{library_names(libraries)} {'has' if len(libraries) == 1 else 'have'} no machine code for {gpu}."
    return f"This program has no machine code for {gpu}."


def _remedies(evidence: Evidence, *, cached: bool = False) -> tuple[Remedy, ...]:
    cures = cure(evidence, blamed_framework(evidence))
    if _compiles_in_vain(evidence):
        return cures
    # A program that compiles at all may go on to cuDNN, which alone outgrows the default limit.
    room = raise_limit(evidence, "Meanwhile")
    if cached:
        return (*cures, replace(room, extra=True)) if room.action else cures
    if not _can_warm(evidence):
        return (*cures, replace(room, text="Let the driver keep what it compiles, so that only one start is slow:"))
    if pid := evidence.program and evidence.program.attached_pid:
        text = "Compile the rest on the other cores. The program uses the results as they arrive:"
        return (Remedy(label="Now", text=text, commands=(f"wslgpu-doctor warm --pid {pid}",)), *cures)
    # A log may come from any machine, so only a report made here can name the paths.
    options = [word for library in _without_framework(evidence) for word in ("--library", library.path)]
    if evidence.python and blamed_framework(evidence):
        options = ["--python", evidence.python.wrapper or evidence.python.path, *options]
    action = room.action or Action(grade="safe")
    limit = f", under a limit of {binary_size(MAX_CACHE_BYTES)}" if room.action else ""
    summary = f"Compile ahead what the driver's cache lacks{limit}."
    action = replace(action, summary=summary, warm=not evidence.from_log)
    steps = (room.commands[0], command_for(evidence, "wslgpu-doctor", "warm", *options))
    # Windows PowerShell has no &&.
    commands = steps if on_windows(evidence) else (" && ".join(steps),)
    # With a broken cuDNN, a quick start would look like a cure, so only -v offers warming.
    return (*cures, replace(room, action=action, commands=commands, extra=broken_cudnn(evidence) is not None))


def _can_warm(evidence: Evidence) -> bool:
    """Seen from WSL or in a log, a Windows environment has no path that `warm` could be given."""
    return not on_windows(evidence) or seen_from_windows(evidence)


def _compiles_in_vain(evidence: Evidence) -> bool:
    """What is compiled would fail to run all the same, or compute wrongly."""
    unfit = any(library.verdict == "cannot-run" and library.use == "start" for library in evidence.libraries)
    failed = any(not signal.doubtful for signal in evidence.signals_of("no-kernel-image", "wrong-result"))
    return failed or (unfit and not culprits(evidence))


def _without_framework(evidence: Evidence) -> list[Library]:
    """Those that `warm` would not find by itself. It follows their dependencies, so those need no naming."""
    pulled_in = {dependency.path for dependency in evidence.dependencies}
    loose = [each for each in culprits(evidence) if not each.framework and each.path not in pulled_in]
    return [library for library in loose if seen_from_windows(evidence) or not WINDOWS_BINARY.search(library.path)]

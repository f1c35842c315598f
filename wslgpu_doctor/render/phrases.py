"""The wording that the text, Markdown and HTML formats share."""

from collections.abc import Sequence

from msgspec.structs import replace

from wslgpu_doctor.model import (
    FRAMEWORK_TITLES,
    Cache,
    Dependency,
    Driver,
    Finding,
    Framework,
    Gpu,
    Host,
    Library,
    Overhead,
    Package,
    Remedy,
    Report,
    Stage,
)
from wslgpu_doctor.plumbing.units import binary_size, counted, duration, listed, megabytes, rough_duration

_SLOW_SECONDS = 10
_UNLINKABLE = "its device-linked code does not fit"
_SIDES = {"linux": "In Linux", "powershell": "In PowerShell", "docker-host": "Outside the container"}


def stage_seconds(stage: Stage) -> float:
    """The length of its bar: what it took, or else what it would take."""
    return stage.seconds if stage.seconds is not None else stage.estimated_seconds or 0


def is_drawn(stage: Stage) -> bool:
    """Whether the stage is shown without -v."""
    if stage.status == "skipped":
        return bool(stage.note or stage.estimated_seconds)
    return stage.part != "detail" or stage.status != "ok" or stage_seconds(stage) >= _SLOW_SECONDS


def stage_tone(stage: Stage) -> str:
    if stage.status not in ("ok", "skipped"):
        return "error"
    return "steady" if stage.part == "steady" else "warning" if stage_seconds(stage) >= _SLOW_SECONDS else "info"


def stage_time(stage: Stage) -> str:
    if stage.seconds is not None and stage.basis == "measured":
        return duration(stage.seconds)
    return f"~{rough_duration(seconds)}" if (seconds := stage_seconds(stage)) else ""


def stage_note(stage: Stage) -> str:
    # The ~ before its time says already that an estimate stands in for it.
    predicted = stage.seconds is None and stage.estimated_seconds and stage.note
    parts = [] if stage.status == "ok" or predicted else [stage.status.replace("-", " ")]
    if stage.seconds is not None and stage.estimated_seconds:
        parts.append(f"estimated {rough_duration(stage.estimated_seconds)}")
    return ": ".join(filter(None, [", ".join(parts), stage.note]))


def stage_groups(stages: Sequence[Stage]) -> dict[str, list[Stage]]:
    groups: dict[str, list[Stage]] = {}
    for stage in with_loads_together(stages):
        groups.setdefault(stage.group, []).append(stage)
    return groups


def with_loads_together(stages: Sequence[Stage]) -> list[Stage]:
    """A trace sees that a library was loaded, but not how long that took. Such loads share one row."""
    loads = [
        each
        for each in stages
        if (each.kind, each.part, each.status, each.seconds) == ("load", "detail", "ok", None) and not each.group
    ]
    if len(loads) < 2:
        return list(stages)
    names = listed([each.name.removeprefix("load ") for each in loads])
    together = replace(loads[0], name=f"load {len(loads)} libraries", note=names)
    return [together if each is loads[0] else each for each in stages if each not in loads[1:]]


def sureness(finding: Finding) -> str:
    words = {"certain": "", "likely": "The cause is likely, not measured.", "possible": "Possible, not proven."}
    return words[finding.confidence]


def remedy_text(remedy: Remedy) -> str:
    if remedy.side is None:
        return remedy.text
    side = _SIDES[remedy.side]
    if remedy.commands:
        return f"{remedy.text.rstrip(':.')}. {side}:" if remedy.text else f"{side}:"
    return f"{side}: {remedy.text}"


def library_cost(library: Library) -> str:
    """What the verdict means for this library, in a few words."""
    if library.verdict is None:
        return " ".join(library.architectures)
    if library.spare:
        return "not the one that is loaded"
    if library.verdict == "cannot-run":
        return _UNLINKABLE if library.compiles else f"has only {' '.join(library.architectures)}"
    if library.verdict == "native":
        return ""
    estimate = library.estimate
    when = "if used" if library.use != "start" else "as used" if library.lazy else "at start"
    if estimate and not estimate.missing_modules:
        return "cached"
    if estimate and estimate.seconds:
        bound = "at most " if library.lazy else ""
        return f"{bound}~{rough_duration(estimate.seconds)} {when}, {binary_size(estimate.cache_bytes)} cache"
    return f"compiled {when}"


def library_ptx(library: Library) -> str:
    return megabytes(library.ptx_bytes) if library.verdict == "jit" else ""


def package_row(package: Package, report: Report) -> tuple[str, str, str, str]:
    """Its name, its verdict, the PTX to compile, and what that means."""
    files = package.files(report.libraries)
    compiled = [each for each in files if each.verdict == "jit" and each.use == package.use and not each.spare]
    if report.compute_capability is None:
        meaning = " ".join(package.architectures)
    elif package.use == "optional":
        meaning = "optional"
    elif package.verdict == "cannot-run":
        unlinkable = any(each.compiles for each in files if each.verdict == "cannot-run")
        meaning = _UNLINKABLE if unlinkable else f"only for {_capabilities(package.architectures)}"
    elif compiled and all(each.estimate and not each.estimate.missing_modules for each in compiled):
        meaning = "cached"
    elif compiled:
        meaning = "compiled " + ("if used" if package.use != "start" else "as used" if compiled[0].lazy else "at start")
    else:
        spare = sum(each.spare for each in files)
        meaning = f"{counted(spare, 'file')} for other GPUs or CUDAs" if spare else ""
    if package.verdict != "cannot-run" and package.missing:
        meaning = _joined(compiled and meaning, f"lacks {package.missing[0].name}")
    # Wheels of one release differ in this, and it decides which to install.
    built = [package.windows and "Windows", package.cuda_version and f"CUDA {package.cuda_version.partition('.')[0]}"]
    meaning = _joined(*built, meaning) if package.wheel else meaning
    return (
        package.title,
        package.verdict or "",
        megabytes(package.ptx_bytes) if compiled and package.ptx_bytes else "",
        meaning,
    )


def _capabilities(architectures: tuple[str, ...]) -> str:
    """sm_86 is 8.6."""
    digits = ("".join(filter(str.isdigit, name)) for name in architectures)
    return " ".join(dict.fromkeys(f"{number[:-1]}.{number[-1:]}" for number in digits))


def unread_files(report: Report) -> str:
    skipped = sum(each.skipped for each in report.unreadable)
    counts = (("skipped", skipped), ("unreadable", len(report.unreadable) - skipped))
    return _joined(*(f"{counted(count, 'file')} {state}" for state, count in counts if count))


def dependency_rows(report: Report) -> list[tuple[str, str]]:
    rows = [(each.name, dependency_place(each)) for each in report.dependencies]
    for package in report.packages:
        rows += [(f"{each.name} for {package.name}", dependency_place(each)) for each in package.dependencies]
    return rows


def library_modules(library: Library) -> str:
    held = f"{library.machine_code_entries} machine code and {library.ptx_entries} PTX entries"
    if library.verdict is None:
        return held
    return (
        f"modules: {library.native_modules} native, {library.jit_modules} to compile, "
        f"{library.unusable_modules} for other GPUs; {held}"
    ) + (f"; {megabytes(library.linked_ptx_bytes)} of the PTX is device-linked" if library.linked_ptx_bytes else "")


def generated_kernels(library: Library) -> str:
    if not library.generated_jit_modules:
        return ""
    size = megabytes(library.generated_ptx_bytes)
    return f"{library.generated_jit_modules} generated kernels ({size} of PTX) are each compiled on first use"


def dependency_place(dependency: Dependency) -> str:
    if dependency.path is None:
        return "not found" if dependency.required else "not found (optional)"
    shadows = f"; shadows {', '.join(dependency.shadows)}" if dependency.shadows else ""
    return f"{dependency.path} ({dependency.found_by}{shadows})"


def overhead_value(value: float, unit: str) -> str:
    if unit != "s":
        return f"{value / 1e9:.1f} GB/s"
    return f"{value * 1e6:.1f} µs" if value < 0.001 else duration(value)


def overhead_spread(overhead: Overhead) -> str:
    low, high = (overhead_value(value, overhead.unit) for value in (overhead.lower_quartile, overhead.upper_quartile))
    return f"{low} to {high}"


def facts(report: Report) -> list[tuple[str, str]]:
    """The set-up, as label and value."""
    rows = [("Subject", report.subject), ("Host", _host(report.host) if report.host else "")]
    rows += [("GPU", _gpu(gpu)) for gpu in report.gpus]
    rows.append(("Driver", _driver(report.driver) if report.driver else ""))
    if python := report.python:
        rows.append(("Python", f"{python.version}, {python.kind}, {python.path}"))
    rows += [(FRAMEWORK_TITLES[framework.name], _framework(framework)) for framework in report.frameworks]
    rows.append(("Cache", _cache(report.cache) if report.cache else ""))
    if program := report.program:
        rows.append(("Program", f"exit status {program.exit_status} after {duration(program.seconds)}"))
    rows += [("Variable", f"{name}={value}") for name, value in report.variables.items()]
    return [(label, value) for label, value in rows if value]


def _joined(*parts: object) -> str:
    return ", ".join(str(part) for part in parts if part)


def _host(host: Host) -> str:
    return _joined(
        host.title,
        host.distribution,
        host.kernel and f"kernel {host.kernel}",
        host.cores and f"{host.cores} cores",
        host.memory_bytes and binary_size(host.memory_bytes),
    )


def _gpu(gpu: Gpu) -> str:
    return _joined(
        gpu.name,
        gpu.capability and f"compute capability {gpu.capability}",
        gpu.memory_total and binary_size(gpu.memory_total),
        gpu.memory_free is not None and f"{binary_size(gpu.memory_free)} free",
        gpu.driver_model and f"{gpu.driver_model} driver model",
        gpu.visible is False and "hidden from CUDA",
    )


def _driver(driver: Driver) -> str:
    return _joined(
        driver.version,
        driver.cuda_ceiling and f"runs CUDA up to {driver.cuda_ceiling} (a ceiling, not what programs load)",
        driver.module_loading and f"{driver.module_loading} loading",
        driver.library,
    )


def _framework(framework: Framework) -> str:
    return _joined(
        framework.version,
        framework.has_cuda is False and "CPU only",
        framework.cuda_version and f"CUDA {framework.cuda_version}",
        framework.cudnn_version and f"cuDNN {framework.cudnn_version}",
    )


def _cache(cache: Cache) -> str:
    return _joined(
        cache.path,
        f"{binary_size(cache.used_bytes)} used of {binary_size(cache.limit_bytes)}",
        cache.limit_setting is None and "the default limit",
        cache.disabled and "disabled",
        not cache.writable and "not writable",
    )

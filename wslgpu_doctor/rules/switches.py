"""Variables and driver settings that slow a start, and what the driver's own figures mean."""

from collections.abc import Iterator

from wslgpu_doctor.advice.remedies import REMOVE_IT, unsetting
from wslgpu_doctor.model import FRAMEWORK_TITLES, Evidence, Finding, Remedy, version_numbers
from wslgpu_doctor.plumbing.units import duration
from wslgpu_doctor.rules.common import quotes_of
from wslgpu_doctor.rules.missing_code import culprits

_SLOW_INIT_SECONDS = 2
_KERNELS_PER_STEP = 1000


def jit_switches(evidence: Evidence) -> Iterator[Finding]:
    probed = ("The stages here were timed without it.",) if evidence.source == "diagnose" else ()
    if name := _switched_on(evidence, "CUDA_FORCE_PTX_JIT", "CUDA_FORCE_JIT"):
        yield Finding(
            code="forced-jit",
            severity="error",
            title=f"{name}=1 makes the driver ignore all machine code.",
            details=("Libraries with PTX compile for minutes, and those without fail with no kernel image.", *probed),
            remedies=(unsetting(evidence, name, text=REMOVE_IT),),
        )
    refused = evidence.signals_of("jit-disabled")
    name = _switched_on(evidence, "CUDA_DISABLE_PTX_JIT", "CUDA_DISABLE_JIT")
    if name or refused:
        name = name or "CUDA_DISABLE_PTX_JIT"
        yield Finding(
            code="jit-disabled",
            severity="error" if refused or culprits(evidence) else "warning",
            title=f"{name}=1 forbids compiling, so code that is neither native nor cached fails to load.",
            details=probed,
            quotes=quotes_of(refused),
            remedies=(unsetting(evidence, name, text=REMOVE_IT),),
        )


def eager_loading(evidence: Evidence) -> Iterator[Finding]:
    names = [
        name for name in ("CUDA_MODULE_LOADING", "CUDA_MODULE_DATA_LOADING") if evidence.variables.get(name) == "EAGER"
    ]
    versions = [version_numbers(each.cuda_version) for each in evidence.frameworks if each.cuda_version]
    # Before CUDA 11.7 everything loads eagerly anyway.
    if names and (not versions or max(versions) >= (11, 7)):
        yield Finding(
            code="eager-loading",
            severity="warning",
            title=f"{names[0]}=EAGER loads every kernel of every library at the start.",
            details=("That adds seconds and takes GPU memory; by default a kernel loads when it is first used.",),
            remedies=(unsetting(evidence, *names, text=REMOVE_IT),),
        )


def launch_blocking(evidence: Evidence) -> Iterator[Finding]:
    if _switched_on(evidence, "CUDA_LAUNCH_BLOCKING"):
        yield Finding(
            code="launch-blocking",
            severity="warning",
            title="CUDA_LAUNCH_BLOCKING=1 makes the program wait for every kernel. It is meant for debugging.",
            remedies=(unsetting(evidence, "CUDA_LAUNCH_BLOCKING", text=REMOVE_IT),),
        )


def lacks_persistence(evidence: Evidence) -> bool:
    """Whether persistence mode is off where it could be on: WSL cannot set it."""
    return not evidence.on_wsl and evidence.gpu is not None and evidence.gpu.persistence_mode is False


def persistence_off(evidence: Evidence) -> Iterator[Finding]:
    if not lacks_persistence(evidence):
        return
    seconds = sum(
        stage.seconds or 0 for stage in evidence.stages if stage.kind == "driver-init" and stage.status == "ok"
    )
    slow = seconds >= _SLOW_INIT_SECONDS
    remedy = Remedy(
        text="Turn it on until the next restart:",
        commands=("sudo nvidia-smi -pm 1",),
        side="docker-host" if evidence.in_container else None,
    )
    yield Finding(
        code="persistence-off",
        severity="warning" if slow else "info",
        title="Persistence mode is off, so the driver may set the GPU up anew for each program"
        + (f"; that took {duration(seconds)}." if seconds else "."),
        seconds=seconds if slow else None,
        basis="measured" if slow else "unknown",
        confidence="likely" if slow else "certain",
        remedies=(remedy,) if slow else (),
    )


def driver_ceiling(evidence: Evidence) -> Iterator[Finding]:
    ceiling = evidence.driver.cuda_ceiling if evidence.driver else None
    for framework in evidence.frameworks:
        loads = version_numbers(framework.cuda_version or "")[:2]
        if ceiling and loads and loads < version_numbers(ceiling)[: len(loads)]:
            yield Finding(
                code="cuda-ceiling",
                severity="info",
                cleared=True,
                title=f"The driver is new enough. Its CUDA {ceiling} is a ceiling; "
                f"{FRAMEWORK_TITLES[framework.name]} loads its own {'.'.join(map(str, loads))}.",
            )
            return


def launch_overhead(evidence: Evidence) -> Iterator[Finding]:
    medians = {overhead.name: overhead.median for overhead in evidence.overheads}
    if "launch" not in medians or "launch and sync" not in medians:
        return
    details = [
        "A model whose kernels run for less than that is held back by launching, not by the GPU.",
        f"Each wait for a result, such as .item(), costs {duration(medians['launch and sync'])}.",
        "Larger batches, fused kernels and CUDA graphs all mean fewer launches.",
    ]
    if evidence.on_wsl:
        details.append("Under WSL2, turn on hardware-accelerated GPU scheduling in Windows' graphics settings.")
    yield Finding(
        code="launch-overhead",
        severity="info",
        title=f"A launch costs {duration(medians['launch'])}, so a step of {_KERNELS_PER_STEP:,} small kernels "
        f"takes at least {duration(medians['launch'] * _KERNELS_PER_STEP)}.",
        details=tuple(details),
    )


def _switched_on(evidence: Evidence, *names: str) -> str | None:
    """The name of a switch that is 1. Where it has two names, the first that is set decides."""
    name = next((name for name in names if name in evidence.variables), None)
    return name if name and evidence.variables[name].strip() == "1" else None

"""A CUDA library is missing or of the wrong version, or the framework has no CUDA at all."""

import re
import shlex
from collections.abc import Iterator

from msgspec.structs import replace

from wslgpu_doctor.advice.builds.advice import cure
from wslgpu_doctor.advice.driver import update_driver
from wslgpu_doctor.advice.remedies import (
    folders_with,
    next_step,
    on_windows,
    pip_install,
    seen_from_windows,
    shell_of,
    unsetting,
)
from wslgpu_doctor.cuda.error_codes import JIT_COMPILER
from wslgpu_doctor.model import (
    FRAMEWORK_TITLES,
    Dependency,
    Evidence,
    Finding,
    Framework,
    Remedy,
    Signal,
    version_numbers,
)
from wslgpu_doctor.model.signals import detail
from wslgpu_doctor.plumbing.shell_syntax import path_prepending
from wslgpu_doctor.plumbing.units import listed
from wslgpu_doctor.rules.common import (
    DRIVER_FAULTS,
    NoGpu,
    all_doubtful,
    confidence_of,
    driver_failed,
    quotes_of,
    source_framework,
)
from wslgpu_doctor.rules.missing_code import gpu_phrase

_MOST_NAMES = 3
_DROPPED_ON_WINDOWS = {
    "tensorflow": "Its GPU builds for native Windows end at 2.10. Later releases use a GPU only in WSL2.",
    "jax": "Its builds for native Windows have no CUDA. Those for WSL2 do.",
}


def missing_library(evidence: Evidence) -> Iterator[Finding]:
    faults = driver_failed(evidence)
    signals = [signal for signal in evidence.signals_of("missing-library") if not (signal.doubtful and faults)]
    # A missing libcuda is reported as no-driver.
    absent = [
        each for each in evidence.dependencies if each.path is None and each.required and each.name != "libcuda.so.1"
    ]
    # TensorFlow lists a GPU only once it has opened every library, and that outranks what its files suggest.
    if _tensorflow_found_gpu(evidence):
        absent = [each for each in absent if "tensorflow" not in each.needed_by]
    if not signals and not absent:
        return
    names = list(dict.fromkeys([*(each.name for each in absent), *(each.subject for each in signals if each.subject)]))
    # From Linux, the PATH of Windows is seen in part at best.
    doubtful = on_windows(evidence) and not seen_from_windows(evidence) if absent else all_doubtful(signals)
    framework = source_framework(evidence, signals)
    yield NoGpu(
        code="missing-library",
        severity="warning" if doubtful or faults else "error",
        title=_missing_title(framework, names),
        confidence="possible" if doubtful else "certain",
        details=tuple(_missing_details(evidence, signals, absent, names)),
        remedies=_missing_remedies(evidence, framework, absent, names),
        quotes=quotes_of(signals),
    )


def _tensorflow_found_gpu(evidence: Evidence) -> bool:
    looked = any((each.group, each.kind, each.status) == ("tensorflow", "discovery", "ok") for each in evidence.stages)
    unused = any(signal.group == "tensorflow" for signal in evidence.signals_of("gpu-not-used"))
    return looked and not unused


def _missing_title(framework: Framework | None, names: list[str]) -> str:
    who = FRAMEWORK_TITLES[framework.name] if framework else "The program"
    if not names:
        return f"{who} cannot load a CUDA library, and does not say which."
    return f"{who} cannot load {listed(names, _MOST_NAMES)}."


def _missing_details(
    evidence: Evidence, signals: list[Signal], absent: list[Dependency], names: list[str]
) -> Iterator[str]:
    if named := detail(signals, "named"):
        yield f"The message blames {named}, which is there: it needs the missing file."
    if any(signal.details.get("reason") == "runtime" for signal in signals) and all_doubtful(signals):
        yield 'The message says "drivers", and is printed when the CUDA runtime is not found.'
    if "cudnn_cnn_infer64_8.dll" in names:
        yield "If that file is there, what is missing is usually zlibwapi.dll, which it needs."
    if elsewhere := [path for each in absent for path in each.elsewhere]:
        yield f"Installed, but of another version or where the loader does not look: {listed(elsewhere[:_MOST_NAMES])}."
    old_cuda = any(re.search(r"cudart(\.so\.|64_)(8|9|10)", name) for name in names)
    if old_cuda and version_numbers(evidence.compute_capability or "") >= (8,):
        yield f"Do not install the old CUDA that it asks for: that has no machine code for {gpu_phrase(evidence)}."


def _missing_remedies(
    evidence: Evidence, framework: Framework | None, absent: list[Dependency], names: list[str]
) -> tuple[Remedy, ...]:
    if names == ["libcuda.so"]:
        return _unversioned_driver(evidence)
    # It is a part of the driver, so no framework brings it.
    if names == [JIT_COMPILER]:
        return update_driver(evidence)
    if names == ["libnvrtc.so"]:
        text = "cuDNN 8 asks for it without a version. Beside the environment's libnvrtc.so.VERSION, add that name:"
        link = "find \"${CONDA_PREFIX:-$VIRTUAL_ENV}\" -name 'libnvrtc.so.*' -execdir ln -s {} libnvrtc.so ';' -quit"
        return (Remedy(text=text, commands=(link,)),)
    if names == ["zlibwapi.dll"]:
        return (Remedy(text="cuDNN 8 needs zlib: put the 64-bit zlibwapi.dll in a folder on PATH."),)
    folders = folders_with(evidence, absent)
    if folders and seen_from_windows(evidence):
        return (Remedy(text="Put their folder on PATH:", commands=(path_prepending(folders, shell_of(evidence)),)),)
    if on_windows(evidence):
        return _on_windows(evidence, framework)
    if folders:
        command = f'export LD_LIBRARY_PATH={shlex.quote(":".join(folders))}"${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"'
        return (Remedy(text="Show the loader where they are:", commands=(command,)),)
    if framework:
        remedies = (*_shadowing(evidence, framework), *cure(evidence, framework))
    else:
        remedies = (Remedy(text="Install that release of the library, and put its folder on LD_LIBRARY_PATH."),)
    if evidence.from_log:
        remedies += next_step(evidence, "List what the loader finds, and what it does not:", "wslgpu-doctor inspect -v")
    return remedies


def _on_windows(evidence: Evidence, framework: Framework | None) -> tuple[Remedy, ...]:
    if framework and framework.name == "torch":
        text = "PyTorch brings its own CUDA files. If that one is there, install Microsoft's Visual C++ runtime:"
        runtime = Remedy(label="Try", text=text, commands=("winget install Microsoft.VCRedist.2015+.x64",))
        return (runtime, *cure(evidence, framework))
    text = "Install the CUDA and cuDNN releases that the file names ask for, and put their DLLs' folders on PATH."
    return (*cure(evidence, framework), Remedy(label="Or", text=text)) if framework else (Remedy(text=text),)


def _unversioned_driver(evidence: Evidence) -> tuple[Remedy, ...]:
    path = "LIBRARY_PATH" if detail(evidence.signals_of("missing-library"), "reason") == "linker" else "LD_LIBRARY_PATH"
    command = f'export {path}=/usr/lib/wsl/lib"${{{path}:+:${path}}}"'
    on_wsl = Remedy(text="Under WSL the file is in the driver's folder:", commands=(command,))
    link = 'd=$(ldconfig -p | awk \'/libcuda.so.1 /{print $NF; exit}\'); sudo ln -s "$d" "${d%.1}"'
    elsewhere = Remedy(text="On native Linux, link that name to the driver:", commands=(link,))
    if evidence.host is None:
        return (on_wsl, replace(elsewhere, label="Or"))
    return (on_wsl if evidence.on_wsl else elsewhere,)


def _shadowing(evidence: Evidence, framework: Framework | None) -> tuple[Remedy, ...]:
    """PyTorch and JAX bring their own libraries, so a failure to load usually means that others got in first."""
    may_be_set = evidence.from_log or bool(evidence.variables.get("LD_LIBRARY_PATH"))
    brings_own = framework is not None and framework.name != "tensorflow"
    text = "A CUDA on LD_LIBRARY_PATH is taken before the one that pip installed:"
    unset = unsetting(evidence, "LD_LIBRARY_PATH", text=text, label="Try")
    return (unset,) if may_be_set and brings_own and not on_windows(evidence) else ()


def library_outdated(evidence: Evidence) -> Iterator[Finding]:
    if signals := evidence.signals_of("library-outdated"):
        framework = source_framework(evidence, signals)
        names = listed(list(dict.fromkeys(signal.subject for signal in signals)))
        yield NoGpu(
            code="missing-library",
            severity="error",
            title=f"The {names} that loads is older than the program accepts.",
            remedies=(*_shadowing(evidence, framework), *cure(evidence, framework))
            if framework
            else (Remedy(text="Two releases of CUDA are mixed. Leave only the program's own on LD_LIBRARY_PATH."),),
            quotes=quotes_of(signals),
        )


def cudnn_mismatch(evidence: Evidence) -> Iterator[Finding]:
    signals = evidence.signals_of("cudnn-mismatch")
    framework = source_framework(evidence, signals)
    loaded, needed = detail(signals, "loaded"), detail(signals, "needed")
    details: tuple[str, ...] = ("It needs the same major version, and at least the same minor one.",)
    if older := _older_cudnn(evidence):
        framework, cudnn = older
        loaded, needed = cudnn.version, framework.cudnn_version
        details += (f"The loader takes {cudnn.path} ({cudnn.found_by}).",)
    elif not signals:
        return
    who = FRAMEWORK_TITLES[framework.name] if framework else "The program"
    yield NoGpu(
        code="cudnn-mismatch",
        severity="error",
        title=f"{who} was built for cuDNN {needed}, and loads {loaded}."
        if loaded and needed
        else f"{who} loads a cuDNN that it was not built for.",
        details=details,
        remedies=(*_shadowing(evidence, framework), _install_cudnn(evidence, framework, needed)),
        quotes=quotes_of(signals),
    )


def _older_cudnn(evidence: Evidence) -> tuple[Framework, Dependency] | None:
    for framework in evidence.frameworks:
        needed = version_numbers(framework.cudnn_version or "")[:2]
        for each in evidence.dependencies:
            loaded = version_numbers(each.version or "")[:2] if each.name.startswith("libcudnn.so") else ()
            # Another major version has another file name, and so belongs to another framework.
            if len(loaded) == 2 and loaded[:1] == needed[:1] and loaded < needed:
                return framework, each
    return None


def _install_cudnn(evidence: Evidence, framework: Framework | None, needed: str | None) -> Remedy:
    version = version_numbers(needed or "")[:2]
    cuda = version_numbers(framework.cuda_version or "")[:1] if framework else ()
    # NVIDIA's wheels begin with cuDNN 8.5, and CUDA 12 with cuDNN 8.8.
    if not cuda and (8, 5) <= version < (8, 8):
        cuda = (11,)
    # JAX took up cuDNN 9 after it left CUDA 11, and names its plugin when it is on 13.
    elif not cuda and version >= (9,) and framework and framework.name == "jax":
        cuda = (12,)
    # Most TensorFlows on CUDA 11 do not look where pip puts it.
    unseen = on_windows(evidence) or (cuda == (11,) and framework is not None and framework.name == "tensorflow")
    if len(version) == 2 and version >= (8, 5) and cuda and not unseen:
        requirement = f"nvidia-cudnn-cu{cuda[0]}>={version[0]}.{version[1]},<{version[0] + 1}"
        return Remedy(text="Install a cuDNN that fits:", commands=(pip_install(evidence, requirement),))
    path = "PATH" if on_windows(evidence) else "LD_LIBRARY_PATH"
    return Remedy(text=f"Install cuDNN {needed or 'of the version that it was built for'}, and put it first on {path}.")


def cpu_only_build(evidence: Evidence) -> Iterator[Finding]:
    signals = evidence.signals_of("cpu-only-build")
    # JAX says that its build lacks CUDA whenever its CUDA plugin fails to start.
    if evidence.signals_of("missing-library", "library-outdated", "cudnn-mismatch", *DRIVER_FAULTS):
        signals = [signal for signal in signals if not signal.doubtful]
    builds = [framework for framework in evidence.frameworks if framework.has_cuda is False]
    if not signals and not builds:
        return
    framework = builds[0] if builds else source_framework(evidence, signals)
    titles = [FRAMEWORK_TITLES[each.name] for each in builds or filter(None, [framework])] or ["program"]
    dropped = _DROPPED_ON_WINDOWS.get(framework.name) if framework and on_windows(evidence) else None
    # Beside a framework that has CUDA, one without is often there on purpose, to load data or write logs.
    on_purpose = not signals and any(each.has_cuda for each in evidence.frameworks)
    # So is one that runs a program on a machine with no GPU.
    on_purpose |= not signals and evidence.program is not None and not evidence.gpus
    # A traced program that has such a build runs on the CPU for that reason, on purpose or not.
    yield (Finding if on_purpose and evidence.program is None else NoGpu)(
        code="cpu-only-build",
        severity="info" if on_purpose else "error",
        title=f"This {listed(titles)} {'were' if len(titles) > 1 else 'was'} built without CUDA, for the CPU only.",
        confidence="certain" if builds else confidence_of(signals),
        details=(dropped,) if dropped else (),
        remedies=() if on_purpose else cure(evidence, framework),
        quotes=quotes_of(signals),
    )

"""Which libraries and which framework lack machine code for the GPU, in the words that the findings share."""

import re

from wslgpu_doctor.cuda.variables import CUDNN_TUNING
from wslgpu_doctor.model import Evidence, Framework, Library, Package, Verdict, runnable, version_numbers
from wslgpu_doctor.plumbing.units import listed

_MOST_NAMES = 4


def culprits(evidence: Evidence) -> list[Library]:
    """The libraries whose PTX every start depends on."""
    return [library for library in runnable(evidence.libraries) if library.verdict == "jit" and library.use == "start"]


def unsupported(library: Library) -> bool:
    """It was built for older GPUs alone, so nobody has tested what the driver compiles from its PTX."""
    return library.verdict == "jit" and library.use != "optional" and library.jit_modules > library.native_modules


def broken_cudnn(evidence: Evidence) -> Library | None:
    """Compiled from its PTX, cuDNN 7's IMPLICIT_PRECOMP_GEMM reports success and writes nothing (seen on an H200)."""
    checked = any((stage.name, stage.status) == ("check convolutions", "ok") for stage in evidence.stages)
    if checked or evidence.variables.get(CUDNN_TUNING) == "0" or not predates_ampere(evidence):
        return None
    old = (each for each in runnable(evidence.libraries) if re.match(r"libcudnn\.so\.7|cudnn64_7\.", each.name))
    return next((each for each in old if each.framework and unsupported(each)), None)


def lacking_code(evidence: Evidence, verdict: Verdict) -> list[Package]:
    """The packages with this verdict that no framework or start loads. A wheel that was named is never optional."""
    packages = [
        package
        for package in evidence.packages
        if package.verdict == verdict
        and (package.use == "if-used" or (package.wheel and verdict == "cannot-run"))
        and any(each.stands_apart and each.verdict == verdict for each in counted_files(evidence, package))
    ]
    # The cure for a package brings other CUDA libraries with it.
    replaced = {each.name for package in packages for each in package.dependencies}
    return [
        package
        for package in packages
        if not (package.cuda_libraries and any(each.name in replaced for each in package.files(evidence.libraries)))
    ]


def counted_files(evidence: Evidence, package: Package) -> list[Library]:
    return [each for each in package.files(evidence.libraries) if each.use == package.use]


def package_names(packages: list[Package]) -> str:
    return listed(list(dict.fromkeys(package.title for package in packages)), _MOST_NAMES - 1)


def package_subject(packages: list[Package]) -> str:
    return listed(list(dict.fromkeys(package.name for package in packages)), _MOST_NAMES - 1)


def blamed_framework(evidence: Evidence) -> Framework | None:
    if libraries := culprits(evidence):
        return evidence.framework(next(filter(None, (library.framework for library in libraries)), None))
    return next(iter(evidence.frameworks), None)


def gpu_phrase(evidence: Evidence) -> str:
    """the RTX 3090 (8.6)"""
    gpu = evidence.gpu
    capability = evidence.compute_capability or (gpu and gpu.capability)
    if gpu and gpu.name:
        name = gpu.name.removeprefix("NVIDIA ").removeprefix("GeForce ")
        return f"the {name} ({capability})" if capability else f"the {name}"
    return f"compute capability {capability}" if capability else "this GPU"


def library_names(libraries: list[Library]) -> str:
    return listed(list(dict.fromkeys(library.name for library in libraries)), _MOST_NAMES)


def wrong_results_risk(evidence: Evidence) -> tuple[str, ...]:
    if not predates_ampere(evidence):
        return ()
    major = version_numbers(blamed_cuda(evidence) or "")[0]
    return (f"CUDA {major} can also compute wrong results on this GPU.",)


def blamed_cuda(evidence: Evidence) -> str | None:
    framework = blamed_framework(evidence)
    versions = [framework and framework.cuda_version, *(library.cuda_version for library in culprits(evidence))]
    version = next(filter(None, versions), None)
    return ".".join(map(str, version_numbers(version)[:2])) if version else None


def predates_ampere(evidence: Evidence) -> bool:
    """CUDA 10 or older on a GPU of capability 8.0 or later."""
    gpu = evidence.gpu
    capability = evidence.compute_capability or (gpu and gpu.capability) or ""
    return () < version_numbers(blamed_cuda(evidence) or "") < (11,) and version_numbers(capability) >= (8,)

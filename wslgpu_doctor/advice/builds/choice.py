"""Which rows of the table suit this GPU, driver and Python, and which is the smallest step."""

from typing import NamedTuple

from wslgpu_doctor.advice.builds.table import Build, Image, table
from wslgpu_doctor.advice.remedies import on_windows, seen_from_windows, shell_of
from wslgpu_doctor.cuda.releases import ceiling_of, generation_of
from wslgpu_doctor.model import Capability, Evidence, Framework, Interpreter, version_numbers
from wslgpu_doctor.plumbing.shell_syntax import ShellSyntax

_NEWEST = (10**9,)


class Situation(NamedTuple):
    """What is known of the user's side. None is unknown."""

    capability: Capability | None
    ceiling: str | None
    python: Interpreter | None
    windows: bool
    shell: ShellSyntax
    in_container: bool
    # The driver refused the installed build.
    refused: bool
    # The present build is known to lack code for the GPU.
    lacks_code: bool


def situation_of(evidence: Evidence) -> Situation:
    driver, gpu = evidence.driver, evidence.gpu
    return Situation(
        capability=evidence.compute_capability or (gpu.capability if gpu else None),
        ceiling=(driver.cuda_ceiling or ceiling_of(driver.version or "")) if driver else None,
        # The paths by which WSL sees a Windows environment mean nothing in its own shell.
        python=None if evidence.python and evidence.python.windows != seen_from_windows(evidence) else evidence.python,
        windows=on_windows(evidence),
        shell=shell_of(evidence),
        in_container=evidence.in_container,
        refused=bool(evidence.signals_of("driver-too-old")),
        lacks_code=bool(evidence.signals_of("no-kernel-image", "jit-warning") or evidence.stalls_of("ptx-jit")),
    )


def candidates(situation: Situation, framework: Framework) -> list[Build]:
    # A sibling's machine code runs, but PyTorch and current frameworks also compile at run time, for the very GPU.
    generation = generation_of(situation.capability)
    compiles = framework.name == "torch" or version_numbers(situation.capability or "") >= (10,)
    oldest_cuda = version_numbers(generation.first_cuda) if generation and compiles else ()
    return [
        build
        for build in table().builds
        if build.framework == framework.name
        and build.has_code_for(situation.capability)
        and version_numbers(build.cuda) >= oldest_cuda
        and (build.windows or not situation.windows)
    ]


def smallest_step(builds: list[Build], situation: Situation, framework: Framework) -> Build:
    """The driver stays if it can, then the environment, then the release; upgrading comes before going back."""
    present = _present_release(situation, framework)
    releases = sorted({build.release for build in builds})
    nearest_first = [each for each in releases if each >= present] + [each for each in releases[::-1] if each < present]
    return min(
        builds,
        key=lambda build: (
            needs_new_driver(build.cuda, situation, framework),
            needs_new_environment(build, situation) and situation.python is not None,
            nearest_first.index(build.release),
            *_variant_order(build, situation),
        ),
    )


def current_release(builds: list[Build], situation: Situation, framework: Framework) -> Build:
    newest = max(build.release for build in builds)
    return smallest_step([build for build in builds if build.release == newest], situation, framework)


def image_for(situation: Situation, framework: Framework) -> Image | None:
    """The newest that the driver runs, or else the oldest."""
    series = 1 if version_numbers(framework.version or "")[:1] == (1,) else 2
    images = [
        image
        for image in table().images
        if image.framework == framework.name and image.series in (None, series)
        if image.has_code_for(situation.capability)
    ]
    if not images and series == 1:
        return image_for(situation, Framework(name=framework.name))
    # NVIDIA asks for the driver of the image's own CUDA release.
    ceiling = version_numbers(situation.ceiling or "")
    runnable = [
        image
        for image in images
        if (
            version_numbers(image.cuda) <= ceiling
            if ceiling
            else not needs_new_driver(image.cuda, situation, framework)
        )
    ]
    return runnable[-1] if runnable else next(iter(images), None)


def cuda_asked_of_driver(cuda: str, situation: Situation, framework: Framework) -> str:
    """The oldest CUDA release whose driver runs this build on this GPU."""
    present, ceiling = version_numbers(framework.cuda_version or ""), version_numbers(situation.ceiling or "")
    # From CUDA 11 on, a driver runs the machine code of its whole major version, but not newer PTX. One that has
    # refused a build of its own major version gets no such credit.
    exact = situation.refused and bool(present) and present[:1] == ceiling[:1]
    asked = cuda if exact else f"{version_numbers(cuda)[0]}.0"
    generation = generation_of(situation.capability)
    return max(asked, generation.first_cuda, key=version_numbers) if generation else asked


def needs_new_driver(cuda: str, situation: Situation, framework: Framework) -> bool:
    asked = version_numbers(cuda_asked_of_driver(cuda, situation, framework))
    if ceiling := version_numbers(situation.ceiling or ""):
        return asked > ceiling
    present = version_numbers(framework.cuda_version or "")
    return situation.refused and bool(present) and asked[0] >= present[0]


def needs_new_environment(build: Build, situation: Situation) -> bool:
    python = situation.python
    if python is None:
        # Nothing tells what installed the old CUDA libraries, so only a fresh start is sure to replace them.
        return bool(build.conda_libraries)
    if not build.supports_python(python.version) or _belongs_to_the_system(python, situation):
        return True
    return bool(build.conda_libraries) and python.kind != "conda" and not takes_cuda_wheels(build, python)


def is_installed(build: Build, framework: Framework) -> bool:
    """Down to its CUDA libraries, which only PyTorch's wheel is sure to have brought."""
    release, cuda = (version_numbers(each or "")[:2] for each in (framework.version, framework.cuda_version))
    return build.framework == "torch" and (release, cuda) == (build.release, version_numbers(build.cuda))


def _belongs_to_the_system(python: Interpreter, situation: Situation) -> bool:
    """Debian and Ubuntu let pip install nothing into their own Python from 3.11 on. Images often lift that."""
    return python.prefix == "/usr" and version_numbers(python.version) >= (3, 11) and not situation.in_container


def takes_cuda_wheels(build: Build, python: Interpreter) -> bool:
    """NVIDIA's CUDA 11 wheels can stand in for conda's packages, except for 11.0, whose cuSOLVER has another name."""
    return bool(build.conda_libraries and python.site_packages) and python.kind == "venv" and build.cuda != "11.0"


def _present_release(situation: Situation, framework: Framework) -> tuple[int, ...]:
    if situation.capability is None and situation.lacks_code:
        # Without the GPU's capability, the newest release is the likeliest to have its code.
        return _NEWEST
    if release := version_numbers(framework.version or "")[:2]:
        return release
    if cuda := version_numbers(framework.cuda_version or "")[:2]:
        # The name of JAX's plugin gives only the major version, which its newest release still has.
        cuda += (99,) if framework.name == "jax" and len(cuda) == 1 else ()
        own = (build for build in table().builds if build.framework == framework.name)
        return max((build.release for build in own if version_numbers(build.cuda) <= cuda), default=())
    return _NEWEST


def _variant_order(build: Build, situation: Situation) -> tuple[object, ...]:
    """Among builds of one release: a CUDA whose compiler knows the GPU, then PyPI's, then the oldest CUDA."""
    generation = generation_of(situation.capability)
    cuda = version_numbers(build.cuda)
    return generation is not None and cuda < version_numbers(generation.first_cuda), build.origin != "pypi", cuda

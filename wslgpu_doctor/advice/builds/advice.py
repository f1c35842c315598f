"""The text and commands that recommend a build."""

from msgspec.structs import replace

from wslgpu_doctor.advice.builds import choice
from wslgpu_doctor.advice.builds.choice import Situation
from wslgpu_doctor.advice.builds.commands import docker_command, install_commands, new_python, upgrade_command
from wslgpu_doctor.advice.builds.table import Build, Image, table
from wslgpu_doctor.cuda.releases import DRIVERS, GENERATIONS, generation_of
from wslgpu_doctor.model import FRAMEWORK_TITLES, Evidence, Framework, Remedy, architecture_number, version_numbers
from wslgpu_doctor.plumbing.shell_syntax import command_line
from wslgpu_doctor.plumbing.units import listed

_LAST_TENSORFLOW_ON_WINDOWS = (2, 10)


def cure(evidence: Evidence, framework: Framework | None) -> tuple[Remedy, ...]:
    """How to get a build that this GPU, driver and Python can run. None is a program or library of the user's own."""
    situation = choice.situation_of(evidence)
    if framework is None:
        return (Remedy(text=_rebuild(situation)),)
    first, *others = _options(situation, framework)
    return replace(first, label="Cure"), *(replace(other, extra=other.label == "Or") for other in others)


def _options(situation: Situation, framework: Framework) -> list[Remedy]:
    """The best comes first."""
    builds = [build for build in choice.candidates(situation, framework) if build.origin != "conda-forge"]
    if not builds:
        return _without_wheels(situation, framework)
    step = choice.smallest_step(builds, situation, framework)
    current = choice.current_release(builds, situation, framework)
    in_vain = situation.lacks_code and situation.capability and choice.is_installed(step, framework)
    options = [_elsewhere(step, situation) if in_vain else _install(step, situation, framework)]
    if current.release != step.release:
        options.append(_install(current, situation, framework, introduction=_introduction(current)))
    if image := choice.image_for(situation, framework):
        # TensorFlow 2 would break a program that was written for 1, which NVIDIA went on building.
        options.insert(0 if image.series == 1 else len(options), _container(image, situation))
    return options


def _without_wheels(situation: Situation, framework: Framework) -> list[Remedy]:
    title, capability = FRAMEWORK_TITLES[framework.name], situation.capability
    generation = generation_of(capability)
    # A new GPU need not have the highest number: 10.7 came after 12.1.
    newest_cuda = max(version_numbers(build.cuda) for build in table().builds)
    too_new = generation and version_numbers(generation.first_cuda) > newest_cuda
    if capability and (too_new or version_numbers(capability) > version_numbers(GENERATIONS[-1].capability)):
        # On a Python that the framework no longer supports, an upgrade would find nothing newer.
        oldest, where = _newest(framework.name).python[0], ""
        if situation.python and version_numbers(situation.python.version) < version_numbers(oldest):
            where, situation = f" in a new environment with Python {oldest} or later", situation._replace(python=None)
        text = (
            f"This GPU ({capability}) is newer than this tool's table of builds, from {table().date}, and no {title} "
            f"in it was built for it. Try the newest release{where}, and check what it has:"
        )
        newest_image = "NVIDIA's newest container, from catalog.ngc.nvidia.com, often has a new GPU's code first."
        return [
            Remedy(text=text, commands=(upgrade_command(situation, framework), _inspect(situation, capability))),
            Remedy(label="Or", text=newest_image),
        ]
    if generation and generation.jetson:
        return [Remedy(text=f"A Jetson needs NVIDIA's own build of {title} for its JetPack release, not PyPI's.")]
    linux = situation._replace(windows=False, shell="sh", python=None)
    if situation.windows and (choice.candidates(linux, framework) or choice.image_for(linux, framework)):
        text = f"No {title} for native Windows has machine code for this GPU. Move to WSL2"
        first, *others = _options(linux, framework)
        return [
            Remedy(text=text, commands=("wsl --install",), side="powershell"),
            replace(first, label="Then", side="linux"),
            *(replace(other, side="linux") for other in others),
        ]
    options = [
        _install(build, situation, framework, introduction="conda-forge's build should have it: ")
        for build in choice.candidates(situation, framework)
    ]
    if image := choice.image_for(situation, framework):
        options.insert(0, _container(image, situation))
    if not options:
        return [
            Remedy(text=f"No {title} in this tool's table has machine code for {capability}: build it from source.")
        ]
    lead = f"No {title} on PyPI has machine code for {capability} (as of {table().date}). "
    return [replace(options[0], text=lead + options[0].text), *options[1:]]


def _inspect(situation: Situation, capability: str) -> str:
    python = ["--python", situation.python.path] if situation.python else []
    return command_line(["wslgpu-doctor", "inspect", *python, "--compute-capability", capability], situation.shell)


def _elsewhere(build: Build, situation: Situation) -> Remedy:
    return Remedy(
        text=f"Your PyTorch, on CUDA {build.cuda}, has machine code for {situation.capability}, so an extension or "
        "another library lacks it. Upgrade that package, or build it again with "
        f"TORCH_CUDA_ARCH_LIST={situation.capability}."
    )


def _introduction(build: Build) -> str:
    """How to introduce the newest build that suits."""
    is_current = build.release == _newest(build.framework).release
    return "The current release, " if is_current else "The newest release for this GPU, "


def _newest(name: str) -> Build:
    return max((build for build in table().builds if build.framework == name), key=lambda build: build.release)


def _install(build: Build, situation: Situation, framework: Framework, introduction: str = "") -> Remedy:
    text = f"{introduction}{FRAMEWORK_TITLES[build.framework]} {build.version} on CUDA {build.cuda}"
    if build.origin == "conda-forge" or choice.needs_new_environment(build, situation):
        too_old = situation.python and not build.supports_python(situation.python.version)
        text += ", in a new environment" + (f" with Python {new_python(build)}" if too_old else "")
    sentences = [text]
    if needs := listed([*_python_need(build, situation, framework), *_driver_need(build.cuda, situation, framework)]):
        sentences.append(f"It needs {needs}")
    if situation.capability is None:
        sentences.append(_capabilities(build))
    if situation.windows and build.framework == "tensorflow" and build.release == _LAST_TENSORFLOW_ON_WINDOWS:
        sentences.append("Later releases use a GPU only in WSL2")
    if build.framework == "torch":
        sentences.append("If you use torchvision or torchaudio, reinstall them to match")
    return Remedy(label="Or", text=". ".join(sentences) + ":", commands=install_commands(build, situation, framework))


def _capabilities(row: Build | Image) -> str:
    return f"It has machine code for capabilities {min(row.machine_code) / 10} to {max(row.machine_code) // 10}.x"


def _python_need(build: Build, situation: Situation, framework: Framework) -> list[str]:
    """Worth saying only when the commands act on a Python that is not known to suit."""
    same_release = version_numbers(framework.version or "")[:2] == build.release
    if situation.python or same_release or build.conda_libraries or build.origin == "conda-forge":
        return []
    return [f"Python {build.python[0]} to {build.python[1]}"]


def _driver_need(cuda: str, situation: Situation, framework: Framework) -> list[str]:
    asked = choice.cuda_asked_of_driver(cuda, situation, framework)
    if choice.needs_new_driver(cuda, situation, framework):
        return [f"a newer driver, {DRIVERS[asked]} or later"]
    # A GPU that works at all has at least the driver that it came out with.
    generation = generation_of(situation.capability)
    certain = situation.ceiling or (generation and asked == generation.first_cuda)
    return [] if certain else [f"driver {DRIVERS[asked]} or later"]


def _container(image: Image, situation: Situation) -> Remedy:
    series = " 1.15" if image.series == 1 else ""
    text = f"NVIDIA's container has {FRAMEWORK_TITLES[image.framework]}{series} on CUDA {image.cuda}"
    if version_numbers(situation.ceiling or "") < version_numbers(image.cuda):
        text += f". It needs {'a newer driver,' if situation.ceiling else 'driver'} {DRIVERS[image.cuda]} or later"
    if situation.capability is None:
        text += f". {_capabilities(image)}"
    return Remedy(
        label="Or",
        text=text + ":",
        commands=(docker_command(image, situation),),
        side="docker-host" if situation.in_container else None,
    )


def _rebuild(situation: Situation) -> str:
    capability, ceiling = situation.capability, situation.ceiling
    limit = f" This driver runs CUDA up to {ceiling}." if ceiling else ""
    if capability is None:
        return f"Rebuild where it runs, with nvcc -arch=native of CUDA 11.6 or later, and use its libraries.{limit}"
    number = architecture_number(capability)
    flag = f"nvcc -gencode arch=compute_{number},code=sm_{number}"
    generation = generation_of(capability)
    if generation is None:
        return (
            f"This GPU ({capability}) is not in this tool's table of CUDA releases, from {table().date}. Use the "
            f"libraries of a toolkit whose nvcc --list-gpu-code shows sm_{number}, and build with {flag}.{limit}"
        )
    if () < version_numbers(ceiling or "") < version_numbers(generation.first_cuda):
        limit = f" That needs a newer driver, {DRIVERS[generation.first_cuda]} or later."
    return f"Use the libraries of {generation.toolkits}, which has code for {capability}, and build with {flag}.{limit}"

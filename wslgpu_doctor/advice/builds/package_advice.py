"""The cure for a package: another release or variant where the table has one, or else a new build."""

import re
import shlex
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from wslgpu_doctor.advice.builds.advice import cure
from wslgpu_doctor.advice.builds.choice import Situation, situation_of
from wslgpu_doctor.advice.builds.commands import chained, download_command
from wslgpu_doctor.advice.builds.package_releases import Project, Release, package_table
from wslgpu_doctor.advice.builds.table import table
from wslgpu_doctor.advice.remedies import folders_with, pip_words, remedy_for, unsetting
from wslgpu_doctor.cuda.library_names import cuda_major, is_cuda_library, library_stem
from wslgpu_doctor.cuda.releases import DRIVERS, generation_of
from wslgpu_doctor.cuda.variables import BNB_CUDA
from wslgpu_doctor.model import Action, Evidence, Framework, Package, Remedy, architecture_number, version_numbers
from wslgpu_doctor.plumbing.shell_syntax import assignment, command_line
from wslgpu_doctor.plumbing.units import listed

_SHOWN_IN_FULL = 2
# From this release on, PyTorch's headers stop any compiler but Microsoft's below C++20.
_TORCH_ON_CPP20 = "2.14"
# A name comes from a file, and one that an installer could take for an option or a URL goes into no command.
_PLAIN_NAME = re.compile(r"[a-z0-9][a-z0-9._-]*")
# The names of NVIDIA's wheels, by the library that each holds.
_WHEELS = {"cudart": "cuda-runtime", "nvrtc": "cuda-nvrtc", "cupti": "cuda-cupti", "cublaslt": "cublas"} | {
    name: name for name in ("cublas", "cudnn", "cufft", "curand", "cusolver", "cusparse", "nvjitlink", "nvjpeg")
}


def cures(remedies: Sequence[Sequence[Remedy]]) -> tuple[Remedy, ...]:
    """Several packages' cures, of which only the first few fit the screen."""
    return tuple(
        replace(remedy, extra=remedy.extra or index >= _SHOWN_IN_FULL)
        for index, own in enumerate(remedies)
        for remedy in own
    )


def code_cure(evidence: Evidence, package: Package) -> tuple[Remedy, ...]:
    """For a package that lacks machine code for the GPU."""
    if package.framework:
        framework = Framework(name=package.framework, version=package.version, cuda_version=package.cuda_version)
        return cure(evidence, framework)
    situation, project = _situation(evidence, package), _project(package)
    capability = situation.capability or ""
    if version_numbers(capability) < version_numbers(project.oldest_gpu or ""):
        return (Remedy(text=f"{package.name} needs a GPU of capability {project.oldest_gpu} or later: do without it."),)
    if project.part_of_torch or (project.follows_torch and not _fitting(evidence, package, "native")):
        return (_with_torch(evidence, package),)
    if release := next(iter(_fitting(evidence, package, "native")), None):
        return (_install(evidence, package, release, f"has machine code for {capability}"),)
    if package.verdict == "cannot-run" and (release := next(iter(_fitting(evidence, package, "jit")), None)):
        return (_install(evidence, package, release, f"has PTX that the driver can compile for {capability}"),)
    if package.cuda_libraries:
        return (_other_libraries(situation, package),)
    rebuild = _rebuild(evidence, package)
    is_newest = any((each.name, each.version) == (package.name, package.version) for each in project.releases[:1])
    if is_newest or project.build_variables:
        return (rebuild,)
    if not (package.from_index or package.wheel) or not _PLAIN_NAME.fullmatch(package.name):
        return (rebuild,)
    return _newest(evidence, package), replace(rebuild, label="Or", extra=not package.wheel)


def library_cure(evidence: Evidence, package: Package) -> tuple[Remedy, ...]:
    """For a package whose CUDA libraries are missing."""
    situation, project = _situation(evidence, package), _project(package)
    present = other_cuda(package)
    torch = evidence.framework("torch")
    if project.part_of_torch and torch:
        return (_with_torch(evidence, package),)
    if project.follows_torch and not is_cuda_library(package.missing[0].name):
        return _own_file(evidence, package)
    for release in _fitting(evidence, package, "native"):
        if present and _major(release.cuda) == present:
            return (_install(evidence, package, release, "fits the libraries that are here", bare=True),)
    if package.links_to_torch and torch and torch.cuda_version and _major(torch.cuda_version) != _cuda(package):
        return (_rebuild(evidence, package, f"CUDA {torch.cuda_version}, as PyTorch has"),)
    cuda = f"CUDA {_cuda(package)}" if _cuda(package) else "the CUDA release that it was built for"
    if situation.windows:
        return (_show_dlls(evidence, package, cuda),)
    requirements = _library_wheels(package)
    if not requirements or package.installer == "conda":
        return (Remedy(text=f"For {package.name}, install those libraries of {cuda} where the loader finds them."),)
    loading = project.loading or "If it does not find them, put their folders on LD_LIBRARY_PATH"
    text = f"Install the libraries of {cuda} for {package.name}. {loading}:"
    return (Remedy(text=text, commands=(_pip(situation, package, "install", *requirements),)),)


def other_cuda(package: Package) -> str | None:
    """The major version of the CUDA that is there in place of the package's own."""
    majors = {cuda_major(path.rpartition("/")[2]) for each in package.missing for path in each.elsewhere}
    return max(filter(None, majors - {_cuda(package)}), key=int, default=None)


def _situation(evidence: Evidence, package: Package) -> Situation:
    situation = situation_of(evidence)
    if situation.windows == package.windows:
        return situation
    return situation._replace(windows=package.windows, shell="powershell" if package.windows else "sh")


def _project(package: Package) -> Project:
    known = (project for project in package_table().projects if re.fullmatch(project.names, package.name))
    return next(known, Project(names=""))


def _major(version: str) -> str:
    return version.partition(".")[0]


def _cuda(package: Package) -> str:
    return _major(package.cuda_version or "")


def _torch_cuda(evidence: Evidence) -> tuple[int, ...]:
    torch = evidence.framework("torch")
    return version_numbers(torch.cuda_version or "")[:2] if torch else ()


def _fitting(evidence: Evidence, package: Package, verdict: str) -> list[Release]:
    """The best first: one that this driver runs, then one that keeps to the package's CUDA."""
    situation, project = _situation(evidence, package), _project(package)
    python = evidence.python and evidence.python.version
    releases = [
        release
        for release in project.releases
        if ("windows" if package.windows else "linux") in release.systems
        and (not python or release.supports_python(python))
        and (release.name, release.version) != (package.name, package.version)
    ]
    if project.follows_torch and (cuda := _torch_cuda(evidence)):
        same_major = [each for each in releases if version_numbers(each.cuda)[0] == cuda[0]]
        releases = [each for each in same_major if version_numbers(each.cuda) <= cuda][:1] or same_major[-1:]
    releases = [each for each in releases if situation.capability in (None, *getattr(each, verdict))]
    return sorted(releases, key=lambda each: (_outruns_driver(each, situation), _major(each.cuda) != _cuda(package)))


def _outruns_driver(release: Release, situation: Situation) -> bool:
    return () < version_numbers(situation.ceiling or "")[:1] < version_numbers(release.cuda)[:1]


def _install(evidence: Evidence, package: Package, release: Release, merit: str, *, bare: bool = False) -> Remedy:
    situation, project = _situation(evidence, package), _project(package)
    extras = release.extras if not bare and (_major(release.cuda) != _cuda(package) or package.wheel) else ""
    requirements = [f"{release.name}{f'[{extras}]' if extras else ''}=={release.version}"]
    if "cudnn" in extras and version_numbers(situation.capability or "") < (7, 5):
        requirements.append(table().cudnn_before_turing)
    commands = [_pip(situation, package, "install", *requirements)]
    # Two variants share their files, so the old one goes first, once the new one is in the installer's cache.
    if release.name != package.name and not package.wheel:
        download = download_command(requirements, situation, package.installer)
        commands[:0] = download, _pip(situation, package, "uninstall", package.name)
    on_cuda = "" if project.follows_torch else f", on CUDA {_major(release.cuda)},"
    sentences = [f"{release.name} {release.version}{on_cuda} {merit}"]
    if _outruns_driver(release, situation):
        sentences.append(f"It needs a newer driver, {DRIVERS[f'{_major(release.cuda)}.0']} or later")
    sentences += [project.loading] if extras and project.loading else []
    return _remedy(situation, ". ".join(sentences) + ":", *chained(commands, situation))


def _own_file(evidence: Evidence, package: Package) -> tuple[Remedy, ...]:
    """For a bitsandbytes that has no file for the CUDA release that it asks for."""
    if evidence.variables.get(BNB_CUDA):
        return (unsetting(evidence, BNB_CUDA, text=f"{BNB_CUDA} names a file that {package.name} does not have:"),)
    first = Remedy(text=f"Install a {package.name} that has this file, or a PyTorch on a CUDA that it has a file for.")
    if releases := _fitting(evidence, package, "native") or _fitting(evidence, package, "jit"):
        first = _install(evidence, package, releases[0], "has a file that serves PyTorch's CUDA")
    nearest = re.findall(r"cuda([0-9]+)\w*\.\w+$", "".join(package.missing[0].elsewhere))
    text = "Make it load its nearest file:"
    return first, *(remedy_for(evidence, Action(variables={BNB_CUDA: each}), text, "Or") for each in nearest)


def _show_dlls(evidence: Evidence, package: Package, cuda: str) -> Remedy:
    """Which of the two searches finds a DLL depends on the code that loads it, so both get the folder."""
    folders = folders_with(evidence, package.missing)
    text = f"For {package.name}, install {cuda}, and put the folder of those DLLs on PATH."
    if folders:
        text = f"The DLLs that {package.name} needs are in {listed(folders)}. Keep that on PATH."
    if not evidence.python or not () < version_numbers(evidence.python.version) < (3, 8):
        text += " Python does not search PATH for a module's DLLs: call os.add_dll_directory(FOLDER) before the import."
    return Remedy(text=text)


def _other_libraries(situation: Situation, package: Package) -> Remedy:
    """NVIDIA's wheels are named for a major version of CUDA, within which later releases gain and drop GPUs."""
    generation, pin = generation_of(situation.capability), table().cudnn_before_turing
    if generation and generation.last_cuda and package.name == pin.partition("<")[0]:
        text = "Later releases of cuDNN have dropped this GPU:"
        return _remedy(situation, text, _pip(situation, package, "install", pin))
    same_cuda = generation and not generation.last_cuda and package.name.endswith(f"-cu{_major(generation.first_cuda)}")
    if same_cuda and _PLAIN_NAME.fullmatch(package.name):
        text = f"{package.name} has the code from {_toolkits(situation).removesuffix(' or later')} on:"
        return _remedy(situation, text, _pip(situation, package, "install", "--upgrade", package.name))
    return Remedy(text=f"Replace {package.name} with the libraries of {_toolkits(situation)}.")


def _with_torch(evidence: Evidence, package: Package) -> Remedy:
    situation, torch = _situation(evidence, package), evidence.framework("torch")
    torch_fits = all(
        each.verdict == "native" for each in evidence.libraries if each.framework == "torch" and each.use == "start"
    )
    if _project(package).part_of_torch and torch and torch.version and torch.cuda_version and torch_fits:
        index = "https://download.pytorch.org/whl/cu" + torch.cuda_version.replace(".", "")
        words = ["--force-reinstall", f"torch=={torch.version.partition('+')[0]}", package.name, "--index-url", index]
        text = f"Install the {package.name} that goes with this PyTorch:"
        return _remedy(situation, text, _pip(situation, package, "install", *words))
    return Remedy(
        text=f"{package.name} must match PyTorch's CUDA. Install it beside a PyTorch on {_toolkits(situation)}."
    )


def _newest(evidence: Evidence, package: Package) -> Remedy:
    situation = _situation(evidence, package)
    text = f"A newer {package.name} may have the code. Try it, and run inspect again:"
    if package.installer == "conda" and situation.python:
        update = command_line(["conda", "update", "-p", situation.python.prefix, package.name], situation.shell)
        return Remedy(text=text, commands=(update,))
    if package.wheel:
        return Remedy(text=f"Look for a wheel of {package.name} that was built with {_toolkits(situation)}.")
    # Its newest release may ask for another PyTorch, which would break the other extensions.
    torch = evidence.framework("torch")
    keep = [f"torch=={torch.version.partition('+')[0]}"] if package.links_to_torch and torch and torch.version else []
    return _remedy(situation, text, _pip(situation, package, "install", "--upgrade", package.name, *keep))


def _rebuild(evidence: Evidence, package: Package, toolkit: str = "") -> Remedy:
    situation, project = _situation(evidence, package), _project(package)
    capability, torch = situation.capability, evidence.framework("torch")
    on_cpp20 = torch and version_numbers(torch.version or "") >= version_numbers(_TORCH_ON_CPP20)
    needs_cpp20 = on_cpp20 and package.links_to_torch and not package.windows
    must_edit = needs_cpp20 and project.instead_of_cpp17 and not package.source_folder
    known = bool(project.build_variables) and not (package.source_folder or must_edit)
    variables: Mapping[str, str] = {}
    if capability:
        number = architecture_number(capability)
        usual = {"TORCH_CUDA_ARCH_LIST": capability} if package.links_to_torch else {"CUDAARCHS": str(number)}
        special = project.build_variables.items()
        variables = {name: value.format(number=number, major=number // 10 * 10) for name, value in special} or usual
    options = ["--force-reinstall", "--no-deps", "--no-cache-dir", *["--no-build-isolation"] * package.links_to_torch]
    source = ["--no-binary", package.name, package.name] if known else [package.source_folder or "."]
    install = _pip(situation, package, "install", *options, *["-e"] * package.editable, *source)
    if situation.windows:
        commands = [*(assignment(name, value, situation.shell) for name, value in variables.items()), install]
    else:
        commands = [" ".join([*(f"{name}={shlex.quote(value)}" for name, value in variables.items()), install])]
    where = "" if known or package.source_folder else " in its source folder"
    text = f"Build {package.name} again{where}, with the nvcc of {toolkit or _toolkits(situation)}"
    if must_edit:
        text = (
            f"The source of {package.name} asks for C++17, which PyTorch refuses from {_TORCH_ON_CPP20} on. Use an "
            f"older PyTorch, or {project.instead_of_cpp17}. Or try c++20 in place of c++17 in its setup.py. {text}"
        )
    elif needs_cpp20:
        text += ". If its setup.py asks for c++17, make that c++20, which this PyTorch needs"
    if "CUDAARCHS" in variables:
        text += f". CMake reads this variable; other builds need nvcc -arch=sm_{variables['CUDAARCHS']}"
    return _remedy(situation, text + ":", *commands)


def _toolkits(situation: Situation) -> str:
    generation = generation_of(situation.capability)
    return generation.toolkits if generation else "a CUDA that knows this GPU"


def _library_wheels(package: Package) -> list[str]:
    """Empty unless NVIDIA publishes all that is missing. From CUDA 13 on, only cuDNN's name says its CUDA."""
    cuda, requirements = _cuda(package), []
    for each in package.missing:
        wheel, version = _WHEELS.get(library_stem(each.name).lower()), version_numbers(each.name.partition(".so.")[2])
        if not (wheel and version and cuda in ("11", "12", "13")):
            return []
        suffix = "" if cuda == "13" and wheel != "cudnn" else f"-cu{cuda}"
        requirements.append(f"nvidia-{wheel}{suffix}" + ("" if suffix and wheel != "cudnn" else f"=={version[0]}.*"))
    return list(dict.fromkeys(requirements))


def _pip(situation: Situation, package: Package, action: str, *arguments: str) -> str:
    return command_line([*pip_words(action, situation.python, package.installer), *arguments], situation.shell)


def _remedy(situation: Situation, text: str, *commands: str) -> Remedy:
    return Remedy(text=text, commands=commands, side="powershell" if situation.windows else None)

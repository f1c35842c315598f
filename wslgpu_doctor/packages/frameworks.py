"""What is installed and how it was built, read from files. No framework is imported."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from wslgpu_doctor.cuda.library_names import file_name
from wslgpu_doctor.model import Framework, FrameworkName, Installer, version_numbers
from wslgpu_doctor.plumbing.files import matching, read_text

# The names of the distributions that provide each, for pip and for conda.
_DISTRIBUTIONS: dict[FrameworkName, str] = {
    "tensorflow": r"(?:intel_)?tensorflow(?:[-_](?:gpu|cpu|base|aarch64|rocm))?|tf_nightly(?:_gpu|_cpu)?",
    "torch": r"(?:py)?torch",
    "jax": r"jax",
}
# Those that hold a framework's binaries without being it.
_PARTS: dict[FrameworkName, str] = {
    "tensorflow": r"libtensorflow(?:_cc|_framework)?|tensorflow_core",
    "torch": r"libtorch",
    "jax": r"jaxlib|jax_plugins|jax_cuda[0-9]+_(?:plugin|pjrt)",
}
# The versions in the file names of cuFFT, cuSOLVER and cuSPARSE, for each major version of CUDA.
_MATH_VERSIONS = {"11": (10, 11, 11), "12": (11, 11, 12), "13": (12, 12, 12)}


class Layout(NamedTuple):
    """How a framework comes by its GPU code."""

    # Its own binaries that every start loads. The first opens `opens`, and is loaded by those after it.
    own: list[Path]
    # Its own binaries that load on first use.
    own_later: list[Path]
    # Names that it opens at run time, and whether it gives up the GPU without them.
    opens: dict[str, bool]
    # Whether its Python code loads pip's nvidia packages by path: before asking the loader, or when that fails.
    pip_first: bool = False
    pip_fallback: bool = False


def find_frameworks(import_paths: Sequence[str]) -> tuple[Framework, ...]:
    found = []
    for name in _DISTRIBUTIONS:
        folders = (Path(folder) / name for folder in import_paths)
        if package := next((folder for folder in folders if os.access(folder / "__init__.py", os.R_OK)), None):
            found.append(_read_framework(name, package, import_paths))
    return tuple(found)


def framework_in(distribution: str) -> FrameworkName | None:
    spelled = distribution.replace("-", "_")
    return next((name for name in _PARTS if re.fullmatch(f"{_DISTRIBUTIONS[name]}|{_PARTS[name]}", spelled)), None)


def layout(framework: Framework, import_paths: Sequence[str], *, windows: bool = False) -> Layout:
    package = Path(framework.path or "")
    if framework.name == "tensorflow":
        core = _tensorflow_core(package)
        own = matching(core, "libtensorflow_framework.so.?", "libtensorflow_cc.so.?")
        own += matching(core, f"python/_pywrap_tensorflow_internal.{'pyd' if windows else 'so'}")
        return Layout(own, [], _tensorflow_opens(framework, core, windows))
    if framework.name == "torch":
        own = matching(package / "lib", "libtorch_cuda.so", "libtorch_cuda_c*.so", "libtorch.so", "torch_cuda*.dll")
        later = matching(package / "lib", "libtorch_cuda_linalg.so")
        return Layout(own, later, {}, pip_fallback="_preload_cuda" in read_text(package / "__init__.py"))
    plugins = _jax_plugins(import_paths)
    if not plugins:
        return Layout(
            matching(package.parent, "jaxlib/xla_extension.so"), matching(package.parent, "jaxlib/cuda/*.so"), {}
        )
    return Layout(
        own=plugins[:1],
        own_later=matching(plugins[0].parents[2], f"jax_cuda{framework.cuda_version}_plugin/*.so"),
        opens=_jax_opens(framework),
        pip_first="_load_nvidia_libraries" in read_text(plugins[0].with_name("__init__.py")),
    )


def installer_of(record: Path) -> Installer:
    """`record` is a .dist-info or .egg-info folder."""
    written = read_text(record / "INSTALLER").strip()
    return "conda" if written == "conda" else "uv" if written == "uv" else "pip"


def cudnn_header_version(include: Path) -> str | None:
    text = read_text(include / "cudnn_version.h")
    parts = [_first(rf"#define CUDNN_{part} ([0-9]+)", text) for part in ("MAJOR", "MINOR", "PATCHLEVEL")]
    return ".".join(filter(None, parts)) or None


def _read_framework(name: FrameworkName, package: Path, import_paths: Sequence[str]) -> Framework:
    version, installer = _installation(name, package.parent)
    if name == "tensorflow":
        core = _tensorflow_core(package)
        facts = read_text(core / "python/platform/build_info.py") + _cuda_config(core)
        # On Windows, CUDA 11.2 is written 64_112, and cuDNN 8 is 64_8.
        facts = re.sub(r"""(?<=['"])64_(?:(1?[0-9])([0-9])(?![0-9]))?""", _without_word_size, facts)
        built_with_cuda = _first(r"is_cuda_build\W+(True|False)", facts)
        has_cuda = None if built_with_cuda is None else built_with_cuda == "True"
        cuda = _first(r"(?i)cuda_version(?:_number)?['\"]?[:=, ]+['\"]([0-9][0-9.]*)", facts)
        # PyPI's builds on CUDA 10.1 say just 10 outside their headers, which slim images remove.
        if cuda == "10":
            cuda = _first(r'TF_CUDA_VERSION "([0-9.]+)', facts) or "10.1"
        cudnn = _first(r"(?i)cudnn_version(?:_number)?['\"]?[:=, ]+['\"]([0-9][0-9.]*)", facts)
        cudnn = cudnn_header_version(core / "include/third_party/gpus/cudnn/include") or cudnn
    elif name == "torch":
        facts = read_text(package / "version.py")
        version = _first(r"__version__ = ['\"]([^'\"]+)", facts) or version
        cuda, cudnn = _first(r"(?m)^cuda\b.*= ['\"]([0-9.]+)", facts), None
        has_cuda = cuda is not None if facts else None
    else:
        has_cuda, cuda, cudnn = _jax_build(package.parent, import_paths)
    return Framework(
        name=name,
        version=version,
        path=str(package),
        installer=installer,
        has_cuda=has_cuda,
        cuda_version=cuda if has_cuda is not False else None,
        cudnn_version=cudnn if has_cuda is not False else None,
    )


def _without_word_size(match: re.Match[str]) -> str:
    return f"{match[1]}.{match[2]}" if match[1] else ""


def _installation(name: FrameworkName, site_packages: Path) -> tuple[str | None, Installer | None]:
    pattern = re.compile(rf"(?:{_DISTRIBUTIONS[name]})-([0-9][^-]*?)(?:-.*|\.dist-info|\.egg-info)")
    version: str | None = None
    installer: Installer | None = None
    for record in matching(site_packages, "*-info"):
        if match := pattern.fullmatch(record.name):
            version, installer = match[1], installer_of(record)
            break
    # Older conda packages carry the INSTALLER of the pip that built them. A pip upgrade leaves conda's record behind.
    for record in matching(site_packages, "../../../conda-meta/*.json", "../../conda-meta/*.json"):
        match = pattern.fullmatch(record.name)
        if match and version_numbers(version or match[1]) == version_numbers(match[1]):
            return version or match[1], "conda"
    return version, installer


def _tensorflow_core(package: Path) -> Path:
    """From 1.15 to 2.1 the code lies in a second package."""
    core = package.with_name("tensorflow_core")
    return core if os.path.isdir(core) and not os.path.isdir(package / "python") else package


def _cuda_config(core: Path) -> str:
    headers = matching(
        core / "include", "third_party/gpus/cuda/cuda_config.h", "external/local_config_cuda/cuda/cuda/cuda_config.h"
    )
    return "".join(read_text(header) for header in headers[:1])


def _tensorflow_opens(framework: Framework, core: Path, windows: bool) -> dict[str, bool]:
    versions = dict(re.findall(r'#define TF_(\w+)_VERSION "(?:64_)?([0-9.]+)"', _cuda_config(core)))
    cuda = framework.cuda_version if windows else versions.get("CUDA") or framework.cuda_version
    if cuda is None:
        return {}
    # Before CUDA 10.1, each library's name has the toolkit's version. In the rest of 10 it has only the major.
    major = cuda.partition(".")[0]
    shared = versions.get("CUDA_LIB") or (cuda if version_numbers(cuda) < (10, 1) else "10" if major == "10" else "")
    # From CUDA 11 on, one name serves a whole major version.
    if major in _MATH_VERSIONS:
        versions = {"CUDART": "11.0" if major == "11" else major, "CUBLAS": major} | versions
    cudnn = (framework.cudnn_version or "").partition(".")[0]
    names = {"cudart": versions.get("CUDART", cuda), "cudnn": versions.get("CUDNN") or cudnn}
    names |= {
        name: versions.get(name.upper(), shared) for name in ("cublas", "cufft", "curand", "cusolver", "cusparse")
    }
    # Builds that take CUDA from pip have no search path for cuRAND, and run without it.
    needs_curand = version_numbers(framework.version or "") < (2, 12)
    return {
        file_name(name, number, windows=windows): name != "curand" or needs_curand
        for name, number in names.items()
        if number
    }


def _jax_plugins(import_paths: Sequence[str]) -> list[Path]:
    found = [
        path for folder in import_paths for path in matching(Path(folder), "jax_plugins/xla_cuda*/xla_cuda_plugin.so")
    ]
    return sorted(found, key=lambda path: path.parent.name, reverse=True)


def _jax_build(site_packages: Path, import_paths: Sequence[str]) -> tuple[bool, str | None, str | None]:
    cuda: str | None
    for plugin in _jax_plugins(import_paths):
        cuda = plugin.parent.name.removeprefix("xla_cuda")
        records = matching(plugin.parents[2], f"jax_cuda{cuda}_plugin-*-info/METADATA")
        return (
            True,
            cuda or None,
            _first(r"nvidia.cudnn\S*.*?>=\s*([0-9]+)", "".join(read_text(each) for each in records)),
        )
    # Before plugins, the build was named in the version: 0.4.1+cuda11.cudnn86.
    names = " ".join(record.name for record in matching(site_packages, "jaxlib-*-info"))
    cuda = _first(r"\+cuda([0-9]{2})", names)
    return bool(cuda or matching(site_packages, "jaxlib/cuda/*.so")), cuda, None


def _jax_opens(framework: Framework) -> dict[str, bool]:
    cuda = framework.cuda_version
    if cuda not in _MATH_VERSIONS:
        return {}
    names = {"cudart": cuda, "cublas": cuda, "cupti": cuda, "cudnn": framework.cudnn_version}
    names |= zip(("cufft", "cusolver", "cusparse"), map(str, _MATH_VERSIONS[cuda]), strict=True)
    return {f"lib{name}.so.{number}": True for name, number in names.items() if number}


def _first(pattern: str, text: str) -> str | None:
    match = re.search(pattern, text)
    return match[1] if match else None

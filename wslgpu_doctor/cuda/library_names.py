"""NVIDIA's libraries by their file names, on Linux and Windows, and when a program pays for each."""

import os
import re

from wslgpu_doctor.model import Use

# Of NVIDIA's libraries, only cuBLAS is paid for by nearly every program: one that is opened is not yet compiled.
_FAMILIES: dict[str, tuple[str, Use | None]] = {
    "cublas": ("cublas(lt)?", "start"),
    "cudnn": ("cudnn", "if-used"),
    "maths": ("cufftw?|curand|cusolver|cusparse|npp[a-z]*|nvjpeg|torch_cuda_linalg", "if-used"),
    "extras": ("cusparselt|cusolvermg|cufile|cutensor[a-z]*|nvgraph|nvblas|nccl|nvshmem|torch_nvshmem", "optional"),
    "cupti": ("cupti", "optional"),
    "tensorrt": ("nvinfer", None),
    "runtime": ("cudart|nvrtc|nvjitlink|nvtoolsext", None),
    "driver": (r"(nv)?cuda(?=(64)?\.)", None),
    "ptx-compiler": ("nvidia-(ptxjitcompiler|nvvm|gpucomp)|nvptxjitcompiler", None),
    "nvml": ("nvidia-ml|nvml", None),
}
_NAME = re.compile(
    r"(?:lib(?=.*\.so)|(?=.*\.dll))(?:{})(?![a-z])".format(
        "|".join(f"(?P<f{index}>{pattern})" for index, (pattern, _) in enumerate(_FAMILIES.values()))
    ),
    re.IGNORECASE,
)
_CUDNN_KERNELS = re.compile(r"(lib)?cudnn(\.so|64_|_ops|_cnn_infer|_engines_precompiled)")
DRIVER_FAMILIES = ("driver", "ptx-compiler", "nvml")


def family(path: str | None) -> str | None:
    """None for a file that is not one of NVIDIA's."""
    match = _NAME.match(os.path.basename(path or ""))
    return list(_FAMILIES)[int(match.lastgroup[1:])] if match and match.lastgroup else None


def usual_use(name: str, otherwise: Use = "start") -> Use:
    return _FAMILIES.get(family(name) or "", ("", None))[1] or otherwise


def is_cuda_library(name: str) -> bool:
    """One that comes with an environment, as opposed to the driver."""
    return family(name) not in (None, *DRIVER_FAMILIES)


def is_cudnn_core(name: str) -> bool:
    """cuDNN's other parts each serve particular GPUs, and may hold nothing for this one."""
    return bool(_CUDNN_KERNELS.match(name))


def cuda_major(name: str) -> str | None:
    """The runtime and cuBLAS bear the major version of their CUDA. The other libraries count by themselves."""
    match = re.match(r"(?i)(?:lib)?(?:cudart|cublas(?:lt)?)(?:[-.][0-9a-f]{8})?(?:\.so\.|64_)([1-2][0-9]|[7-9])", name)
    return match[1] if match else None


def library_stem(name: str) -> str:
    """cublas, of libcublas.so.12 and of cublas64_12.dll."""
    return re.split(r"\.so|64_|\.dll", name.removeprefix("lib"))[0]


def file_name(stem: str, version: str, *, windows: bool) -> str:
    return f"{stem}64_{version.replace('.', '')}.dll" if windows else f"lib{stem}.so.{version}"


def short_name(path: str) -> str:
    """libcublas.so.10.2.1.243 is known as libcublas.so.10, and libcuda.so.580.65.06 as libcuda.so.1."""
    name = os.path.basename(path)
    return "libcuda.so.1" if name.startswith("libcuda.so") else re.sub(r"(\.so\.\d+)[.\d]*$", r"\1", name)


def library_title(path: str) -> str:
    """TensorFlow's own files have names that mean nothing to its users."""
    name = short_name(path)
    return "TensorFlow" if name.startswith(("_pywrap_tensorflow", "libtensorflow")) else name

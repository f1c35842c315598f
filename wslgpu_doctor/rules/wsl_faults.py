"""WSL's own faults. Each remedy says whether it is for PowerShell or for Linux."""

import shlex
from collections.abc import Iterator

from msgspec.structs import replace

from wslgpu_doctor.advice.driver import install_driver, update_driver, update_windows
from wslgpu_doctor.model import Evidence, Finding, Host, Remedy, Wsl, version_numbers
from wslgpu_doctor.plumbing.units import GIB, binary_size
from wslgpu_doctor.rules.common import NoGpu, quotes_of

_FOLDER = "/usr/lib/wsl/lib"
_ADVISED_KERNEL = (5, 10, 16, 3)
_FIRST_WINDOWS_BUILD = 19044
# WSL gets half of the computer's memory, so an untouched 8 GB laptop stays above this.
_ENOUGH_MEMORY = 3 * GIB
# These abort when they cannot open the bare name libcuda.so.
_CUDNN_WITH_BARE_NAME = ((8, 5), (8, 6))
# As a parent sees it, and as a shell passes it on.
_SEGFAULT = (-11, 139)
_RESTART = Remedy(label="Then", commands=("wsl --shutdown",), side="powershell")
_UPDATE = Remedy(commands=("wsl --update", "wsl --shutdown"), side="powershell")
_EDIT_CONFIG = 'notepad "$env:USERPROFILE\\.wslconfig"'


def wsl_faults(evidence: Evidence) -> Iterator[Finding]:
    host = evidence.host
    if evidence.on_wsl and (signals := evidence.signals_of("linux-driver")):
        yield NoGpu(
            code="wsl-libcuda",
            severity="error",
            title=f"A Linux driver is installed inside WSL: {signals[0].subject}.",
            details=("Its PTX compiler was loaded in place of WSL's, and CUDA then crashes.",),
            remedies=(_remove_linux_driver(Wsl()),),
            quotes=quotes_of(signals),
        )
    if host is None or host.wsl is None:
        return
    if host.platform == "wsl1":
        title = "This distribution runs on WSL1, which has no GPU support."
        yield Finding(code="wsl1", severity="error", title=title, remedies=install_driver(evidence))
        yield from _old_windows(host.wsl)
        return
    yield from _old_windows(host.wsl)
    yield from _kernel(host, host.wsl)
    # A container gets its device and libraries from the container toolkit, not from the distribution's layout.
    if host.container is None:
        if not host.wsl.has_gpu_device or host.wsl.gpu_disabled_in_conf:
            yield _no_gpu(evidence, host.wsl)
        else:
            yield from _libcuda(evidence, host.wsl)
        yield from _stale_smi(host.wsl)
    yield from _memory(host)


def _old_windows(wsl: Wsl) -> Iterator[Finding]:
    if wsl.windows_build and wsl.windows_build < _FIRST_WINDOWS_BUILD:
        yield Finding(
            code="wsl-outdated",
            severity="error",
            title=f"Windows is build {wsl.windows_build}, and CUDA under WSL needs {_FIRST_WINDOWS_BUILD} or later.",
            remedies=(update_windows("Update to Windows 10 21H2 or Windows 11"),),
        )


def _kernel(host: Host, wsl: Wsl) -> Iterator[Finding]:
    if wsl.custom_kernel:
        yield Finding(
            code="wsl-custom-kernel",
            severity="info",
            title=f"WSL runs a custom kernel, {host.kernel}, which `wsl --update` leaves alone.",
            details=("For a GPU it needs Microsoft's dxgkrnl driver. NUMA support makes no difference.",),
        )
    if () < version_numbers(host.kernel or "") < _ADVISED_KERNEL:
        yield Finding(
            code="wsl-outdated",
            severity="warning",
            title=f"The WSL kernel is {host.kernel}, and NVIDIA advises 5.10.16.3 or later.",
            remedies=(_stock_kernel(), _RESTART) if wsl.custom_kernel else (_UPDATE,),
        )


def _stock_kernel() -> Remedy:
    return Remedy(text="Remove the kernel= line to use Microsoft's", commands=(_EDIT_CONFIG,), side="powershell")


def _no_gpu(evidence: Evidence, wsl: Wsl) -> Finding:
    if wsl.gpu_disabled_in_conf:
        title = "/etc/wsl.conf turns the GPU off."
        command = r"sudo sed -i '/^[^#]*\[gpu\]/I,/^\s*\[/s/^\s*enabled\s*=.*/enabled=true/I' /etc/wsl.conf"
        remedies: tuple[Remedy, ...] = (Remedy(commands=(command,), side="linux"), _RESTART)
    else:
        title = "/dev/dxg is missing, so WSL has no way to the GPU."
        text = "Remove any gpuSupport=false, safeMode=true or kernel= line"
        switches = Remedy(text=text, commands=(_EDIT_CONFIG,), side="powershell")
        remedies = (switches, replace(_UPDATE, label="Then"), *update_driver(evidence, label="If it stays"))
    return Finding(code="wsl-no-gpu", severity="error", title=title, remedies=remedies)


def _libcuda(evidence: Evidence, wsl: Wsl) -> Iterator[Finding]:
    if wsl.linux_driver:
        killed = evidence.program is not None and evidence.program.exit_status in _SEGFAULT
        crashed = killed or any(stage.status == "crashed" for stage in evidence.stages)
        yield NoGpu(
            code="wsl-libcuda",
            severity="error" if wsl.linux_driver_wins or crashed else "warning",
            title=f"A Linux driver is installed inside WSL: {wsl.linux_driver}.",
            details=(
                "It hides the Windows driver."
                if wsl.linux_driver_wins
                else "Its PTX compiler and its libcuda.so can be loaded in place of WSL's, and CUDA then crashes.",
            ),
            remedies=(_remove_linux_driver(wsl),),
        )
    if "libcuda.so.1" not in wsl.driver_files:
        yield NoGpu(
            code="wsl-libcuda",
            severity="error",
            title=f"Windows offers WSL no NVIDIA driver: {_FOLDER} has no libcuda.so.1.",
            remedies=update_driver(evidence),
        )
    elif not wsl.driver_folder_on_loader_path:
        command = f"echo {_FOLDER} | sudo tee /etc/ld.so.conf.d/wsl-gpu.conf && sudo ldconfig"
        yield NoGpu(
            code="wsl-libcuda",
            severity="error",
            title=f"The driver is in {_FOLDER}, where the loader does not look.",
            remedies=(Remedy(commands=(command,), side="linux"),),
        )
    elif not wsl.finds_unversioned_libcuda:
        yield _unversioned(evidence, wsl)


def _remove_linux_driver(wsl: Wsl) -> Remedy:
    if not wsl.linux_driver_packages:
        text = "Remove the whole package that owns that file. After NVIDIA's .run installer, run sudo nvidia-uninstall"
        return Remedy(text=text, side="linux")
    text = "WSL needs only the Windows driver. For nvcc, use NVIDIA's cuda-toolkit: nvidia-cuda-toolkit brings a driver"
    command = shlex.join(["sudo", "apt-get", "purge", *wsl.linux_driver_packages])
    return Remedy(text=text, commands=(f"{command} && sudo ldconfig",), side="linux")


def _unversioned(evidence: Evidence, wsl: Wsl) -> Finding:
    """WSL's files are copies rather than links, so ldconfig leaves out the bare name even on a sound system."""
    absent = "libcuda.so" not in wsl.driver_files
    cudnns = [each.version for each in evidence.dependencies if each.name == "libcudnn.so.8" and each.path]
    wanted = any(version_numbers(version or "")[:2] in _CUDNN_WITH_BARE_NAME for version in cudnns)
    command = f"sudo ln -sf {_FOLDER}/libcuda.so.1 /usr/lib/libcuda.so"
    return (NoGpu if wanted or absent else Finding)(
        code="wsl-libcuda",
        severity="warning" if wanted or absent else "info",
        title="The loader does not find libcuda.so, the name by which cuDNN 8.5 and 8.6 open the driver.",
        details=("With those two, the first convolution then aborts.",),
        remedies=(Remedy(commands=(command,), side="linux"),) if wanted or absent or None in cudnns else (),
    )


def _stale_smi(wsl: Wsl) -> Iterator[Finding]:
    # A Linux driver's own copy goes with its package.
    if wsl.stale_nvidia_smi and not wsl.linux_driver:
        command = shlex.join(["sudo", "ln", "-sf", f"{_FOLDER}/nvidia-smi", wsl.stale_nvidia_smi])
        yield Finding(
            code="wsl-stale-nvidia-smi",
            severity="warning",
            title=f"{wsl.stale_nvidia_smi} is not the Windows driver's nvidia-smi, so it may fail or mislead.",
            remedies=(Remedy(text="Replace it with a link to the driver's copy", commands=(command,), side="linux"),),
        )


def _memory(host: Host) -> Iterator[Finding]:
    if host.memory_bytes and host.memory_bytes < _ENOUGH_MEMORY:
        text = "Under [wsl2], raise memory= to at most three quarters of the computer's, since Windows needs the rest"
        yield Finding(
            code="wsl-memory",
            severity="warning",
            title=f"The WSL machine has only {binary_size(host.memory_bytes)} of memory.",
            details=("A framework with its CUDA libraries can take most of that, and then swaps or is killed.",),
            remedies=(Remedy(text=text, commands=(_EDIT_CONFIG,), side="powershell"), _RESTART),
        )

"""How to repair a driver. It lives in Windows under WSL, and on the host for a container."""

import shlex

from msgspec.structs import replace

from wslgpu_doctor.advice.remedies import on_windows, remedy_for, unsetting
from wslgpu_doctor.model import Action, Evidence, Remedy, Signal
from wslgpu_doctor.model.signals import detail

_DOWNLOAD = "https://www.nvidia.com/drivers"
_WITH_GPUS = Remedy(
    text="Start the container with the GPU",
    commands=("docker run --gpus all -e NVIDIA_DRIVER_CAPABILITIES=compute,utility IMAGE",),
    side="docker-host",
)
_RESTART_WSL = ("wsl --update", "wsl --shutdown")


def update_driver(evidence: Evidence, *, label: str = "Cure") -> tuple[Remedy, ...]:
    if evidence.on_wsl:
        text = f"Install the newest Windows driver from {_DOWNLOAD}, never a Linux one, then restart WSL"
        return (Remedy(label=label, text=text, commands=_RESTART_WSL, side="powershell"),)
    if on_windows(evidence):
        return (Remedy(label=label, text=f"Install the newest driver from {_DOWNLOAD}, then restart Windows."),)
    if evidence.host is None:
        text = f"Install the newest driver from {_DOWNLOAD} and restart. Under WSL, install it in Windows only."
        return (Remedy(label=label, text=text),)
    # A container's log seldom tells what its host runs.
    if evidence.in_container:
        text = (
            f"Under WSL or Docker Desktop, install the newest Windows driver from {_DOWNLOAD}, never a Linux one. "
            "On native Linux, install the distribution's newest NVIDIA driver package. Then restart."
        )
        return (Remedy(label=label, text=text, side="docker-host"),)
    if "ubuntu" not in (evidence.host.distribution or "").lower():
        return (Remedy(label=label, text="Install the distribution's newest NVIDIA driver package, then reboot."),)
    return (Remedy(label=label, text="Install the driver, then reboot:", commands=("sudo ubuntu-drivers install",)),)


def restart_driver(evidence: Evidence) -> Remedy:
    again = "Run this again, since the first start after a boot is slower. If it stays, restart"
    if evidence.on_wsl:
        return Remedy(label="Next", text=f"{again} WSL", commands=("wsl --shutdown",), side="powershell")
    return Remedy(label="Next", text=f"{again} the machine, and update the driver.")


def update_windows(text: str) -> Remedy:
    return Remedy(text=text, commands=("start ms-settings:windowsupdate", *_RESTART_WSL), side="powershell")


def install_driver(evidence: Evidence) -> tuple[Remedy, ...]:
    if evidence.host and evidence.host.platform == "wsl1":
        text = "WSL1 has no GPU. Convert the distribution, by the name that the first command lists"
        return (Remedy(text=text, commands=("wsl --list --verbose", "wsl --set-version NAME 2"), side="powershell"),)
    # When the container runtime itself complains, the driver is missing on the host.
    if evidence.in_container and not evidence.signals_of("container-runtime"):
        return (_WITH_GPUS, *(replace(each, extra=True) for each in update_driver(evidence, label="Or")))
    if evidence.host is None:
        return (*update_driver(evidence), Remedy(label="Or", text="In a container, add --gpus all to docker run."))
    return update_driver(evidence)


def drop_stub(evidence: Evidence) -> tuple[Remedy, ...]:
    command = """export LD_LIBRARY_PATH="$(echo "$LD_LIBRARY_PATH" | tr : '\\n' | grep -v stubs | paste -sd:)\""""
    path = evidence.variables.get("LD_LIBRARY_PATH")
    if "stubs" in (path or "") or (path is None and evidence.from_log):
        first = Remedy(
            text="Take the stubs folder off the library path, and out of start-up files:", commands=(command,)
        )
    else:
        text = "Remove the link or the ld.so.conf entry that leads to the stub, then run ldconfig. To find it:"
        first = Remedy(text=text, commands=("ldconfig -p | grep libcuda.so",))
    return (first, replace(_WITH_GPUS, label="Then")) if evidence.in_container else (first,)


def drop_compat(folder: str) -> Remedy:
    text = "Remove the compatibility library as root, or in the Dockerfile, so that the driver's own is used:"
    return Remedy(text=text, commands=(f"{shlex.join(['mv', folder, f'{folder}.unused'])} && ldconfig",))


def match_versions(evidence: Evidence, *, compat: bool) -> tuple[Remedy, ...]:
    if compat:
        return (drop_compat("/usr/local/cuda/compat"), *update_driver(evidence, label="Or"))
    in_image = "Remove the driver packages (libnvidia-compute-*, nvidia-driver-*, cuda-compat-*) from the image."
    if evidence.in_container:
        return (Remedy(text=in_image), Remedy(label="Or", text="Reboot the host, if its driver was just updated."))
    if evidence.on_wsl:
        text = "Remove any Linux driver package from the distribution, then restart WSL"
        return (Remedy(text=text, commands=("wsl --shutdown",), side="powershell"),)
    if on_windows(evidence):
        return update_driver(evidence)
    reboot = Remedy(text="Reboot, so that the module which matches the library is loaded.")
    return (reboot, Remedy(label="Or", text=f"In a container: {in_image[0].lower()}{in_image[1:]}"))


def why_no_device(evidence: Evidence, signals: list[Signal]) -> tuple[str, tuple[Remedy, ...]]:
    """The title, and what to do."""
    if known := _by_error(evidence, detail(signals, "code") or detail(signals, "reason")):
        return known
    visible = evidence.variables.get("CUDA_VISIBLE_DEVICES")
    if visible is not None and not visible.strip().startswith("0"):
        unset = unsetting(evidence, "CUDA_VISIBLE_DEVICES")
        value = f"is {visible!r}" if visible else "is set and empty"
        return f"CUDA offers no GPU: CUDA_VISIBLE_DEVICES {value}, which hides them all.", (unset,)
    container = evidence.host.container if evidence.host else None
    withheld = evidence.variables.get("NVIDIA_VISIBLE_DEVICES") in ("", "void", "none")
    if container and (withheld or not container.has_gpu_device) and not evidence.from_log:
        return "This container was started without a GPU.", (_WITH_GPUS,)
    if evidence.host and evidence.host.platform == "wsl1":
        return "WSL1 cannot reach a GPU.", install_driver(evidence)
    text = "If nvidia-smi lists the GPU, check that nothing sets CUDA_VISIBLE_DEVICES to hide it:"
    check = Remedy(label="Check", text=text, commands=("nvidia-smi -L",))
    repair = (replace(_WITH_GPUS, label="Or"),) if container else update_driver(evidence, label="Or")
    if evidence.on_wsl and evidence.from_log and not container:
        text = "A libcuda outside /usr/lib/wsl belongs to a Linux driver, which must go"
        repair += (Remedy(label="Check", text=text, commands=("ldconfig -p | grep libcuda.so",), side="linux"),)
    return "The driver works, but lists no GPU.", (check, *repair)


def _by_error(evidence: Evidence, error: str | None) -> tuple[str, tuple[Remedy, ...]] | None:
    has_windows_driver = evidence.on_wsl or on_windows(evidence)
    match error:
        case "no-adapters":
            check = Remedy(label="Check", text="Is there an NVIDIA GPU?", commands=("nvidia-smi -L",))
            return "Windows offers WSL no NVIDIA GPU.", (*update_driver(evidence), check)
        case "blocked":
            text = "Allow the device /dev/dxg: add --gpus all to docker run, or use the NVIDIA device plugin for a pod."
            outside = Remedy(
                label="Or", text="If this is no container, restart WSL", commands=_RESTART_WSL, side="powershell"
            )
            return "The system denies this process access to the GPU.", (Remedy(text=text), outside)
        case "500":
            text = (
                "Under Docker on WSL, drivers from 555 on need a library that older container tools leave out: "
                "update Docker Desktop, or nvidia-container-toolkit."
            )
            title = "CUDA finds no GPU, because a part of the driver is missing (error 500)."
            return title, (Remedy(text=text), *update_driver(evidence, label="Or"))
        case "2":
            text = "It is rarely the GPU's memory. Under WSL with several GPUs, try one at a time:"
            one = remedy_for(evidence, Action(variables={"CUDA_VISIBLE_DEVICES": "0"}), text, "Try")
            return "CUDA fails while it counts the GPUs (error 2).", (one, *update_driver(evidence, label="Or"))
        case "46":
            return "The GPU is busy or unavailable (error 46).", _unavailable(evidence)
        case "802" if not has_windows_driver:
            text = "GPUs joined by NVSwitch need the fabric manager, of the driver's own version:"
            start = Remedy(text=text, commands=("sudo systemctl enable --now nvidia-fabricmanager",))
            return "The GPUs are not ready for CUDA (error 802).", (start,)
        case "999" if evidence.in_container:
            restart = Remedy(text="Restart the container. If that fails, reboot the host.")
            return "The container has lost its GPU (error 999).", (restart,)
        case "999" if has_windows_driver:
            return "The driver cannot start the GPU (error 999).", update_driver(evidence)
        case "999":
            text = "This often follows a suspend. Reboot, or on native Linux reload the module:"
            reload = Remedy(text=text, commands=("sudo rmmod nvidia_uvm && sudo modprobe nvidia_uvm",))
            return "The driver cannot start the GPU (error 999).", (reload,)
    return None


def _unavailable(evidence: Evidence) -> tuple[Remedy, ...]:
    on_wsl = update_windows("Under WSL, old builds of Windows cause this. Update Windows, then WSL")
    # WSL cannot set the compute mode.
    if evidence.on_wsl:
        return (on_wsl, *update_driver(evidence, label="Or"))
    exclusive = Remedy(text="Another process may hold a GPU that is in exclusive mode. End it; nvidia-smi lists it.")
    may_be_wsl = evidence.host is None or evidence.in_container
    return (exclusive, replace(on_wsl, label="Or")) if may_be_wsl else (exclusive,)

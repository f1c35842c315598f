"""The machine: its host system, GPUs, driver and compute cache. None means unknown."""

from typing import Literal

from msgspec import Struct

from wslgpu_doctor.model.capability import Capability
from wslgpu_doctor.model.storage import PlaceKind
from wslgpu_doctor.model.timeline import Seconds, Size
from wslgpu_doctor.plumbing.shell_syntax import ShellSyntax
from wslgpu_doctor.plumbing.units import GIB

MAX_CACHE_BYTES = 4 * GIB
_PLATFORMS = {"linux": "Linux", "wsl1": "WSL1", "wsl2": "WSL2", "windows": "Windows"}


class Gpu(Struct, frozen=True, kw_only=True):
    name: str | None = None
    capability: Capability | None = None
    pci_bus_id: str | None = None
    memory_total: Size | None = None
    memory_free: Size | None = None
    persistence_mode: bool | None = None
    # Whether CUDA offers it, which CUDA_VISIBLE_DEVICES decides.
    visible: bool | None = None
    # The content of its numa_node file in sysfs, or "missing".
    numa_node: str | None = None
    # On Windows. Under WDDM, Windows schedules the GPU's work and manages its memory.
    driver_model: Literal["WDDM", "TCC", "MCDM"] | None = None


class Driver(Struct, frozen=True, kw_only=True):
    version: str | None = None
    # The newest CUDA that it can run: a ceiling, not what any program loads.
    cuda_ceiling: str | None = None
    library: str | None = None
    module_loading: Literal["eager", "lazy"] | None = None


class Cache(Struct, frozen=True, kw_only=True):
    path: str
    # What the driver makes of CUDA_CACHE_MAXSIZE, or its default.
    limit_bytes: Size
    # CUDA_CACHE_MAXSIZE as it is written; None when it is not set.
    limit_setting: str | None = None
    # False when the setting is not plain bytes, or is zero.
    limit_valid: bool = True
    used_bytes: Size = 0
    entries: Size = 0
    disabled: bool = False
    writable: bool = True
    disk_free_bytes: Size | None = None
    # A folder that could take its place, where it is not writable.
    spare_path: str | None = None


class Place(Struct, frozen=True, kw_only=True):
    """A folder that a start reads, and the file system under it."""

    role: Literal["environment", "working folder", "cache"]
    path: str
    file_system: str
    kind: PlaceKind
    # Seconds to look up and open one file there, and the same on a local disk.
    seconds_per_file: Seconds | None = None
    local_seconds_per_file: Seconds | None = None


class Wsl(Struct, frozen=True, kw_only=True):
    custom_kernel: bool = False
    windows_build: int | None = None
    has_gpu_device: bool = False
    gpu_disabled_in_conf: bool = False
    # The file names in /usr/lib/wsl/lib.
    driver_files: tuple[str, ...] = ()
    driver_folder_on_loader_path: bool = False
    # Whether the loader finds the bare name libcuda.so, which cuDNN 8 opens.
    finds_unversioned_libcuda: bool = False
    # A file of a Linux driver inside the distribution, and whether the loader would take its libcuda.so.1 first.
    linux_driver: str | None = None
    linux_driver_wins: bool = False
    linux_driver_packages: tuple[str, ...] = ()
    stale_nvidia_smi: str | None = None


class Container(Struct, frozen=True, kw_only=True):
    has_gpu_device: bool = False
    shm_bytes: Size | None = None
    compat_library: str | None = None


class Host(Struct, frozen=True, kw_only=True):
    platform: Literal["linux", "wsl1", "wsl2", "windows"]
    kernel: str | None = None
    distribution: str | None = None
    cores: int | None = None
    memory_bytes: Size | None = None
    wsl: Wsl | None = None
    container: Container | None = None
    places: tuple[Place, ...] = ()
    # The syntax of the user's shell. It says nothing where the report comes from a log.
    shell: ShellSyntax = "sh"

    @property
    def is_wsl(self) -> bool:
        return self.platform in ("wsl1", "wsl2")

    @property
    def title(self) -> str:
        return ("a container on " if self.container else "") + _PLATFORMS[self.platform]

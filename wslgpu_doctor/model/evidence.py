"""Everything that a source observed. The rules see nothing else."""

from typing import Literal

from msgspec import Struct

from wslgpu_doctor.model.capability import Capability
from wslgpu_doctor.model.machine import Cache, Driver, Gpu, Host, Place
from wslgpu_doctor.model.signals import Signal, SignalKind
from wslgpu_doctor.model.software import (
    Dependency,
    Framework,
    FrameworkName,
    Interpreter,
    Library,
    Package,
    UnreadableFile,
)
from wslgpu_doctor.model.storage import FileFacts, WorkCache
from wslgpu_doctor.model.timeline import Ending, Overhead, Program, Seconds, Stage, Stall, total_seconds


class Evidence(Struct, frozen=True, kw_only=True):
    source: Literal["diagnose", "inspect", "analyze", "trace"]
    # The log, the files or the command that was examined.
    subject: str = ""
    # The capability that the libraries are judged for: the one asked for, or else the first visible GPU's.
    compute_capability: Capability | None = None
    stages: tuple[Stage, ...] = ()
    stalls: tuple[Stall, ...] = ()
    signals: tuple[Signal, ...] = ()
    libraries: tuple[Library, ...] = ()
    # The worst first.
    packages: tuple[Package, ...] = ()
    dependencies: tuple[Dependency, ...] = ()
    unreadable: tuple[UnreadableFile, ...] = ()
    frameworks: tuple[Framework, ...] = ()
    python: Interpreter | None = None
    gpus: tuple[Gpu, ...] = ()
    driver: Driver | None = None
    cache: Cache | None = None
    caches: tuple[WorkCache, ...] = ()
    files: tuple[FileFacts, ...] = ()
    host: Host | None = None
    overheads: tuple[Overhead, ...] = ()
    program: Program | None = None
    # None where there was no start to follow, as for `diagnose`.
    ended: Ending | None = None
    # How long the start took that a log shows; of several, the slowest. None where the log has no times.
    log_seconds: Seconds | None = None
    # The name of a record in applications/, such as "vLLM".
    application: str = ""
    # As it has printed it.
    application_version: str = ""
    # Only the environment variables that bear on a GPU start.
    variables: dict[str, str] = {}
    # Ctrl-C cut the examination short.
    interrupted: bool = False
    # What the source could not observe, in sentences for the user.
    notes: tuple[str, ...] = ()

    def signals_of(self, *kinds: SignalKind) -> list[Signal]:
        return [signal for signal in self.signals if signal.kind in kinds]

    def stalls_of(self, *causes: str) -> list[Stall]:
        return [stall for stall in self.stalls if stall.cause in causes]

    def stalls_of_start(self) -> list[Stall]:
        """Those of the slowest, where a log holds several starts."""
        starts: dict[str, list[Stall]] = {}
        for stall in self.stalls:
            starts.setdefault(stall.group if self.from_log else "", []).append(stall)
        return max(starts.values(), key=total_seconds, default=[])

    def work_cache(self, name: str) -> WorkCache | None:
        return next((cache for cache in self.caches if cache.name == name), None)

    def file(self, path: str) -> FileFacts:
        return next((file for file in self.files if file.path == path), FileFacts(path=path))

    def framework(self, name: FrameworkName | None) -> Framework | None:
        return next((framework for framework in self.frameworks if framework.name == name), None)

    @property
    def start_seconds(self) -> float | None:
        return self.program.start_seconds if self.program else self.log_seconds

    @property
    def gpu(self) -> Gpu | None:
        """The GPU that the report is about; None when it is about a capability that no GPU here has."""
        fitting = [gpu for gpu in self.gpus if self.compute_capability in (None, gpu.capability)]
        return min(fitting, key=lambda gpu: gpu.visible is False, default=None)

    @property
    def from_log(self) -> bool:
        """The machine was not seen, so what is not recorded is unknown rather than absent."""
        return self.source == "analyze"

    @property
    def on_wsl(self) -> bool:
        return self.host is not None and self.host.is_wsl

    @property
    def places(self) -> tuple[Place, ...]:
        return self.host.places if self.host else ()

    @property
    def in_container(self) -> bool:
        return self.host is not None and self.host.container is not None

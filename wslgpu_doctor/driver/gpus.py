"""GPU facts from NVML, which is opened in a child of the tool's own interpreter."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from wslgpu_doctor.cuda.releases import first_ptx_versions
from wslgpu_doctor.driver.probing import ProbeResult, probe_command, run_probe
from wslgpu_doctor.model import Capability, Driver, Gpu, StageKind
from wslgpu_doctor.system.host import numa_node

_DEADLINE_SECONDS = 20
_NVML_ABSENT = 12


class GpuFacts(NamedTuple):
    gpus: tuple[Gpu, ...]
    driver: Driver | None
    # Why NVML gave nothing. That it is absent proves nothing, since containers can leave it out.
    error: str = ""

    def capability_in_use(self, environ: Mapping[str, str]) -> Capability | None:
        """That of the first visible GPU. Until CUDA has been asked, NVML's bus order stands in for its order."""
        first = environ.get("CUDA_VISIBLE_DEVICES", "").partition(",")[0].strip()
        by_number = first.isdecimal() and int(first) < len(self.gpus) and not self.gpus[0].visible
        return self.gpus[int(first) if by_number else 0].capability if self.gpus else None


def read_gpus(environ: Mapping[str, str], timeout: float = _DEADLINE_SECONDS) -> GpuFacts:
    """Every GPU of the machine: NVML ignores CUDA_VISIBLE_DEVICES."""
    try:
        result = run_probe("nvml", probe_command(sys.executable, "nvml", {}), environ, min(timeout, _DEADLINE_SECONDS))
    except OSError:
        # A traced program may have filled the temporary folder, and its report must come all the same.
        return GpuFacts((), None)
    if result.interrupted:
        raise KeyboardInterrupt
    driver = result.fact("driver")
    errors = (stage.note or stage.status for stage in result.stages if stage.status != "ok")
    return GpuFacts(
        gpus=tuple(msgspec.convert(fields, Gpu) for fields in result.facts.get("gpu", ())),
        driver=driver and msgspec.convert(driver, Driver),
        error="" if result.failure and result.failure.code == _NVML_ABSENT else next(errors, ""),
    )


def driver_arguments(capability: Capability | None = None, libraries: Sequence[str] = ()) -> dict[str, object]:
    return {"ptx_versions": first_ptx_versions(), "capability": capability, "libraries": libraries}


def ask_driver(python: str, environ: Mapping[str, str], stop_before: StageKind, timeout: float) -> ProbeResult:
    command = probe_command(python, "driver", driver_arguments() | {"stop_before": stop_before})
    return run_probe("driver", command, environ, timeout)


def combine(nvml: GpuFacts, probe: ProbeResult) -> GpuFacts:
    """CUDA's GPUs in CUDA's order, with what NVML knows of them, and then those that CUDA does not offer."""
    hidden = {gpu.pci_bus_id or str(index): gpu for index, gpu in enumerate(nvml.gpus)}
    gpus = []
    for fields in probe.facts.get("gpu", ()):
        known = hidden.pop(fields["pci_bus_id"], Gpu())
        gpus.append(msgspec.structs.replace(known, **fields, visible=True))
    if gpus and gpus[0].memory_free is None:
        gpus[0] = msgspec.structs.replace(gpus[0], memory_free=probe.fact("memory_free"))
    asked = bool(gpus) or (probe.failure is not None and probe.failure.code == 100)
    gpus += [msgspec.structs.replace(gpu, visible=False if asked else None) for gpu in hidden.values()]
    driver = nvml.driver
    for fields in probe.facts.get("driver", ()):
        driver = msgspec.structs.replace(driver or Driver(), **fields)
    return GpuFacts(
        tuple(msgspec.structs.replace(gpu, numa_node=numa_node(gpu.pci_bus_id, Path("/"))) for gpu in gpus),
        driver,
        nvml.error,
    )

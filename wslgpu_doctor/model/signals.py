"""Messages and error codes that mean something, whichever source saw them."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from wslgpu_doctor.model.timeline import Quote

SignalKind = Literal[
    # libcuda cannot be opened, or the driver is not running.
    "no-driver",
    # The toolkit's link-time stub was loaded in the driver's place (error 34).
    "stub-driver",
    # The driver works and offers no GPU (error 100).
    "no-device",
    # libcuda and the kernel module differ (errors 803 and 804).
    "driver-mismatch",
    # The runtime or its PTX is newer than the driver (errors 35 and 222).
    "driver-too-old",
    # No code for this GPU, or PTX that will not compile (errors 200, 209 and 218).
    "no-kernel-image",
    # A framework announces that it will compile PTX.
    "jit-warning",
    # `subject` is the file that could not be loaded, where it is known.
    "missing-library",
    "cudnn-mismatch",
    "cpu-only-build",
    # A framework with CUDA support started and listed no GPU. Another signal usually says why.
    "gpu-not-used",
    "ptxas-missing",
    "libdevice-missing",
    # `subject` is "pinned" where it is the host's pinned memory.
    "out-of-memory",
    "shm-too-small",
    # Windows cannot promise any more memory (error 1455).
    "paging-file",
    # A probe's kernel ran and gave a wrong answer.
    "wrong-result",
    "numa",
    # cuBLAS or cuDNN would not start and did not say why. `subject` is which.
    "handle-failed",
    # Docker cannot hand a GPU to any container.
    "container-runtime",
    # A container image holds driver files of its own, where the host's would be mounted.
    "container-driver",
    # A CUDA library other than cuDNN is older than the framework accepts. `subject` is which.
    "library-outdated",
    # A message that alarms people and costs nothing. `subject` names it.
    "noise",
    # A GPU came up. Without this, a log is never called fine.
    "gpu-ready",
    # A server began to listen, or a program began its work.
    "ready",
    # The log ends before that. `subject` is the server, if it is a known one.
    "never-ready",
    # An exception or a fatal error. `subject` is its last line. It is doubtful where it did not end the last start.
    "fatal-error",
    # A compiled package asks for a symbol that its framework lacks. `subject` is the package.
    "extension-abi",
    # Code had to be compiled, and a variable forbids that (error 223).
    "jit-disabled",
    # Triton, and so torch.compile, cannot make code for a GPU this old.
    "triton-unsupported",
    # A stack shows a file of a Linux driver package. `subject` is its path.
    "linux-driver",
]


class Signal(Struct, frozen=True, kw_only=True):
    kind: SignalKind
    subject: str = ""
    # Values read out of the message, such as {"loaded": "8.5.0", "needed": "8.6.0"}.
    details: dict[str, str] = {}
    quotes: tuple[Quote, ...] = ()
    count: int = 1
    # The probe, run or rank that gave it.
    group: str = ""
    # The message has other causes too, or the program carried on after it.
    doubtful: bool = False


def detail(signals: Sequence[Signal], key: str) -> str | None:
    return next((signal.details[key] for signal in signals if key in signal.details), None)

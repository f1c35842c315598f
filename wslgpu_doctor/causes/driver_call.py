"""slow-stage: a call to the GPU driver that is slow, and not compiling."""

from wslgpu_doctor.advice.driver import restart_driver
from wslgpu_doctor.causes.cause import Cause
from wslgpu_doctor.model.patterns import ProcessPattern

DRIVER_CALL = Cause(
    name="driver-call",
    doing="waiting for the GPU driver",
    row="wait for the driver",
    process_patterns=(
        ProcessPattern(
            native=r"/libcuda\.so|/nvcuda(64)?\.dll",
            phases=("discovery", "context"),
            reason="It was inside a call to the GPU driver, and not compiling.",
        ),
        ProcessPattern(
            # Any other call may only be waiting for the program's own kernels.
            native=r"^cu(Init|DevicePrimaryCtxRetain|CtxCreate|daGetDeviceCount|(blas|dnn)Create)",
            reason="It was inside a call to the GPU driver, and not compiling.",
        ),
        ProcessPattern(phases=("discovery", "context"), reason="It was setting up the GPU.", confidence="likely"),
    ),
    code="slow-stage",
    title="The program waited {time} for the GPU driver.",
    warning_seconds=10,
    cures=lambda evidence, _: [restart_driver(evidence)],
)

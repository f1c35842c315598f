"""NVIDIA's Triton Inference Server, which has nothing to do with the Triton compiler."""

from wslgpu_doctor.applications.record import Application, CauseRecord
from wslgpu_doctor.model import Remedy
from wslgpu_doctor.model.patterns import LogPattern

_MODELS = CauseRecord(
    (
        # Models load side by side, so the wait lasts until the table that lists them all.
        LogPattern(
            r'\.cc:\d{1,5}\] "?loading: \S{1,200}:\d',
            until=r"\| version \| status",
            reason="That includes each backend's own set-up, and any warm-up.",
        ),
    ),
    advice=(
        Remedy(
            label="Also",
            text="With many models, raise --model-load-thread-count, which may take more memory. Or pass "
            "--model-control-mode=explicit and a --load-model for each that you need; the others then do not answer.",
        ),
    ),
)

TRITON_SERVER = Application(
    "Triton Inference Server",
    programs=("tritonserver",),
    # An excerpt may begin at the second, and the models that it loads on request are no part of the start.
    opens=(
        r'pinned_memory_manager\.cc:\d{1,5}\] "?(?:pinned memory pool|unable to allocate pinned)',
        "started grpcinferenceservice at",
    ),
    # It opens its ports only once its models are loaded and warm.
    ready=("started (?:grpcinference|(?:sagemaker |vertex ai )?http)service at",),
    causes={"weight-loading": _MODELS},
)

"""autotune: Triton, cuDNN or XLA times many variants of a kernel to find the fastest."""

from collections.abc import Iterator

from wslgpu_doctor.advice.remedies import remedy_for
from wslgpu_doctor.causes.cause import Cause
from wslgpu_doctor.causes.xla_compile import XLA_ALARM_ENDS
from wslgpu_doctor.model import Action, Evidence, Remedy, Stall
from wslgpu_doctor.model.cache_rule import TRITON
from wslgpu_doctor.model.patterns import SECONDS, LogPattern, ProcessPattern


def _cures(evidence: Evidence, stalls: list[Stall]) -> Iterator[Remedy]:
    tuners = {stall.subject for stall in stalls}
    if "cuDNN" in tuners:
        yield Remedy(text="Set torch.backends.cudnn.benchmark = False for short runs, and where input shapes vary.")
    if "XLA" in tuners:
        action = Action(
            variables={"XLA_FLAGS": f"{evidence.variables.get('XLA_FLAGS', '')} --xla_gpu_autotune_level=0".strip()}
        )
        yield remedy_for(evidence, action, "For short runs, take slower kernels without a search:", "Meanwhile")
    if "Triton" in tuners:
        yield Remedy(text="Give @triton.autotune fewer configs. Its cache needs Triton 3.4 or later.")


AUTOTUNE = Cause(
    name="autotune",
    doing="tuning kernels",
    row="tune {subject} kernels",
    process_patterns=(
        ProcessPattern(frame=r"/triton/runtime/autotuner\.py:(_bench|benchmark)$", subject="Triton"),
        ProcessPattern(native=r"time_sorted_plan|(generate_and_filter|get_plans_from_find)|cudnnFind", subject="cuDNN"),
        # A convolution returns at once, unless it searches.
        ProcessPattern(
            frame=r"/torch/nn/modules/conv\.py:_conv_forward|/torch/autograd/__init__\.py:backward",
            switch="cudnn.benchmark",
            phases=("forward", "step"),
            reason="It was in the first convolutions, with cudnn.benchmark on.",
            subject="cuDNN",
            confidence="likely",
        ),
        ProcessPattern(native=r"xla::.*(Autotun|AlgorithmPicker)", subject="XLA"),
    ),
    log_patterns=(
        LogPattern(
            rf"triton autotuning for function (?P<kernel>\w{{1,99}})…finished after {SECONDS}s",
            subject="Triton",
            late=True,
        ),
        LogPattern(
            r"trying algorithm \S{1,200} for conv",
            until=XLA_ALARM_ENDS,
            borders=True,
            subject="XLA",
            late=True,
        ),
        LogPattern(r"\[autotuner\]: autotuning process starts", until="autotuning process ends", subject="FlashInfer"),
    ),
    log_topic=r"\bauto-?tun(?:e|ed|er|ing)\b",
    # Triton keeps the kernels, but by default not their timings.
    caches=(
        TRITON._replace(
            name="triton-tuning",
            title="Triton's cache of timings",
            needs=(("TRITON_CACHE_AUTOTUNING", "1"),),
            # Triton saves the key as JSON.
            risk="A kernel whose tuning key holds a tl.dtype then fails with a TypeError.",
            suffix=".autotune.json",
        ),
    ),
    recurs="every-start",
    code="autotune",
    title="{subject} spent {time} timing variants of its kernels.",
    title_without_subject="Timing variants of kernels took {time}.",
    warning_seconds_if_repeated=5,
    warning_seconds_in_log=20,
    cures=_cures,
    generates_ptx=True,
)

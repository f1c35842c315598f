"""torch-compile: torch.compile traces the model and compiles kernels for it."""

from collections.abc import Iterator

from wslgpu_doctor.advice.remedies import remedy_for
from wslgpu_doctor.causes.cause import Cause
from wslgpu_doctor.model import Action, Evidence, Remedy, Stall
from wslgpu_doctor.model.cache_rule import CacheRule
from wslgpu_doctor.model.patterns import SECONDS, LogPattern, ProcessPattern

_REASON = "Its stack was in torch.compile."


def _cures(evidence: Evidence, stalls: list[Stall]) -> Iterator[Remedy]:
    skip = Action(variables={"TORCHDYNAMO_DISABLE": "1"})
    yield remedy_for(evidence, skip, "For short runs, do without it:", "Meanwhile")


TORCH_COMPILE = Cause(
    name="torch-compile",
    doing="compiling with torch.compile",
    row="torch.compile",
    process_patterns=(
        ProcessPattern(
            frame=r"/torch/_inductor/(codecache|async_compile|graph|scheduler|select_algorithm)\.py"
            r"|/torch/_inductor/runtime/triton_heuristics\.py:_?(precompile|autotune|benchmark|bench|coordinate)",
            reason=_REASON,
        ),
        ProcessPattern(
            frame=r"/torch/(_dynamo/convert_frame|_inductor/compile_fx)\.py", reason=_REASON, cacheable=False
        ),
    ),
    log_patterns=(
        LogPattern(f"autotune benchmarking takes {SECONDS} seconds", stand_in=True),
        *(
            LogPattern(pattern, borders=True, reason="torch.compile printed just before or after it.")
            for pattern in (
                r"torch[./\\]_(?:inductor|dynamo)[./\\]",
                r"autotune \w{1,30}\(\d",
                # nanoGPT and its heirs. Keras scripts print the first words too.
                r"compiling the model\.\.\. \(takes a",
            )
        ),
    ),
    log_topic=r"torch\.compile\b",
    # PyTorch writes its default into the variable, so only where it points can tell.
    caches=(
        CacheRule(
            "torchinductor",
            "torch.compile's cache",
            "torch",
            "TORCHINDUCTOR_CACHE_DIR",
            ("$TMPDIR/torchinductor_$USER",),
            switches=(("TORCHINDUCTOR_FORCE_DISABLE_CACHES", "0"), ("TORCH_COMPILE_FORCE_DISABLE_CACHES", "0")),
            # It is built with -march=native.
            risk_if_shared="Its CPU code can crash on another machine that shares your home folder.",
        ),
    ),
    code="torch-compile",
    title="torch.compile spent {time} compiling the model.",
    warning_seconds=10,
    warning_seconds_in_log=20,
    cures=_cures,
    generates_ptx=True,
)

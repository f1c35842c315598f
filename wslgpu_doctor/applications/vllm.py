"""vLLM."""

from wslgpu_doctor.applications.record import KEEP_DOWNLOADS, Application, CauseRecord
from wslgpu_doctor.model import Remedy
from wslgpu_doctor.model.cache_rule import TRITON, CacheRule
from wslgpu_doctor.model.patterns import SECONDS, LogPattern, ProcessPattern

_LOADED = "loading (?:model )?(?:weights )?took"
_VERSION = r"(?P<version>\d{1,3}\.\d{1,3}\.\d{1,3})?"
_COMPILING = CauseRecord(
    (
        LogPattern(rf"torch\.compile (?:takes|took) {SECONDS} s in total"),
        LogPattern(f"dynamo bytecode transform time: {SECONDS} s", stand_in=True),
        LogPattern(f"compiling a graph for .{{1,60}}? takes {SECONDS} s", stand_in=True),
    ),
    caches=(
        CacheRule(
            "vllm",
            "vLLM's cache",
            "vllm",
            "VLLM_CACHE_ROOT",
            ("$XDG_CACHE_HOME/vllm", "$HOME/.cache/vllm"),
            replaces="torchinductor",
        ),
    ),
    advice=(
        Remedy(
            text="vLLM keeps the result in ~/.cache/vllm, or in VLLM_CACHE_ROOT. In a container, put that on a volume:",
            commands=("docker run --gpus all -v cache:/cache -e VLLM_CACHE_ROOT=/cache/vllm IMAGE",),
        ),
        Remedy(label="Meanwhile", text="For short runs, pass --enforce-eager, which costs throughput."),
    ),
    # It overwrites PyTorch's variable with a folder in its own cache.
    alone=True,
)
_KERNELS = CauseRecord(
    (
        LogPattern(f"jit kernel warmup finished in {SECONDS}s", subject="vLLM"),
        # The first pass through the model, before any capture. Any start spends a few seconds on it.
        LogPattern(rf"profiling(?:/warmup run took| takes) (?=\d\d){SECONDS} s", subject="vLLM"),
    ),
    # PyTorch points Triton into its own cache, but only in a start that runs torch.compile.
    caches=(TRITON._replace(name="vllm-triton", package="vllm", replaces=TRITON.name, moves=True),),
    advice=(Remedy(text="Set TRITON_CACHE_DIR to a folder that lasts. Without it, the second start compiles again."),),
    subject="vLLM",
)
_GRAPHS = CauseRecord(
    (
        LogPattern(f"graph capturing finished in {SECONDS} secs", subject="vLLM"),
        LogPattern("capturing cudagraphs for decoding", until="graph capturing finished", subject="vLLM"),
    ),
    (
        ProcessPattern(
            frame=r"/vllm/(.*:(capture_model|compile_or_warm_up_model)$|model_executor/warmup/)", subject="vLLM"
        ),
    ),
    advice=(Remedy(text="Lower --max-cudagraph-capture-size, or pass --enforce-eager. Both cost throughput."),),
    alone=True,
)
_WEIGHTS = CauseRecord(
    (
        LogPattern(f"loading weights took {SECONDS} seconds"),
        LogPattern(rf"model loading took \S{{1,12}} gi?b (?:memory )?and {SECONDS} seconds", stand_in=True),
        LogPattern(r"starting to load model \S", until=_LOADED),
        LogPattern(r"loading model from scratch\.\.\.", until=_LOADED),
    ),
    (ProcessPattern(frame="/vllm/.*/model_loader/.*:load_weights"),),
    advice=(
        Remedy(
            label="Also", text="If the model fits in free memory, pass --safetensors-load-strategy prefetch, or eager."
        ),
    ),
)

VLLM = Application(
    "vLLM",
    packages=("vllm",),
    opens=(
        f"vllm api server version {_VERSION}",
        r"non-default args: \{",
        rf"initializing an? (?:v\d )?llm engine (?:\(v{_VERSION})?",
    ),
    ready=("application startup complete", "available routes are:", r"init engine \(profile"),
    causes={
        "torch-compile": _COMPILING,
        "kernel-compile": _KERNELS,
        "graph-capture": _GRAPHS,
        "weight-loading": _WEIGHTS,
        "download": CauseRecord(
            (LogPattern(rf"time spent downloading weights for \S{{1,300}}: {SECONDS} seconds"),),
            advice=(KEEP_DOWNLOADS,),
            alone=True,
        ),
        "autotune": CauseRecord(
            advice=(Remedy(text="Pass --no-enable-flashinfer-autotune, which may cost throughput."),),
            subject="FlashInfer",
        ),
        "rendezvous-wait": CauseRecord(
            (LogPattern(r"waiting for creating a placement group of specs for (?P<lead>\d{1,7})", every=10),),
            advice=(Remedy(label="Check", text="Under Ray, each rank needs a free GPU:", commands=("ray status",)),),
        ),
    },
)

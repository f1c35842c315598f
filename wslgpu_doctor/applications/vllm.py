"""vLLM."""

from collections.abc import Mapping
from pathlib import Path

from wslgpu_doctor.applications.record import KEEP_DOWNLOADS, Application, CauseRecord, by_release
from wslgpu_doctor.model import Remedy
from wslgpu_doctor.model.cache_rule import TRITON, CacheRule
from wslgpu_doctor.model.patterns import SECONDS, LogPattern, ProcessPattern
from wslgpu_doctor.plumbing.files import files_under

_LOADED = "loading (?:model )?(?:weights )?took"
_VERSION = r"(?P<version>\d{1,3}\.\d{1,3}\.\d{1,3})?"
# docs/benchmarks.md has these figures.
_FEWER_GRAPHS = "With a small model, that cut the capture from 4 s to 1 s, and served 64 clients half as fast."
_ON_A_MOUNT = "If the model is on a network mount and fits in free memory, pass --safetensors-load-strategy"
_EAGER = Remedy(
    label="Meanwhile",
    text="For short runs, pass --enforce-eager. With a small model, that took a quarter off the start, "
    "and served 2 to 7 times as slowly.",
)


def _for_any_home(cache: Path, environ: Mapping[str, str]) -> dict[str, str]:
    """Two folders of the home are part of each entry's key (vllm/envs.py, compile_factors)."""
    config = Path(environ.get("XDG_CONFIG_HOME") or Path(environ.get("HOME", ""), ".config"), "vllm")
    # The user's own settings must stay in force.
    if any(file.name != "usage_stats.json" for file in files_under(config)):
        return {}
    # A later ~/.config/vllm/do_not_track would go unseen, so the statistics are turned off.
    moved = {"VLLM_CONFIG_ROOT": str(cache / "config"), "VLLM_NO_USAGE_STATS": "1"}
    theirs = environ.get("VLLM_CONFIG_ROOT") not in (None, moved["VLLM_CONFIG_ROOT"])
    return {"VLLM_XLA_CACHE_PATH": str(cache / "xla_cache")} | ({} if theirs else moved)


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
            for_any_home=_for_any_home,
            replaces="torchinductor",
            # Loading a compiled model unpacks it there.
            results="^(?!.*/inductor_cache/)",
        ),
    ),
    advice=(
        Remedy(
            text="vLLM keeps the result in ~/.cache/vllm, or in VLLM_CACHE_ROOT. In a container, put that on a volume:",
            commands=("docker run --gpus all -v cache:/cache -e VLLM_CACHE_ROOT=/cache/vllm IMAGE",),
        ),
        _EAGER,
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
    (ProcessPattern(frame="/vllm/model_executor/warmup/", subject="vLLM", confidence="likely"),),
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
    (ProcessPattern(frame="/vllm/.*:capture_model$", subject="vLLM"),),
    advice=(
        by_release(
            ("0.11.1", f"Pass --max-cudagraph-capture-size 16. {_FEWER_GRAPHS}"),
            ("0.9", f"Pass --cuda-graph-sizes 16. {_FEWER_GRAPHS}"),
            ("0", "Pass --max-num-seqs 16. No more requests than that are then served at once."),
        ),
        _EAGER,
    ),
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
        by_release(
            ("0.18", f"{_ON_A_MOUNT} prefetch. From a local disk, that gained nothing."),
            ("0.10.2", f"{_ON_A_MOUNT} eager. From a local disk, that took three times as long."),
            label="Also",
        ),
    ),
)

VLLM = Application(
    "vLLM",
    packages=("vllm",),
    programs=("vllm",),
    opens=(
        f"vllm api server version {_VERSION}",
        r"non-default args: \{",
        rf"initializing an? (?:v\d )?llm engine (?:\(v{_VERSION})?",
    ),
    ready=("application startup complete", "available routes are:", r"init engine \(profile"),
    forks_engine=True,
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
            advice=(by_release(("0.16", "Pass --no-enable-flashinfer-autotune, which may cost throughput.")),),
            subject="FlashInfer",
        ),
        "rendezvous-wait": CauseRecord(
            (LogPattern(r"waiting for creating a placement group of specs for (?P<lead>\d{1,7})", every=10),),
            advice=(Remedy(label="Check", text="Under Ray, each rank needs a free GPU:", commands=("ray status",)),),
        ),
    },
)

"""SGLang."""

from wslgpu_doctor.applications.record import KEEP_DOWNLOADS, Application, CauseRecord
from wslgpu_doctor.model import Remedy
from wslgpu_doctor.model.cache_rule import CacheRule
from wslgpu_doctor.model.patterns import SECONDS, LogPattern, ProcessPattern

_HOME = "$HOME/.cache/sglang"
_GRAPHS = CauseRecord(
    (
        # New releases list the batch sizes first.
        LogPattern(rf"cuda graph end\.[^\n]{{0,2000}}?elapsed[:=] {SECONDS} s", subject="SGLang"),
        LogPattern(r"cuda graph begin(?:\.| \(step)", until=r"cuda graph end\.", subject="SGLang"),
    ),
    (ProcessPattern(frame=r"/sglang/.*cuda_graph_runner\.py:capture", subject="SGLang"),),
    advice=(
        Remedy(text="Lower --cuda-graph-max-bs, or --cuda-graph-max-bs-decode in new releases. That costs throughput."),
    ),
    alone=True,
)
_WEIGHTS = CauseRecord(
    (
        LogPattern(rf"load weight end\. elapsed={SECONDS} s"),
        LogPattern(r"load weight begin\.", until=r"load weight end\."),
        LogPattern(r"tp\d{1,3}\] using model weights format", until=r"load weight end\."),
    ),
    (ProcessPattern(frame="/sglang/.*/model_loader/.*:load_weights"),),
    advice=(Remedy(label="Also", text="If the model fits in free memory, pass --weight-loader-disable-mmap."),),
)
_KERNELS = CauseRecord(
    # Old releases print "Complie".
    (LogPattern("(?:entering|try) deepgemm jit (?:pre-|single kernel )?comp(?:il|li)", subject="DeepGEMM"),),
    (ProcessPattern(frame=r"/sglang/.*:_maybe_compile_deep_gemm", subject="DeepGEMM"),),
    # Old releases keep it in ~/.cache/deep_gemm.
    caches=(
        CacheRule(
            "sglang-deep-gemm",
            "SGLang's cache of DeepGEMM kernels",
            "sglang",
            "SGLANG_DG_CACHE_DIR",
            ("$SGLANG_CACHE_DIR/deep_gemm", f"{_HOME}/deep_gemm"),
            subject="DeepGEMM",
        ),
    ),
)
_COMPILING = CauseRecord(
    caches=(CacheRule("sglang", "SGLang's cache", "sglang", "SGLANG_CACHE_DIR", (_HOME,), subject="SGLang"),),
    advice=(Remedy(label="Also", text="Lower --torch-compile-max-bs. That costs throughput."),),
)
_BUILDING = CauseRecord(
    process_patterns=(ProcessPattern(frame=r"/sglang/kernels/jit/.*/ninja\.py:build$", subject="SGLang"),),
    # It does not follow SGLANG_CACHE_DIR.
    caches=(
        CacheRule(
            "sglang-jit", "SGLang's cache of builds", "sglang", "SGLANG_JIT_CACHE_DIR", (f"{_HOME}/jit",), "SGLang"
        ),
    ),
)
_TUNING = CauseRecord(
    (
        LogPattern(
            r"running flashinfer autotune(?:\.\.\.| with (?:managed )?cache:| \(cache)",
            until="flashinfer autotune completed",
            subject="FlashInfer",
        ),
    ),
    advice=(Remedy(text="Pass --disable-flashinfer-autotune, which may cost throughput."),),
    subject="FlashInfer",
)
_JOINING = "init (?:torch distributed|parallel)"

SGLANG = Application(
    "SGLang",
    packages=("sglang",),
    opens=(r"server_args=serverargs\(", r"\] server_args=\{'"),
    # The second is the last line of an engine that has no HTTP server.
    ready=("the server is fired up and ready", r"max_total_num_tokens=\d{1,12}, "),
    causes={
        "graph-capture": _GRAPHS,
        "weight-loading": _WEIGHTS,
        "kernel-compile": _KERNELS,
        "torch-compile": _COMPILING,
        "extension-build": _BUILDING,
        "autotune": _TUNING,
        "download": CauseRecord(advice=(KEEP_DOWNLOADS,), alone=True),
        "rendezvous-wait": CauseRecord((LogPattern(rf"{_JOINING} begin\.", until=f"{_JOINING} ends"),)),
    },
)

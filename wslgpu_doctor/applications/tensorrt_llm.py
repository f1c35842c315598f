"""TensorRT-LLM."""

from wslgpu_doctor.applications.record import KEEP_DOWNLOADS, Application, CauseRecord
from wslgpu_doctor.model import Remedy
from wslgpu_doctor.model.patterns import SECONDS, LogPattern, ProcessPattern

_NAME = "TensorRT-LLM"
# Its logger's tag, then any rank and the level.
_SAYS = r"\[trt-llm\][^\n]{1,60}?"
_OPTIONS = "In the file of --extra_llm_api_options,"
_WEIGHTS = CauseRecord(
    (
        LogPattern(f"model init total -- {SECONDS}s"),
        LogPattern(r"prefetching [\d.]{1,12}gb checkpoint files", until="model init total"),
    ),
    (ProcessPattern(frame=r"/tensorrt_llm/_torch/models/.*:(load_weights|prefetch_files)$"),),
)
_GRAPHS = CauseRecord(
    (
        LogPattern(rf"\[pass=\d{{1,3}}\] (?:cuda_graph_capture|general): done in {SECONDS}s", subject=_NAME),
        # Older releases only announce each batch size. They capture twice, and size the KV cache in between.
        LogPattern(
            "run generation.only cuda graph", until="memory used after loading model weights", every=0.1, subject=_NAME
        ),
    ),
    (ProcessPattern(frame="/tensorrt_llm/.*:_run_cuda_graph_warmup$", subject=_NAME),),
    advice=(Remedy(text=f"{_OPTIONS} give cuda_graph_config fewer batch_sizes. That costs throughput."),),
    alone=True,
)
_TUNING = CauseRecord(
    (LogPattern(rf"{_SAYS}\]:? autotuning process starts", until="autotuning process ends", subject=_NAME),),
    (ProcessPattern(frame=r"/tensorrt_llm/_torch/autotuner\.py:_profile", subject=_NAME),),
    # This is no CacheRule, since the variable names a file.
    advice=(
        Remedy(text="In new releases, TLLM_AUTOTUNER_CACHE_PATH names a file that keeps the results."),
        Remedy(label="Meanwhile", text=f"{_OPTIONS} set enable_autotuner: false, which may cost throughput."),
    ),
    subject=_NAME,
)

TENSORRT_LLM = Application(
    _NAME,
    packages=("tensorrt_llm",),
    programs=("trtllm-serve",),
    prints=(r"\[tensorrt-llm\] tensorrt.llm version",),
    opens=(rf"{_SAYS}using llm with \w{{1,20}} backend",),
    # The second is for a script that uses its LLM class.
    ready=("application startup complete", r"processed requests: \d{1,3}%"),
    causes={
        "weight-loading": _WEIGHTS,
        "graph-capture": _GRAPHS,
        "autotune": _TUNING,
        "kernel-compile": CauseRecord((LogPattern(rf"\] attention_jit: done in {SECONDS}s", subject=_NAME),)),
        "download": CauseRecord(
            (LogPattern(rf"{_SAYS}\] downloading model \S{{1,300}} from", until="finished downloading model"),),
            advice=(KEEP_DOWNLOADS,),
            alone=True,
        ),
    },
)

"""Hugging Face's Text Generation Inference."""

from wslgpu_doctor.applications.record import Application, CauseRecord
from wslgpu_doctor.model import Remedy
from wslgpu_doctor.model.patterns import SECONDS, LogPattern, ProcessPattern

# Related servers print the same messages, so only the names of its programs tell it from them.
_LAUNCHER, _ROUTER = "text_generation_launcher: ", r"text_generation_router[^\n]{1,160}?"
_SHARD_READY, _WHOLE_SHARD = "shard ready in", "That is a shard's whole start, with its imports."
_WEIGHTS = CauseRecord(
    (
        LogPattern(f"{_SHARD_READY} {SECONDS}s", reason=_WHOLE_SHARD),
        LogPattern(f"{_LAUNCHER}starting shard", until=_SHARD_READY, reason=_WHOLE_SHARD),
        LogPattern("waiting for shard to be ready", until=_SHARD_READY, every=10, lead=10, reason=_WHOLE_SHARD),
    ),
    (ProcessPattern(frame=r"/text_generation_server/utils/weights\.py:get_"),),
)
_DOWNLOADS = CauseRecord(
    (
        LogPattern(rf"{_LAUNCHER}downloaded \S{{1,400}} in (?P<duration>\d\d?:\d\d:\d\d)"),
        LogPattern(f"{_LAUNCHER}download file: ", until=f"{_LAUNCHER}downloaded "),
    ),
    advice=(Remedy(text="Its image keeps models in /data. If it downloads at each start, put that on a volume."),),
    alone=True,
)
_CONVERTING = LogPattern(
    rf"{_LAUNCHER}convert: \[[\d/]{{3,9}}\] -- took: (?P<duration>\d\d?:\d\d:\d\d(?:\.\d{{1,6}})?)",
    stage="convert to safetensors",
    reason="It keeps the result beside the download.",
)
_WARM = "setting max batch total tokens"
_GRAPHS = CauseRecord(
    (LogPattern(f"{_ROUTER}warming up model", until=_WARM, subject="TGI"),),
    (ProcessPattern(frame="/text_generation_server/models/.*:(cuda_graph_)?warmup$", subject="TGI"),),
    advice=(
        Remedy(text="Give --cuda-graphs fewer sizes, or 0, or lower --max-batch-prefill-tokens. Both cost throughput."),
    ),
    alone=True,
)

TGI = Application(
    "TGI",
    packages=("text_generation_server",),
    programs=("text-generation-launcher",),
    opens=(rf"{_LAUNCHER}args \{{", f"{_LAUNCHER}starting shard", r'starting shard"\},"target":"text_generation_'),
    # With --json-output, the program's name follows the message.
    ready=(rf'(?:{_ROUTER}\s|"(?=connected","target":"text_generation_router))connected\b', _WARM),
    causes={
        "weight-loading": _WEIGHTS,
        "download": _DOWNLOADS,
        "graph-capture": _GRAPHS,
        "user-code": CauseRecord((_CONVERTING,)),
    },
)

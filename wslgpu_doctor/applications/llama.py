"""llama.cpp, and Ollama, which runs it."""

from wslgpu_doctor.applications.record import Application, CauseRecord, by_release
from wslgpu_doctor.model import Remedy
from wslgpu_doctor.model.patterns import SECONDS, LogPattern

_STARTING, _WAITING = "starting llama server", "waiting for llama(?: runner|-server) to start responding"
_STARTED = "llama(?: runner|-server) started in"
# Before the colon stands the name of a function, which changes between releases.
_LOADED = r"(?:\bmain|srv \w{1,12}): model loaded"
_KEEP_ALIVE = "Ollama unloads a model after five idle minutes. OLLAMA_KEEP_ALIVE=-1 keeps it, and its GPU memory."

OLLAMA = Application(
    "Ollama",
    programs=("ollama",),
    # Each load of a model is a start of its own.
    opens=(_STARTING, 'loading model" "model layers', _WAITING),
    ready=(_STARTED,),
    daemon="serve",
    causes={
        "weight-loading": CauseRecord(
            (
                LogPattern(f"{_STARTED} {SECONDS} seconds"),
                LogPattern(_STARTING, until=_STARTED),
                LogPattern(_WAITING, until=_STARTED),
            ),
            advice=(Remedy(label="Also", text=_KEEP_ALIVE),),
        )
    },
)
LLAMA_CPP = Application(
    "llama.cpp",
    programs=("llama-server", "llama-cli"),
    # A build from outside its repository calls itself 0 or 1.
    prints=(r"\bbuild(?:_info)? [:=] b?(?P<version>\d{4,6})(?:-| \()[0-9a-f]{7}",),
    opens=("main: loading model", "load_model: loading model '"),
    ready=(_LOADED, "main: server is listening on", "all slots are idle"),
    causes={
        "weight-loading": CauseRecord(
            (
                LogPattern("load_model: loading model '", until=_LOADED),
                LogPattern(
                    r"print(?:_timings)?: load time = (?P<duration>\d{1,9}\.\d\d ms)", listed=True, stand_in=True
                ),
            ),
            advice=(
                by_release(
                    (
                        "10105",
                        "If the model fits in free memory, pass --load-mode none, in place of the older --no-mmap.",
                    ),
                    ("0", "If the model fits in free memory, pass --no-mmap."),
                    label="Also",
                ),
            ),
        )
    },
)

"""How a cause or an application is known: in a running process, and in a log."""

from typing import NamedTuple

from wslgpu_doctor.model.snapshot import Wait
from wslgpu_doctor.model.timeline import Confidence, StageKind

# Hugging Face and Ollama keep their files under a hash, with no ending.
MODEL_FILE = (
    r"\.(safetensors|gguf|ckpt|pth?|bin|onnx(_data)?|h5|keras|msgpack|npz|engine|plan|weights|pdparams)$"
    r"|\.data-\d+-of-\d+$|\bmodels--[^\\/]+.blobs[\\/]|\bblobs.sha256-"
)
# The folder of installed packages, on either system. A user's own folder may end in "-packages" too.
PACKAGES_FOLDER = r"[\\/](?:site|dist)-packages(?![^\\/])"


class ProcessPattern(NamedTuple):
    """One way to know a cause in a running process. All that it gives must hold."""

    # Completes "It was ...", where the cause's own words will not do. It may hold {child} and {package}.
    doing: str = ""
    # A sentence on how the cause is known, where that says more. It may also hold {where}, the innermost frame.
    reason: str = ""
    # A pattern for "path:function" of any frame.
    frame: str = ""
    # Any work may run under that frame, so only the innermost of all such frames counts.
    encloses: bool = False
    # Patterns for the function or the library of a native frame, for the busy thread's name, for a descendant's name,
    # for a file in use, and for one of the snapshot's commands.
    native: str = ""
    thread: str = ""
    child: str = ""
    file: str = ""
    command: str = ""
    # The packages that the user's line may have called, and the kinds of phase that may be open.
    packages: tuple[str, ...] = ()
    phases: tuple[StageKind, ...] = ()
    switch: str = ""
    busy: bool | None = None
    wait: Wait | None = None
    receiving: bool | None = None
    # What follows from it.
    subject: str = ""
    cacheable: bool = True
    confidence: Confidence = "certain"


SECONDS = r"(?P<seconds>\d{1,9}(?:\.\d{1,20})?)"


class LogPattern(NamedTuple):
    """As logs/patterns.py takes them. It may have a group `subject`.

    With a group `seconds`, or `duration` for a number with its unit, it states the wait that it ends. With `until` or
    `every` it opens a wait. Otherwise a silence that follows it is put down to the cause.
    """

    pattern: str
    # The pattern that ends the wait. It too may state the time.
    until: str = ""
    # It is printed all through the wait, at least this many seconds apart.
    every: float = 0
    # How long the wait has lasted when it is first printed. A group `lead` gives that for each line.
    lead: float = 0
    # It times a part of the work, or more than the work, so it counts only where no other pattern gives the time.
    stand_in: bool = False
    # It is an entry of a table that is printed afterwards, so its stamp does not place the wait.
    listed: bool = False
    # The work goes on around it, so a silence that it ends, or a slow first step, is put down to the cause too.
    borders: bool = False
    # It counts each time, even after the program is ready.
    late: bool = False
    # The application that alone prints it. Its record sets this.
    by: str = ""
    subject: str = ""
    cacheable: bool = True
    # The name of the wait's row, where the cause's own will not do.
    stage: str = ""
    reason: str = ""

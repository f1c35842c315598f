"""graph-capture: a server warms up and records CUDA graphs."""

from wslgpu_doctor.causes.cause import Cause
from wslgpu_doctor.model import Remedy
from wslgpu_doctor.model.patterns import ProcessPattern

_CURE = Remedy(text="Warm up on fewer shapes, or on each when it is first needed. A CUDA graph cannot be saved.")

GRAPH_CAPTURE = Cause(
    name="graph-capture",
    doing="capturing CUDA graphs",
    row="capture CUDA graphs",
    process_patterns=(
        ProcessPattern(
            frame=r"/torch/cuda/graphs\.py:(__enter__|__exit__|capture_|make_graphed_callables)", subject="PyTorch"
        ),
        # The captured code is the user's own, so only the hook can tell.
        ProcessPattern(phases=("capture",), subject="PyTorch"),
    ),
    log_topic=r"\bcaptur\w+ (?:\S+ ){0,2}(?:cuda ?graphs?|batches|num tokens)|\bgraph captur"
    r"|\bwarm(?:ing |ed |[ -])?up\b(?![_ ](?:steps?|epochs?|ratio))",
    recurs="every-start",
    code="graph-capture",
    title="{subject} spent {time} warming up and capturing CUDA graphs.",
    row_without_subject="warm up or capture graphs",
    title_without_subject="Warming up, or capturing CUDA graphs, took {time}.",
    cures=lambda *_: [_CURE],
)

"""input-pipeline: the program waits for its data loader."""

from collections.abc import Iterator

from wslgpu_doctor.causes.cause import Cause
from wslgpu_doctor.model import Evidence, Remedy, Stall
from wslgpu_doctor.model.patterns import LogPattern, ProcessPattern

_WORKERS = "the DataLoader's workers"
_SHUFFLE = "tf.data's shuffle buffer"


def _cures(evidence: Evidence, stalls: list[Stall]) -> Iterator[Remedy]:
    if any(stall.subject == _WORKERS for stall in stalls):
        text = "Pass persistent_workers=True: each spawned worker imports the script again, at every epoch."
    elif evidence.framework("tensorflow") or stalls[0].subject == _SHUFFLE:
        text = "Shuffle file names before decoding them, or use a smaller shuffle buffer, and map in parallel."
    else:
        text = "Give the DataLoader more num_workers and persistent_workers=True, and keep the data on a local disk."
    yield Remedy(text=text)


INPUT_PIPELINE = Cause(
    name="input-pipeline",
    doing="loading data",
    row="wait for data",
    process_patterns=(
        ProcessPattern(
            "starting the DataLoader's workers",
            frame=r"/multiprocessing/popen_(spawn_\w+|forkserver)\.py:(_launch|__init__)",
            packages=("torch",),
            subject=_WORKERS,
        ),
        ProcessPattern(
            frame=r"(/torch/utils/data/.*|/tensorflow/python/data/ops/iterator_ops\.py):(?!__init__)(_|fetch)",
            encloses=True,
            reason="Its stack was in the data loader.",
        ),
        ProcessPattern(
            frame=r"/tensorflow/python/data/ops/\w+\.py:generator_py_func", reason="A thread ran tf.data's generator."
        ),
        ProcessPattern(thread="^tf_data", reason="The busy thread was one of tf.data's.", confidence="likely"),
    ),
    log_patterns=(
        LogPattern(
            "filling up shuffle buffer",
            until="shuffle buffer filled",
            every=10,
            lead=10,
            late=True,
            subject=_SHUFFLE,
            stage="fill shuffle buffer",
            reason="tf.data gives no batch until its shuffle buffer is full.",
        ),
    ),
    log_topic=r"\bdata ?loaders?\b(?! \d)|\bfirst batch\b",
    announced_by="Filling up shuffle buffer",
    recurs="every-start",
    code="input-pipeline",
    title="The program waited {time} for its input data.",
    warning_seconds=10,
    cures=_cures,
)

"""The time that went to the driver's compiler, judged by the landmarks of TensorFlow, Paddle and darknet."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from wslgpu_doctor.logs.account import Account
from wslgpu_doctor.logs.first_pass import first_pass, trained_seconds
from wslgpu_doctor.logs.run_stages import CREATE_DEVICE, Creation
from wslgpu_doctor.logs.runs import SHORTEST_GAP, Landmark, Run
from wslgpu_doctor.model import Confidence, Stall, version_numbers

# From here on, a silence beside old CUDA is taken for the driver's compiler.
NOTABLE = 30.0
# A healthy start can take this long between two lines, on a slow disk or with many GPUs.
SUSPICIOUS = 60.0

_PROGRESS = ("epoch", "bar", "step")
_PHASES = ("found", "adding", "context", "created", "epoch")
_LISTING = ("found", "adding", "driver-opened")
_GPU_WORK = ("opened", "cudnn-loaded", "computing", "xla-service", "xla-compiled")
_LIBRARIES = {"blas": "cuBLAS", "dnn": "cuDNN", "fft": "cuFFT", "solver": "cuSOLVER", "sparse": "cuSPARSE"}
# A silence follows a landmark if no more than this passed before it began.
_STRAIGHT_AFTER = 2.0
# What healthy GPUs without persistence mode can take to wake, each.
_SECONDS_PER_GPU = 5


class Suspicion(NamedTuple):
    """The signs that the driver compiled PTX in this run."""

    # CUDA is older than the GPU, or making the device has already stalled.
    proven: bool
    # The framework warned that it has no machine code, or its builds are known to have had none.
    warned: bool
    # The framework's own kernels were compiled as the device was made, and will not be again.
    kernels_compiled: bool
    # The GPU is not named, or is recent enough for a library to lack its code, whatever the file names say.
    unknown: bool


def first_use(landmarks: Sequence[Landmark], index: int) -> str | None:
    """The library that this landmark shows being called for the first time, rather than merely listed."""
    landmark = landmarks[index]
    if landmark.mark == "cudnn-loaded":
        return "cuDNN"
    if landmark.mark != "opened":
        return None
    # TensorFlow opens every library between finding a device and adding it, and its first releases did so on import.
    phase = next((each.mark for each in reversed(landmarks[:index]) if each.mark in _PHASES), None)
    listing = phase == "found" if phase else any(each.mark in _LISTING for each in landmarks)
    title = next((title for part, title in _LIBRARIES.items() if f"cu{part}" in landmark.fields["file"]), None)
    return None if listing else title


class Silence:
    def __init__(self, run: Run, index: int) -> None:
        self.run = run
        self.landmarks = landmarks = run.landmarks
        self.end = landmarks[index]
        self.seconds = self.end.silence
        self.start = (self.end.time or 0) - self.seconds
        earlier = [position for position in range(index) if landmarks[position].mark != "silence"]
        telling = [position for position in earlier if landmarks[position].mark not in _PROGRESS]
        # A wrapped message begins on a line after its stamp.
        nearby = range(max(index - 3, 0), min(index + 3, len(landmarks)))
        same_stamp = [position for position in nearby if landmarks[position].time == self.end.time]
        self.ending = [position for position in same_stamp if landmarks[position].mark not in ("silence", *_PROGRESS)]
        self.past = [position for position in telling if position not in self.ending]
        self.since = landmarks[self.past[-1] + 1 if self.past else 0 : index]

    def stall(self, suspicion: Suspicion, *, in_notebook: bool) -> Stall | None:
        between_cells = self.past and self.landmarks[self.past[-1]].mark == "cell"
        if between_cells or not (compiling := self._compiling(suspicion)):
            return None
        # Between a notebook's cells any silence may be its user's, unless GPU work lies on both sides.
        enclosed = compiling.library != "TensorFlow" and self._ends_with(*_GPU_WORK)
        return replace(compiling, confidence="possible") if in_notebook and not enclosed else compiling

    def _compiling(self, suspicion: Suspicion) -> Stall | None:
        trained = trained_seconds(self.since)
        if trained is None or self.seconds - trained < max(SHORTEST_GAP, trained / 4):
            return None
        # A first epoch that stands out already holds the stall, so the rest is work between the epochs or after them.
        first = first_pass(self.landmarks)
        if trained and first and first.usual is not None and first.seconds - first.usual >= SHORTEST_GAP:
            return None
        seconds = self.seconds - trained
        at_gpu_work = self._ends_with(*_GPU_WORK)
        library = first_use(self.landmarks, self.past[-1]) if self._follows("opened", "cudnn-loaded") else None
        if library:
            if suspicion.proven and (at_gpu_work or seconds >= NOTABLE):
                return self._jit(
                    library, seconds, "likely" if at_gpu_work or suspicion.kernels_compiled else "possible"
                )
            loading = self._follows("opened") and self._ends_with("opened", "cudnn-loaded", "computing")
            if seconds >= SUSPICIOUS and (suspicion.warned or (suspicion.unknown and loading)):
                return self._jit(library, seconds, "possible")
        elif self._follows("first-kernels") and suspicion.proven and seconds >= NOTABLE:
            stall = self._jit(None, seconds, "likely")
            return replace(stall, quotes=tuple(dict.fromkeys((*self.run.hardware.quotes.values(), *stall.quotes))))
        elif not suspicion.kernels_compiled and self._is_before_first_kernel():
            sure = at_gpu_work or self._follows("xla-service")
            if suspicion.proven and seconds >= (NOTABLE if at_gpu_work else SUSPICIOUS):
                return self._jit("TensorFlow", seconds, "likely" if sure else "possible")
            if suspicion.warned and at_gpu_work and seconds >= SUSPICIOUS:
                return self._jit("TensorFlow", seconds, "possible")
        return None

    def _is_before_first_kernel(self) -> bool:
        made = [position for position in self.past if self.landmarks[position].mark == "created"]
        if not made:
            opening = self._follows("driver-opened") and self._ends_with("found", "xla-service")
            return opening or self._follows("xla-service")
        used = any(first_use(self.landmarks, position) for position in self.past if position > made[0])
        return not used and (
            self._ends_with(*_GPU_WORK) or (self._follows("created", "xla-service") and not self.ending)
        )

    def _follows(self, *marks: str) -> bool:
        if not self.past:
            return False
        before = self.landmarks[self.past[-1]]
        return before.mark in marks and (before.time is None or self.start - before.time <= _STRAIGHT_AFTER)

    def _ends_with(self, *marks: str) -> bool:
        return any(self.landmarks[position].mark in marks for position in self.ending)

    def _jit(self, library: str | None, seconds: float, confidence: Confidence) -> Stall:
        return Stall(
            cause="ptx-jit",
            seconds=seconds,
            start=self.start,
            basis="measured" if seconds == self.seconds else "estimated",
            confidence=confidence,
            stage="first kernels" if library in ("TensorFlow", None) else f"first {library} call",
            library=library,
            reason="" if seconds == self.seconds else "No epoch accounts for this time.",
            quotes=(self.landmarks[self.past[-1]].quote, self.end.quote),
        )


def claim_compiling(run: Run, creations: list[Creation], account: Account, *, in_notebook: bool) -> Suspicion:
    for creation in creations:
        _judge_creation(run, creation, account)
    compiled = any(stall.cause == "ptx-jit" for stall in account.stalls)
    suspicion = Suspicion(
        proven=run.hardware.lacks_code or compiled,
        warned=run.has("jit-warning") or run.hardware.wheel_skips_gpu,
        kernels_compiled=compiled,
        unknown=version_numbers(run.hardware.capability or "99") >= (8,),
    )
    for index, landmark in enumerate(run.landmarks):
        if landmark.mark == "silence" and (stall := Silence(run, index).stall(suspicion, in_notebook=in_notebook)):
            account.claim(stall, at_least=SHORTEST_GAP)
    return suspicion


def creations_of(run: Run) -> Iterator[Creation]:
    """TensorFlow also says that it is adding devices when it only lists them, so the last such line counts."""
    before = None
    for landmark in run.landmarks:
        if landmark.mark in ("context", "created"):
            if before and before.time is not None and landmark.time is not None:
                yield Creation(before, landmark, before.time, landmark.time - before.time)
            before = landmark if landmark.mark == "context" else None
        elif landmark.mark in ("found", "adding", "jit-warning", "cpu-features"):
            before = landmark
        elif landmark.mark == "runtime-opened" and run.has("context") and not run.has("adding", "found"):
            # An excerpt may begin with the very line before the stall.
            before = landmark
        elif landmark.mark == "cell":
            before = None


def _judge_creation(run: Run, creation: Creation, account: Account) -> None:
    expected = run.hardware.cuda_predates_gpu or run.has("jit-warning")
    exact = creation.before.mark != "cpu-features"
    waking = _SECONDS_PER_GPU * min(max(run.counts["found"], run.counts["created"], 1), 8)
    if creation.seconds >= (SHORTEST_GAP + (0 if expected else waking) if exact else SUSPICIOUS):
        # Up to a minute may also be the driver waking, or the program's own work after it listed the devices.
        sure = expected or (exact and creation.seconds >= SUSPICIOUS)
        stall = Stall(
            cause="ptx-jit" if sure or creation.seconds >= SUSPICIOUS else "unknown",
            seconds=creation.seconds,
            start=creation.start,
            confidence="likely" if sure else "possible",
            stage=CREATE_DEVICE,
            library="TensorFlow",
            quotes=(creation.before.quote, creation.after.quote),
        )
        account.claim(stall)


def claim_ending(run: Run, suspicion: Suspicion, account: Account) -> None:
    """A log that stops just where the driver would begin to compile."""
    telling = [index for index, landmark in enumerate(run.landmarks) if landmark.mark not in ("silence", "epoch")]
    if run.went_on or not telling or not suspicion.proven:
        return
    last = run.landmarks[telling[-1]]
    library = first_use(run.landmarks, telling[-1])
    own = last.mark == "first-kernels"
    if library or own or (run.has("adding") and not run.has("created") and last.mark in ("adding", "runtime-opened")):
        reason = "The log ends where the driver starts to compile, which can take half an hour."
        if run.hardware.cudnn_predates_gpu:
            reason = f"Its cuDNN is {run.hardware.cudnn}, and this GPU needs 8 or later. {reason}"
        stall = Stall(
            cause="ptx-jit",
            seconds=None,
            basis="unknown",
            stage=f"first {library} call" if library else "first kernels" if own else CREATE_DEVICE,
            library=None if own else library or "TensorFlow",
            reason=reason,
            unfinished=True,
            quotes=(last.quote,),
        )
        account.claim(stall)

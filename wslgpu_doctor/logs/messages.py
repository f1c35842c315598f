"""Turns the patterns that were found into Signals, and drops or corrects the misleading ones."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import cast

from msgspec.structs import replace

from wslgpu_doctor.cuda.error_codes import OUT_OF_MEMORY, kind_at_init
from wslgpu_doctor.cuda.library_names import family
from wslgpu_doctor.logs import patterns, plain_text
from wslgpu_doctor.logs.faults import FAULTS
from wslgpu_doctor.logs.hardware import cudnn_version, framework_of
from wslgpu_doctor.logs.patterns import Match
from wslgpu_doctor.model import Quote, Signal, SignalKind

_MOST_QUOTES = 3
_MOST_SIGNALS = 200
_BLOCK_LINES = 5000
FAULT_MEANINGS = frozenset(pattern.meaning for pattern in FAULTS)

_OPTIONAL = {"tensorrt": "TensorRT", "cupti": "CUPTI"}
# Advice that quotes an error is not that error.
_SUPPOSED = re.compile(r"(?i)\b(?:if|when) you (?:get|see|encounter|receive|hit)\b[^.,]*$")
# Not NVIDIA's, but a GPU start needs them.
_COMPANIONS = re.compile(r"(?:lib)?(?:zlibwapi|(?:torch|c10)_cuda|caffe2_nvrtc)[\w.-]*\.(?:so|dll)")


def read_messages(lines: Iterable[str], group: str = "") -> tuple[Signal, ...]:
    """The messages in a program's output, with no judgement of its timing. Quotes carry no line numbers."""
    messages = Messages()
    pieces = (piece for line in lines for piece in re.split("[\r\n]+", line))
    while block := list(islice(pieces, _BLOCK_LINES)):
        block = plain_text.plain(block)
        for hit in patterns.find(patterns.present(FAULTS, block), block):
            messages.add(hit, block[hit.row], plain_text.quote(None, block[hit.row]))
    return messages.signals(group)


def telling_column(hits: Sequence[Match]) -> int:
    """Where the words that decide begin, among the hits of one line."""
    faults = [hit for hit in hits if hit.meaning in FAULT_MEANINGS]
    return min(faults, key=lambda hit: "weak" in hit.fields).column if faults else 0


class Messages:
    """Those of one run. Repeats are counted, so that memory does not grow with the log."""

    def __init__(self) -> None:
        self._signals: dict[tuple[str, str, bool], Signal] = {}
        self._latest: dict[tuple[str, str, bool], Quote] = {}

    def add(self, hit: Match, line: str, quote: Quote) -> None:
        if _SUPPOSED.search(line[max(hit.column - 60, 0) : hit.column]):
            return
        fields = dict(hit.fields)
        kind = _unloadable(fields) if hit.meaning == "load-failed" else hit.meaning
        if kind == "init-failed":
            kind = kind_at_init(int(fields["code"]))
        # The file that would not load is there, and had no room.
        if kind is None or (hit.meaning == "load-failed" and "winerror 1455" in line.lower()):
            return
        if kind == "cudnn-mismatch":
            fields |= {key: cudnn_version(fields[key]) for key in ("loaded", "needed") if key in fields}
        if author := framework_of(line):
            fields.setdefault("framework", author)
        subject, doubtful = fields.pop("subject", ""), bool(fields.pop("weak", ""))
        key = (kind, subject, doubtful)
        known = self._signals.get(key)
        if known is None and len(self._signals) >= _MOST_SIGNALS:
            return
        known = known or Signal(kind=cast(SignalKind, kind), subject=subject, doubtful=doubtful, count=0)
        is_new = len(known.quotes) < _MOST_QUOTES and all(quote.text != each.text for each in known.quotes)
        self._signals[key] = replace(
            known,
            details=fields | known.details,
            quotes=(*known.quotes, quote) if is_new else known.quotes,
            count=known.count + (quote != self._latest.get(key) or quote.line is None),
        )
        self._latest[key] = quote

    def signals(self, group: str, *, gpu_came_up: bool = False) -> tuple[Signal, ...]:
        signals = [replace(_on_its_platform(signal), group=group) for signal in self._signals.values()]
        signals = _beside_other_maker(_only_on_import(signals))
        if gpu_came_up:
            signals = list(filter(None, map(_in_hindsight, signals)))
        # Error 2 reads "out of memory" from cuInit too.
        elif any(signal.details.get("code") == str(OUT_OF_MEMORY) for signal in signals):
            signals = [signal for signal in signals if signal.kind != "out-of-memory"]
        return tuple(signals)


def _unloadable(fields: dict[str, str]) -> SignalKind | None:
    """What it means that this file would not load. `fields` are completed to suit."""
    named = fields.pop("named", "")
    file = fields.setdefault("subject", named)
    # cuDNN asks for the driver by its bare name, which a working driver may lack.
    if family(file) in ("driver", "nvml") and file != "libcuda.so":
        if family(file) == "nvml" and "fatal" not in fields:
            fields["weak"] = "yes"
        return "no-driver"
    if not (family(file) or _COMPANIONS.match(file.lower())):
        return None
    optional = _OPTIONAL.get(family(file) or "")
    if optional and "fatal" not in fields:
        fields["subject"] = optional
        return "noise"
    if named not in ("", file):
        fields["named"] = named
    return "missing-library"


def _on_its_platform(signal: Signal) -> Signal:
    """TensorFlow once never ran ptxas on Windows, so installing it would change nothing."""
    if signal.kind == "ptxas-missing" and signal.details.get("reason") == "windows":
        return replace(signal, kind="noise", subject="PTX compilation on Windows", details={})
    return signal


def _only_on_import(signals: list[Signal]) -> list[Signal]:
    """TensorFlow misses its runtime as it is imported, which many programs do only to write summaries."""
    event = next((signal for signal in signals if signal.details.get("reason") == "on-import"), None)
    if event is None:
        return signals
    return [
        replace(signal, doubtful=True) if "cudart" in signal.subject and signal.count <= event.count else signal
        for signal in signals
    ]


def _beside_other_maker(signals: list[Signal]) -> list[Signal]:
    """A program on an AMD GPU or a TPU may still look for NVIDIA's driver, and needs none."""
    others = [signal for signal in signals if signal.details.get("reason") != "other-maker"]
    if len(others) == len(signals):
        return signals
    return [
        replace(signal, kind="noise", subject="NVIDIA's driver", details={})
        if signal.kind in ("no-driver", "no-device") or signal.details.get("reason") == "runtime"
        else signal
        for signal in others
    ]


def _in_hindsight(signal: Signal) -> Signal | None:
    """Drops the hints that there is no GPU, once one has come up."""
    if signal.details.get("reason") == "runtime":
        return replace(signal, kind="noise", subject='"cuda drivers"', details={})
    hints = ("no-driver", "no-device", "gpu-not-used", "missing-library", "cpu-only-build")
    is_hint = signal.kind in hints or signal.details.get("reason") == "banner"
    return None if signal.doubtful and is_hint else signal

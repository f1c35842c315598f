"""Messages that look like problems, and are harmless."""

from collections.abc import Iterator

from wslgpu_doctor.model import Evidence, Finding
from wslgpu_doctor.plumbing.units import listed
from wslgpu_doctor.rules.common import quotes_of


def numa_harmless(evidence: Evidence) -> Iterator[Finding]:
    signals = evidence.signals_of("numa")
    expected = evidence.framework("tensorflow") and any(gpu.numa_node in ("missing", "-1") for gpu in evidence.gpus)
    if not signals and not expected:
        return
    messages = "the NUMA messages" if signals else "TensorFlow's NUMA messages"
    where = "under WSL2" if evidence.on_wsl else "on this kind of machine"
    yield Finding(
        code="numa-harmless",
        severity="info",
        title=f"Not the cause: {messages} are normal {where} and cost no time.",
        details=("The system does not say which memory node the GPU is near, so the framework assumes the first.",),
        quotes=quotes_of(signals)[:2],
        cleared=True,
    )


def harmless_messages(evidence: Evidence) -> Iterator[Finding]:
    if signals := evidence.signals_of("noise"):
        subjects = list(dict.fromkeys(signal.subject for signal in signals))
        yield Finding(
            code="harmless-messages",
            severity="info",
            title=f"Not the cause: the messages about {listed(subjects)} are harmless.",
            quotes=tuple(quote for signal in signals for quote in signal.quotes[:1])[: len(subjects)],
            cleared=True,
        )

"""What is said only when no other rule has an answer."""

from collections.abc import Iterator, Sequence

from wslgpu_doctor.advice.remedies import next_step, unsetting
from wslgpu_doctor.model import FRAMEWORK_TITLES, Evidence, Finding, Remedy
from wslgpu_doctor.model.signals import detail
from wslgpu_doctor.plumbing.masking import masked_quote
from wslgpu_doctor.plumbing.units import shortened
from wslgpu_doctor.rules.common import NoGpu, all_doubtful, quotes_of, source_framework

_ENDINGS = {
    "start": "The start ended with:",
    "earlier-start": "An earlier start ended with:",
    "ready": "After its start, the program reported:",
}
_LONGEST_ERROR = 240
_LINES_OF_A_MESSAGE = 3


def fallback(evidence: Evidence, findings: Sequence[Finding]) -> Iterator[Finding]:
    problems = any(finding.severity != "info" for finding in findings)
    signals = evidence.signals_of("gpu-not-used")
    yield from _fatal_error(evidence, findings)
    if detail(signals, "reason") == "not-asked":
        yield Finding(
            code="gpu-not-used",
            severity="warning",
            title="Lightning found the GPU, and was not told to use it.",
            remedies=(Remedy(text='Pass accelerator="gpu" to the Trainer, or gpus=1 before Lightning 1.7.'),),
            quotes=quotes_of(signals),
        )
    elif signals and not any(isinstance(finding, NoGpu) for finding in findings):
        framework = source_framework(evidence, signals)
        who = FRAMEWORK_TITLES[framework.name] if framework else evidence.application or "The program"
        yield Finding(
            code="gpu-not-used",
            severity="warning" if all_doubtful(signals) else "error",
            title=f"{who} found no GPU, and does not say why.",
            remedies=next_step(evidence, "Test the driver and each library, where the program runs:")
            or (_check_by_hand(evidence),),
            quotes=quotes_of(signals),
        )
    elif evidence.source == "inspect" and not (problems or evidence.libraries):
        yield Finding(
            code="no-evidence",
            severity="info",
            title=f"No GPU code was found in {evidence.subject}.",
            remedies=(Remedy(label="Next", text="Name an environment with --python, or a CUDA library or program."),),
        )
    elif (cut := evidence.signals_of("never-ready")) and not any(stall.unfinished for stall in evidence.stalls):
        yield Finding(
            code="no-evidence",
            severity="info",
            title=f"No line says that {cut[0].subject or 'the program'} got ready, or why it did not.",
            remedies=next_step(evidence, "If it still runs, see what it is doing:", "wslgpu-doctor attach"),
            quotes=quotes_of(cut),
        )
    elif evidence.from_log and not (
        problems or evidence.gpus or evidence.signals_of("gpu-ready") or _tells_more(evidence, findings)
    ):
        started = evidence.frameworks or evidence.application or evidence.stalls
        yield Finding(
            code="no-evidence",
            severity="info",
            title="The log has no errors, and no sign that a GPU was used."
            if started or evidence.signals_of("ready")
            else "No line of this log looks like part of a GPU start.",
            details=(
                "A log cannot show the time before its first line, such as the imports."
                + " It needs time stamps, and standard error (2>&1)." * (not evidence.log_seconds),
            ),
            remedies=next_step(
                evidence, "If you can start the program, time all of it:", "wslgpu-doctor trace -- COMMAND"
            ),
        )


def _tells_more(evidence: Evidence, findings: Sequence[Finding]) -> bool:
    failed = any(not signal.doubtful for signal in evidence.signals_of("fatal-error"))
    return failed or any(finding.code == "unexplained-wait" for finding in findings)


def _fatal_error(evidence: Evidence, findings: Sequence[Finding]) -> Iterator[Finding]:
    """An error that ends a start is reported by its last line, unless another finding has explained that line."""
    signals = evidence.signals_of("fatal-error") if evidence.from_log else []
    if not signals:
        return
    signal = min(reversed(signals), key=lambda signal: signal.doubtful)
    problems = [finding for finding in findings if finding.severity != "info"]
    quoted = {quote.line for finding in problems if not finding.seconds for quote in finding.quotes}
    unused = any(not each.doubtful for each in evidence.signals_of("gpu-not-used"))
    message = range(line := signal.quotes[0].line or 0, line + _LINES_OF_A_MESSAGE)
    if not quoted.isdisjoint(message) or ("known" in signal.details and (problems or unused)):
        return
    # A fault, or a wait that ended in this error, is the better lead.
    waits = {quote.line for stall in evidence.stalls if stall.unfinished for quote in stall.quotes}
    waits.add(signal.quotes[0].line)
    follows = unused or any(
        (finding.severity == "error" and not finding.seconds) or waits & {quote.line for quote in finding.quotes}
        for finding in problems
    )
    yield Finding(
        code="program-failed",
        severity="info" if signal.doubtful else "warning" if follows else "error",
        title=f"{_ENDINGS[signal.details['when']]} {shortened(masked_quote(signal.subject), _LONGEST_ERROR)}",
        quotes=signal.quotes,
    )


def _check_by_hand(evidence: Evidence) -> Remedy:
    if platforms := evidence.variables.get("JAX_PLATFORMS"):
        return unsetting(evidence, "JAX_PLATFORMS", text=f"JAX_PLATFORMS is {platforms!r}:")
    return Remedy(label="Check", text="See that the driver lists the GPU:", commands=("nvidia-smi -L",))

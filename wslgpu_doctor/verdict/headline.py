"""The answer in one sentence."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wslgpu_doctor.causes import CAUSES
from wslgpu_doctor.causes.elsewhere import UNKNOWN, USER_CODE
from wslgpu_doctor.causes.usual_finding import main_location, subjects, time_taken
from wslgpu_doctor.model import Evidence, Finding, total_seconds
from wslgpu_doctor.plumbing.units import listed, rough_duration
from wslgpu_doctor.verdict.explanation import explanation
from wslgpu_doctor.verdict.whole_start import FINE_SECONDS, totals_of

_NOTHING_TO_JUDGE = "Nothing about a GPU start was found."
_OF_PACKAGES = {
    "no-kernel-image": "{} cannot run on this GPU.",
    "missing-library": "{} cannot use the GPU: a CUDA library is missing.",
    "ptx-jit": "{} can stall if used: the driver has to compile GPU code.",
}


class Headline(NamedTuple):
    text: str
    fine: bool = False


def headline(evidence: Evidence, findings: Sequence[Finding]) -> Headline:
    program = evidence.program
    if program and program.attached_pid:
        return Headline(_attached(evidence, program.attached_pid))
    if findings and findings[0].severity != "info":
        answer = Headline(_problem(evidence, findings) + _beside_it(evidence, findings[0], findings))
    else:
        doubt = _doubt(evidence, {finding.code: finding for finding in findings})
        answer = Headline(doubt or _fine(evidence), fine=not doubt)
    if program and program.uncached and evidence.ended != "failed":
        answer = Headline(f"Not all was cached: it {listed(program.uncached)}. {_took(evidence)}.")
    if program and program.over_budget:
        return Headline(f"{answer.text} That is over the budget of {program.budget_seconds:g} s.")
    return answer


def endless_codes(evidence: Evidence) -> set[str]:
    """Those of the causes that a log ends in, with nothing to tell for how long."""
    stalls = [stall for stall in evidence.stalls if evidence.from_log and stall.unfinished and stall.seconds is None]
    return {cause.code for cause in CAUSES for stall in stalls if stall.cause == cause.name}


def _beside_it(evidence: Evidence, first: Finding, findings: Sequence[Finding]) -> str:
    """A second sentence, for a failure or a larger part of the start that the first does not mention."""
    failed = any(finding.code == "program-failed" and finding.severity != "info" for finding in findings)
    if not first.seconds:
        return " The program then failed." * (failed and first.code != "program-failed" and not evidence.from_log)
    if not evidence.from_log:
        totals = totals_of(evidence)
        return f" {_largest_part(evidence)}" if totals.own > totals.curable else ""
    if failed:
        return " Then it failed."
    if endless_codes(evidence) - {first.code}:
        return " The log ends inside another wait."
    unexplained = total_seconds(finding for finding in findings if finding.code == "unexplained-wait")
    return f" Another {rough_duration(unexplained)} is unexplained." if unexplained > first.seconds else ""


def _attached(evidence: Evidence, pid: int) -> str:
    if not evidence.stalls:
        return f"Process {pid} is not stuck in any one place."
    cause = max(CAUSES, key=lambda cause: total_seconds(evidence.stalls_of(cause.name)))
    stalls = evidence.stalls_of(cause.name)
    subject, location = subjects(cause, stalls), main_location(stalls)
    doing = "computing" if cause is USER_CODE else cause.doing
    return f"Process {pid} is {doing}{f' ({subject})' if subject else ''}{f', at {location}' if location else ''}."


def _took(evidence: Evidence) -> str:
    """Start-up took 74 s. Empty where a log does not show the start's end."""
    if evidence.start_seconds is None or (evidence.from_log and evidence.ended != "ready"):
        return ""
    verb = {"interrupted": "was stopped after", "stopped": "was stopped after", "failed": "failed after"}.get(
        evidence.ended or "", "took"
    )
    return f"Start-up {verb} {rough_duration(evidence.start_seconds)}"


def _largest_part(evidence: Evidence) -> str:
    stalls = evidence.stalls_of_start()
    by_cause = ((cause, [stall for stall in stalls if stall.cause == cause.name]) for cause in CAUSES)
    cause, own = max(by_cause, key=lambda pair: total_seconds(pair[1]))
    if not own or (cause is UNKNOWN and evidence.from_log):
        return f"The log leaves {rough_duration(totals_of(evidence).unknown)} unexplained."
    place = f", most of it at {location}" if (location := main_location(own)) else ""
    return f"Its largest part, {time_taken(own)}, went to {cause.doing}{place}."


def _problem(evidence: Evidence, findings: Sequence[Finding]) -> str:
    first = findings[0]
    of_packages = evidence.packages and first.subject and not evidence.stalls_of(first.code)
    if of_packages and first.code in _OF_PACKAGES and first.confidence == "certain":
        return _OF_PACKAGES[first.code].format(first.subject)
    if first.code == "ptx-jit":
        return _jit(evidence, first)
    if first.code == "no-kernel-image" and first.confidence == "likely":
        return "Start-up will likely fail: a part of this build has no code for the GPU."
    summary = explanation(first.code).summary
    if first.code == "program-failed" and evidence.from_log:
        return "The start ended with an error."
    if first.code == "program-failed" and evidence.program and not evidence.program.exit_status:
        return "The program ended before it was ready."
    if first.code == "gpu-memory" and first.subject:
        return f"Worth a look: {first.subject} ran out."
    if first.code in endless_codes(evidence) and not first.seconds:
        return f"The log ends inside a stall: {_in_mid_sentence(summary)}."
    if first.seconds:
        return _lost(evidence, findings)
    return f"{summary}." if first.severity == "error" else f"Worth a look: {_in_mid_sentence(summary)}."


def _lost(evidence: Evidence, findings: Sequence[Finding]) -> str:
    first, took = findings[0], _took(evidence)
    time, summary = rough_duration(first.seconds or 0), _in_mid_sentence(explanation(first.code).summary)
    if first.code == "unexplained-wait":
        return f"{took}, and {time} of it is unexplained." if took else f"A wait of {time} is unexplained."
    lost = f"{took}, and lost" if took else "Start-up lost"
    causes = [each for each in findings if each.seconds and each.severity != "info" and each.code != "unexplained-wait"]
    if len(causes) > 1 and (curable := totals_of(evidence).curable) > (first.seconds or 0):
        return f"{lost} {rough_duration(curable)} to several causes. First, {summary}."
    return f"{lost} {time}: {summary}."


def _jit(evidence: Evidence, finding: Finding) -> str:
    happened = bool(evidence.stalls_of("ptx-jit"))
    if finding.seconds and happened:
        why = "the driver may have been compiling" if finding.confidence == "possible" else "the driver had to compile"
        return f"Start-up lost {time_taken(evidence.stalls_of('ptx-jit'))}: {why} GPU code."
    if finding.seconds:
        return f"Start-up will lose about {rough_duration(finding.seconds)}: the driver has to compile GPU code."
    if happened:
        return "Start-up stalled: the driver was compiling GPU code."
    if finding.severity == "error":
        return "Start-up will stall: the driver has to compile GPU code."
    return "Start-up can stall: this GPU depends on code that the driver compiles."


def _doubt(evidence: Evidence, codes: Mapping[str, Finding]) -> str | None:
    """Why a start with no problem still cannot be called fine."""
    took, totals = _took(evidence), totals_of(evidence)
    is_long = totals.curable + totals.unknown >= FINE_SECONDS or totals.own >= FINE_SECONDS
    if "unreadable-library" in codes:
        return "No fault was found, but some files were skipped."
    if evidence.source == "inspect" and "ptx-jit" in codes:
        return f"It runs on compute capability {evidence.compute_capability}, and compiles some kernels if used."
    if evidence.from_log and any(stall.unfinished for stall in evidence.stalls):
        return "The log ends inside a wait, before the start is over."
    if is_long and (took or evidence.from_log):
        return f"{took or 'The log does not show how long the start took'}. {_largest_part(evidence)}"
    if evidence.signals_of("never-ready"):
        return "The log ends before the program is ready, and shows no fault until then."
    if evidence.from_log and (not took or "no-evidence" in codes):
        return _what_a_log_lacks(evidence, shows_gpu="no-evidence" not in codes)
    if evidence.source == "inspect" and "no-evidence" in codes:
        return _NOTHING_TO_JUDGE
    if evidence.source == "inspect" and evidence.compute_capability is None:
        return "No GPU was found: name one with --gpu or --compute-capability."
    is_cut_short = evidence.interrupted or evidence.ended == "interrupted"
    if is_cut_short and not (evidence.program and evidence.program.was_ready):
        return "The start was cut short, and showed no fault until then."
    return None


def _what_a_log_lacks(evidence: Evidence, *, shows_gpu: bool) -> str:
    if took := _took(evidence):
        return f"{took}. No line shows a GPU in use."
    if evidence.ended == "ready":
        return "No fault was found, but the log has no time stamps."
    if shows_gpu or evidence.stalls:
        return "No fault was found, but the log does not show the end of the start."
    return _NOTHING_TO_JUDGE


def _fine(evidence: Evidence) -> str:
    if evidence.source == "inspect":
        return f"Ready for compute capability {evidence.compute_capability}: a start has no GPU code to compile."
    if took := _took(evidence):
        on_cpu = evidence.program and evidence.program.opened_driver is False
        return f"{took}{' on the CPU' if on_cpu else ''}, and nothing is wrong with it."
    if evidence.source == "diagnose" and not evidence.frameworks and not (evidence.subject and evidence.libraries):
        return "The driver's start-up is fine. No framework was examined."
    return "Start-up is fine."


def _in_mid_sentence(text: str) -> str:
    word = text.partition(" ")[0]
    return text[0].lower() + text[1:] if word.istitle() and word not in ("Windows", "Linux", "Python") else text

"""The answer in one sentence."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wslgpu_doctor.causes import CAUSES
from wslgpu_doctor.causes.elsewhere import BLOCKED, DISK, GENERAL, SUSPENDED, USER_CODE
from wslgpu_doctor.causes.usual_finding import main_location, subjects, time_taken
from wslgpu_doctor.model import Evidence, Finding
from wslgpu_doctor.plumbing.units import rough_duration
from wslgpu_doctor.verdict.explanation import explanation

_LONG_WAIT_SECONDS = 10
_NOTHING_TO_JUDGE = "There is nothing here to judge a GPU start by."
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
        answer = Headline(_problem(evidence, findings[0]) + _beside_it(evidence, findings[0], findings))
    else:
        doubt = _doubt(evidence, {finding.code: finding for finding in findings})
        answer = Headline(doubt or _fine(evidence), fine=not doubt)
    if program and program.over_budget:
        return Headline(f"{answer.text} That is over the budget of {program.budget_seconds:g} s.")
    return answer


def endless_codes(evidence: Evidence) -> set[str]:
    """Those of the causes that a log ends in, with nothing to tell for how long."""
    stalls = [stall for stall in evidence.stalls if evidence.from_log and stall.unfinished and stall.seconds is None]
    return {cause.code for cause in CAUSES for stall in stalls if stall.cause == cause.name}


def _beside_it(evidence: Evidence, first: Finding, findings: Sequence[Finding]) -> str:
    """Neither a log's failure nor its longest wait must hide behind a wait that has a name."""
    if not (evidence.from_log and first.seconds):
        return ""
    if any(finding.code == "program-failed" and finding.severity != "info" for finding in findings):
        return " Then it failed."
    if endless_codes(evidence) - {first.code}:
        return " The log ends inside another wait."
    unexplained = sum(finding.seconds or 0 for finding in findings if finding.code == "unexplained-wait")
    return f" Another {rough_duration(unexplained)} is unexplained." if unexplained > first.seconds else ""


def _attached(evidence: Evidence, pid: int) -> str:
    if not evidence.stalls:
        return f"Process {pid} is moving from one thing to the next."
    cause = max(CAUSES, key=lambda cause: sum(stall.seconds or 0 for stall in evidence.stalls_of(cause.name)))
    stalls = evidence.stalls_of(cause.name)
    subject, location = subjects(cause, stalls), main_location(stalls)
    doing = "computing" if cause is USER_CODE else cause.doing
    return f"Process {pid} is {doing}{f' ({subject})' if subject else ''}{f', at {location}' if location else ''}."


def _took(evidence: Evidence) -> str:
    """Start-up took 74 s"""
    program = evidence.program
    seconds = program.start_seconds if program else None
    cut_short = program and not program.was_ready and (evidence.interrupted or program.exit_status < 0)
    return (
        "" if seconds is None else f"Start-up {'was stopped after' if cut_short else 'took'} {rough_duration(seconds)}"
    )


def _problem(evidence: Evidence, first: Finding) -> str:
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
    if first.seconds and (took := _took(evidence)):
        return f"{took}, and lost {rough_duration(first.seconds)}: {_in_mid_sentence(summary)}."
    if first.seconds:
        return f"Start-up lost {rough_duration(first.seconds)}: {_in_mid_sentence(summary)}."
    return f"{summary}." if first.severity == "error" else f"Worth a look: {_in_mid_sentence(summary)}."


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
    """Why a start with no problem has still not earned a "fine"."""
    if "unreadable-library" in codes:
        return "No fault shows in what was read, but some files were skipped."
    if evidence.source == "inspect" and "ptx-jit" in codes:
        return f"It runs on compute capability {evidence.compute_capability}, and compiles some kernels if used."
    if evidence.from_log and any(stall.unfinished and stall.cause != "training" for stall in evidence.stalls):
        return "The log ends inside a wait, before the start is over."
    if "unexplained-wait" not in codes and evidence.signals_of("never-ready"):
        return "The log ends before the program is ready, and shows no fault until then."
    if "no-evidence" in codes and "unexplained-wait" not in codes:
        started = evidence.stalls or evidence.signals_of("ready")
        return "No fault shows, but neither does a GPU coming up." if started else _NOTHING_TO_JUDGE
    if evidence.source == "inspect" and evidence.compute_capability is None:
        return "No GPU to judge for: name one with --gpu or --compute-capability."
    if evidence.interrupted and not (evidence.program and evidence.program.was_ready):
        return "The start was cut short, and showed no fault until then."
    if "unexplained-wait" in codes:
        seconds = codes["unexplained-wait"].seconds
        time = rough_duration(seconds) if seconds and evidence.from_log else time_taken(evidence.stalls_of("unknown"))
        return f"No fault shows, but {time} of waiting is unexplained."
    waits = evidence.stalls_of(BLOCKED.name, DISK.name, SUSPENDED.name)
    if sum(stall.seconds or 0 for stall in waits) >= _LONG_WAIT_SECONDS:
        place = f", most of it at {location}" if (location := main_location(waits)) else ""
        return f"No known cause shows, but the start waited for {time_taken(waits)}{place}."
    if evidence.program and not evidence.program.opened_driver:
        return f"{_took(evidence) or 'Start-up ended'}, and the program never opened the GPU driver."
    return None


def _fine(evidence: Evidence) -> str:
    if evidence.source == "inspect":
        return f"Ready for compute capability {evidence.compute_capability}: a start has no GPU code to compile."
    if took := _took(evidence):
        return f"{took}, and nothing in it is worth acting on."
    elsewhere = evidence.stalls_of(*(cause.name for cause in GENERAL)) if evidence.from_log else evidence.stalls
    if elsewhere:
        return f"GPU start-up is fine: {time_taken(elsewhere)} went elsewhere."
    if evidence.source == "diagnose" and not evidence.frameworks and not (evidence.subject and evidence.libraries):
        return "The driver's start-up is fine. No framework was examined."
    return "Start-up is fine."


def _in_mid_sentence(text: str) -> str:
    word = text.partition(" ")[0]
    return text[0].lower() + text[1:] if word.istitle() and word not in ("Windows", "Linux", "Python") else text

"""What `run` would give back of a traced start."""

import re

from wslgpu_doctor.advice.remedies import command_for, on_windows
from wslgpu_doctor.applications import BY_NAME
from wslgpu_doctor.causes.imports import IMPORT
from wslgpu_doctor.causes.no_bytecode import NO_BYTECODE
from wslgpu_doctor.causes.weight_loading import WEIGHT_LOADING
from wslgpu_doctor.model import Remedy, Report, total_seconds
from wslgpu_doctor.plumbing.launchers import WRAPPERS, program_name
from wslgpu_doctor.plumbing.units import rough_duration

_LEAST_SECONDS = 1
_LONGEST_COMMAND = 400
_PYTHON_LAUNCHERS = ("accelerate", "torchrun", "deepspeed")


def run_offer(report: Report, *, with_cures: bool = True) -> Remedy | None:
    """Without the cures, it counts only what no cache can save."""
    program = report.program
    # A quicker start is of no use where it fails, or computes wrongly.
    is_broken = report.ended == "failed" or any(
        each.code == "wrong-result" or (each.severity == "error" and not each.seconds) for each in report.findings
    )
    # A daemon's work is out of its reach.
    has_daemon = report.application in BY_NAME and BY_NAME[report.application].daemon
    if not program or program.attached_pid or is_broken or has_daemon:
        return None
    cures = {grade: _cured(report, grade) if with_cures else {} for grade in ("safe", "opt-in")}
    imports = _import_seconds(report)
    # Reading ahead saves time only while other work runs, and only for files that came from the disk.
    reading = total_seconds(stall for stall in report.stalls_of(WEIGHT_LOADING.name) if stall.bytes_read)
    seconds = (
        imports + min(reading, max((program.start_seconds or 0) - reading - imports, 0)) + sum(cures["safe"].values())
    )
    allowed = {code: saved for code, saved in cures["opt-in"].items() if saved > seconds}
    if imports and on_windows(report):
        # There the spare is a trade-off.
        allowed[IMPORT.code] = 0
    if (seconds := seconds + sum(allowed.values())) < _LEAST_SECONDS:
        return None
    # A very long command would fill the screen, and one with a masked name cannot be pasted.
    command = command_for(report, *program.command)
    command = command if len(command) <= _LONGEST_COMMAND and not re.search("[<~]", command) else "COMMAND"
    options = "".join(f"--allow {code} " for code in allowed)
    opening = "If you start it often, get" if report.fine else "Get"
    text = f"{opening} up to {rough_duration(seconds)} back{', with a trade-off' * bool(allowed)}:"
    return Remedy(text=text, commands=(f"wslgpu-doctor run {options}-- {command}",))


def _cured(report: Report, grade: str) -> dict[str, float]:
    """By each finding's first cure of this grade."""
    return {
        finding.code: remedy.action.seconds or finding.seconds
        for finding in report.findings
        for remedy in reversed(finding.remedies)
        if finding.seconds and remedy.action and remedy.action.grade == grade and finding.code != NO_BYTECODE.code
    }


def _import_seconds(report: Report) -> float:
    """A spare stands in for the command's own Python, and not for one that a shell script or a launcher starts."""
    assert report.program
    name, stalls = program_name(report.program.command[0]), report.stalls_of(IMPORT.name, NO_BYTECODE.name)
    forks = any(each.forks_engine and name in each.programs for each in BY_NAME.values())
    if forks or (name in _PYTHON_LAUNCHERS and not on_windows(report)):
        return total_seconds(stall for stall in stalls if stall.stage == "launch" or (forks and not report.on_wsl))
    if not report.python or (name not in WRAPPERS and any(stage.name == "launch" for stage in report.stages)):
        return 0
    frameworks = {framework.name for framework in report.frameworks}
    return total_seconds(stall for stall in stalls if stall.imported or stall.subject in frameworks)

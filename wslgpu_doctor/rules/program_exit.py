"""How a traced program ended, where that bears on what its timeline can show."""

from collections.abc import Iterator

from wslgpu_doctor.model import Evidence, Finding, Remedy
from wslgpu_doctor.model.timeline import INTERRUPTIONS
from wslgpu_doctor.plumbing.units import describe_exit, duration

# As numbered on Linux, where the program ran, whichever system reads its report.
_KILLED = -9


def program_failed(evidence: Evidence) -> Iterator[Finding]:
    program = evidence.program
    if program is None or program.ended_by_tool or evidence.interrupted or program.exit_status in INTERRUPTIONS:
        return
    if not program.exit_status:
        if program.never_ready:
            title = f"The program ended after {duration(program.seconds)}, and had not become ready."
            check = "Check the --ready- option. A server must stay in the foreground."
            yield Finding(code="program-failed", severity="warning", title=title, remedies=(Remedy(text=check),))
        return
    status = program.exit_status
    how = "was " * (status < 0) + describe_exit(status)
    inside = next((stage.name for stage in evidence.stages if stage.status in ("failed", "crashed")), None)
    when = f"in the phase '{inside}'" if inside else f"after {duration(program.seconds)}"
    look = Remedy(
        label="Check", text="The kernel kills a process when memory runs out:", commands=("sudo dmesg | grep -i oom",)
    )
    yield Finding(
        code="program-failed",
        # What happens once it is ready is no longer a matter of start-up.
        severity="info" if program.was_ready else "warning",
        title=f"The program {how} {when}.",
        remedies=(look,) if status == _KILLED else (),
    )

"""Accounts for every second of one run's start."""

from collections import Counter
from typing import NamedTuple

from msgspec.structs import replace

from wslgpu_doctor.logs import ptx
from wslgpu_doctor.logs.account import Account
from wslgpu_doctor.logs.activities import UNKNOWN, claim_activities
from wslgpu_doctor.logs.endings import stall_at_last_line, stall_of_stacks
from wslgpu_doctor.logs.first_pass import first_pass
from wslgpu_doctor.logs.first_step import claim_cluster, claim_first_pass, claim_first_step, first_step_activity
from wslgpu_doctor.logs.run_stages import stages_of
from wslgpu_doctor.logs.runs import SHORTEST_GAP, Run
from wslgpu_doctor.logs.start import start_of
from wslgpu_doctor.logs.stated import stated_waits
from wslgpu_doctor.model import Ending, Stage, Stall, total_seconds

# For all the stalls of one cause.
_FLOOR_MILLISECONDS = 1000


class RunTimes(NamedTuple):
    stages: list[Stage]
    stalls: list[Stall]
    # None where the run has no stamps, and states no total.
    seconds: float | None
    ended: Ending


def times_of(run: Run, *, in_notebook: bool, uses_jax: bool) -> RunTimes:
    """The first claim on a second wins, so the most precise sources claim first."""
    start, account = start_of(run), Account()
    stated = stated_waits(run, start.position)
    if stopped := stall_of_stacks(run):
        account.claim(stopped)
    for stall in stated.placed:
        # The stack tells more than the line that opened the wait.
        if not (stopped and stall.seconds is None):
            account.claim(stall)
    creations = list(ptx.creations_of(run))
    suspicion = ptx.claim_compiling(run, creations, account, in_notebook=in_notebook)
    claim_cluster(run, account)
    first, in_first_step = first_pass(run.landmarks), first_step_activity(run, start.steps, uses_jax=uses_jax)
    if first:
        claim_first_pass(run, first, suspicion, in_first_step, account)
    if start.steps and start.steps.counted:
        claim_first_step(start.steps, in_first_step, account)
    claim_activities(run, start, in_first_step, account, in_notebook=in_notebook)
    for stall in stated.totals:
        account.claim(stall)
    for stall in stated.listed:
        account.explain(stall)
    ptx.claim_ending(run, suspicion, account)
    if not any(stall.unfinished for stall in account.stalls) and (last := stall_at_last_line(run)):
        account.claim(last)
    seconds = total_seconds(account.stalls)
    stalls = sorted(
        _over_the_floor(account.stalls), key=lambda stall: float("inf") if stall.start is None else stall.start
    )
    began = min([run.began or 0, *(stall.start for stall in stalls if stall.start is not None)])
    stalls = [stall if stall.start is None else replace(stall, start=stall.start - began) for stall in stalls]
    is_timed = (run.last_time or 0) > (run.began or 0) or stated.totals
    stages = stages_of(run, began, creations, first, stalls)
    return RunTimes(stages, stalls, round(seconds, 3) if seconds and is_timed else None, start.ended)


def _over_the_floor(stalls: list[Stall]) -> list[Stall]:
    """The stalls that are long enough to name. The others count as the rest of the start."""
    totals: Counter[str] = Counter()
    for stall in stalls:
        totals[stall.cause] += round(1000 * (stall.seconds or 0))
    return [
        stall
        for stall in stalls
        if stall.seconds is None
        or (
            stall.seconds >= SHORTEST_GAP
            if stall.cause == UNKNOWN.cause
            else stall.seconds and totals[stall.cause] >= _FLOOR_MILLISECONDS
        )
    ]

"""The finding that a cause's declaration gives for its stalls, with when the cost comes again and how to keep it."""

from collections.abc import Iterator, Sequence
from typing import TypedDict

from msgspec.structs import replace

from wslgpu_doctor.advice.remedies import remedy_for
from wslgpu_doctor.applications import BY_NAME
from wslgpu_doctor.applications.record import CauseRecord
from wslgpu_doctor.causes.cause import Cause
from wslgpu_doctor.model import (
    Action,
    Basis,
    Confidence,
    Evidence,
    Finding,
    Framework,
    Quote,
    Recurrence,
    Remedy,
    Stall,
    WorkCache,
    total_seconds,
)
from wslgpu_doctor.model.cache_rule import CacheRule
from wslgpu_doctor.plumbing.units import listed, rough_duration

_MOST_REASONS = _MOST_SUBJECTS = 2
_MOST_QUOTES = 12
# A log's silence whose cause is only inferred must be this many times as long before it is a warning.
_DOUBT = 3
# At most 27 characters, which is what the narrowest row leaves for them.
RECURRENCE_PHRASES: dict[Recurrence, str] = {
    "once": "once; it is cached now",
    "twice": "twice; then it is cached",
    "partly": "cached, but tracing repeats",
    "after-clean-up": "again if its cache is wiped",
    "new-container": "once per container",
    "every-start": "at every start",
}


def usual_finding(cause: Cause, evidence: Evidence, stalls: list[Stall]) -> Finding:
    rules = rules_for(cause, stalls, evidence.frameworks, evidence.application)
    caches = [*(evidence.work_cache(rule.name) for rule in rules), cause.observed_cache(evidence, stalls)]
    recurs = next(filter(None, (_recurrence(cache, stalls) for cache in caches)), cause.recurs)
    threshold = cause.threshold(evidence, recurs)
    weighed = sum(
        (stall.seconds or 0) / (_DOUBT if stall.quotes and stall.confidence != "certain" else 1) for stall in stalls
    )
    # Nothing tells how long a process was stuck before `attach` came.
    stuck = bool(evidence.program and evidence.program.attached_pid) and not cause.routine
    notable = weighed >= threshold or stuck or any(stall.seconds is None for stall in stalls)
    remedies = _remedies(cause, evidence, stalls, rules)
    subject = subjects(cause, stalls)
    return Finding(
        code=cause.code,
        severity="warning" if notable else "info",
        title=cause.titled(time_taken(stalls), subject),
        subject=subject,
        recurs=recurs,
        details=(*cause.details(evidence, stalls), *reasons(stalls)),
        remedies=tuple(
            replace(
                remedy,
                label="Also" if index and remedy.label == "Cure" else remedy.label,
                extra=not notable or (index > 0 and not evidence.from_log),
            )
            for index, remedy in enumerate(remedies)
        ),
        **account(stalls),
    )


def _remedies(cause: Cause, evidence: Evidence, stalls: list[Stall], rules: list[CacheRule]) -> list[Remedy]:
    """Those that keep its caches, then the application's own, then those for any program."""
    named = {stall.subject for stall in stalls}
    application = BY_NAME.get(next((name for name in named if name in BY_NAME), evidence.application))
    record = application.causes.get(cause.name) if application else None
    if record is None or record.subject not in ("", *named):
        record = CauseRecord()
    own = [advice if isinstance(advice, Remedy) else advice(evidence) for advice in record.advice]
    rules = [rule for rule in rules if not record.alone or rule in record.caches]
    keeping = [remedy for rule in rules for remedy in keep_cache(evidence, rule, stalls)]
    if record.alone:
        return [*keeping, *own]
    return sorted([*keeping, *own, *cause.cures(evidence, stalls)], key=lambda remedy: remedy.label == "Also")


def rules_for(cause: Cause, stalls: Sequence[Stall], frameworks: Sequence[Framework], name: str) -> list[CacheRule]:
    """The caches that serve these stalls of that application. Where they have no subject, the frameworks decide."""
    rules = [rule for rule in cause.caches if not (rule.holds_data or rule.windows) and rule.is_known_to(frameworks)]
    record = BY_NAME[name].causes.get(cause.name) if name in BY_NAME else None
    replacing = {rule.replaces: rule for rule in (record.caches if record else ()) if rule.replaces}
    rules = [rule for rule in rules if not rule.replaces]
    if named := {stall.subject for stall in stalls} - {""}:
        rules = [rule for rule in rules if rule.subject in ("", *named)]
    else:
        seen = {framework.name for framework in frameworks}
        rules = [rule for rule in rules if not rule.subject or rule.package in seen][:1]
    return [replacing.get(rule.name, rule) for rule in rules]


def foreseen(cause: Cause, evidence: Evidence) -> Iterator[Finding]:
    """For a cache that was examined with no program running. The user may never need it, so this is only `info`."""
    for rule in cause.caches:
        if (cache := evidence.work_cache(rule.name)) and (remedies := keep_cache(evidence, rule, [])):
            title = _fault(rule, cache).removesuffix(".") + f", so time spent {cause.doing} comes again."
            yield Finding(code=cause.code, severity="info", title=title, remedies=(replace(remedies[0], extra=True),))


def keep_cache(evidence: Evidence, rule: CacheRule, stalls: Sequence[Stall]) -> list[Remedy]:
    cache = evidence.work_cache(rule.name)
    if cache is None:
        # A log shows no cache, so the advice is for the one that is off or temporary by default.
        lasting = rule.reported_as or any(default.startswith("$HOME") for default in rule.defaults)
        wanted = ({} if lasting else {rule.variable: f"~/.cache/{rule.name}"}) | dict(rule.needs)
        if not evidence.from_log or rule.flag or not wanted or rule.variable in evidence.variables:
            return []
        cache = WorkCache(name=rule.name, state="temporary" if rule.defaults and not lasting else "off", wanted=wanted)
    if rule.reported_as and not cache.filled:
        return []
    if cache.wanted:
        risk, variables = _risk(evidence, rule, cache), dict(cache.wanted)
        if rule.own_folder and rule.variable in variables:
            variables[rule.variable] += f"/{rule.own_folder(evidence)}"
        action = Action(
            grade="opt-in" if risk else "safe",
            summary=f"Keep {rule.title} from one start to the next. {risk}".strip(),
            variables={**variables},
            seconds=total_seconds(stall for stall in stalls if stall.cacheable) or None,
        )
        text = f"{_fault(rule, cache)} " + (f"It can be kept, at a risk. {risk}" if risk else "To keep it:")
        return [remedy_for(evidence, action, text, one_command=bool(rule.own_folder))]
    if cache.state == "container":
        setting = f"{rule.variable}={rule.flag}{'=' * bool(rule.flag)}/cache/{rule.name}"
        setting += f"/{rule.own_folder(evidence)}" if rule.own_folder else ""
        command = f"docker run --gpus all -v cache:/cache -e {setting} IMAGE"
        return [Remedy(text=f"{_fault(rule, cache)} Keep it in a volume", commands=(command,), side="docker-host")]
    if cache.state == "lasting":
        return []
    return [Remedy(text=f"{_fault(rule, cache)} The program sets {rule.variable} itself: give it a lasting folder.")]


def _risk(evidence: Evidence, rule: CacheRule, cache: WorkCache) -> str:
    """Empty where the cure is safe."""
    if switches := [name for name, _ in rule.switches if name in cache.wanted]:
        return f"{switches[0]} may have been set on purpose, as while a compiler or its inputs are changing."
    if rule.risk and (not rule.needs or cache.wanted.keys() & dict(rule.needs).keys()):
        return rule.risk
    shared = any((each.role, each.kind) == ("cache", "network") for each in evidence.places)
    return rule.risk_if_shared if shared else ""


def _fault(rule: CacheRule, cache: WorkCache) -> str:
    faults = {
        "off": "is off",
        "unwritable": "cannot be written",
        "temporary": "is in a temporary folder",
        "container": "is deleted with this container",
        "moving": "moves after the first start, so the second compiles again",
        "lasting": "keeps only some of the results",
    }
    return f"{rule.title} {faults[cache.state]}."


def _recurrence(cache: WorkCache | None, stalls: Sequence[Stall]) -> Recurrence | None:
    if cache is None or cache.state in ("off", "unwritable"):
        return "every-start" if cache else None
    if cache.filled is None or (not cache.filled and any(stall.unfinished for stall in stalls)):
        return None
    if not cache.filled:
        return "every-start"
    if cache.state == "moving":
        return "twice"
    if cache.state != "lasting":
        return "new-container" if cache.state == "container" else "after-clean-up"
    return "once" if all(stall.cacheable for stall in stalls) and not cache.wanted else "partly"


def by_subject(stalls: Sequence[Stall]) -> list[tuple[str, float]]:
    """The seconds of each, longest first."""
    seconds: dict[str, float] = {}
    for stall in stalls:
        seconds[stall.subject] = seconds.get(stall.subject, 0) + (stall.seconds or 0)
    return sorted(((subject, total) for subject, total in seconds.items() if subject), key=lambda pair: -pair[1])


def subjects(cause: Cause, stalls: Sequence[Stall]) -> str:
    """The costliest, in words."""
    shares = by_subject(stalls)
    names = dict.fromkeys(cause.shown(subject) for subject, seconds in shares if seconds >= shares[0][1] / 4)
    return listed(list(names)[: _MOST_SUBJECTS if cause.code else 1])


def main_location(stalls: Sequence[Stall]) -> str:
    """Empty if a launcher, which has no line of the user's, took most of the time."""
    if (
        total_seconds(each for each in stalls if each.stage == "launch" and not each.location)
        > total_seconds(stalls) / 2
    ):
        return ""
    return next((place for place, _ in by_subject([replace(each, subject=each.location or "") for each in stalls])), "")


class Account(TypedDict):
    seconds: float | None
    basis: Basis
    confidence: Confidence
    quotes: tuple[Quote, ...]


def account(stalls: Sequence[Stall]) -> Account:
    """The fields of a finding that come straight from its stalls."""
    seconds = total_seconds(stalls) or None
    measured = all(stall.basis == "measured" for stall in stalls if stall.seconds)
    return Account(
        seconds=seconds,
        basis="unknown" if seconds is None else "measured" if measured else "estimated",
        confidence=max(stalls, key=lambda stall: stall.seconds or 0).confidence,
        quotes=tuple(dict.fromkeys(quote for stall in stalls for quote in stall.quotes))[:_MOST_QUOTES],
    )


def time_taken(stalls: Sequence[Stall]) -> str:
    if not (seconds := total_seconds(stalls)):
        return "an unknown time"
    return f"{'at least ' if any(stall.unfinished for stall in stalls) else ''}{rough_duration(seconds)}"


def reasons(stalls: Sequence[Stall]) -> tuple[str, ...]:
    longest = sorted(stalls, key=lambda stall: -(stall.seconds or 0))
    said = list(dict.fromkeys(stall.reason for stall in longest if stall.reason))[:_MOST_REASONS]
    places = list(dict.fromkeys(stall.location for stall in longest if stall.location))[:_MOST_REASONS]
    return (*said, f"It happened at {listed(places)}.") if places else tuple(said)

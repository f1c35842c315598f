"""A report or a comparison as one self-contained page."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from wslgpu_doctor.model import Capability, Comparison, Report, Stage, Stall, architecture_number, total_seconds
from wslgpu_doctor.plumbing.printable import printable
from wslgpu_doctor.plumbing.units import duration, rough_duration
from wslgpu_doctor.render import phrases
from wslgpu_doctor.render.comparison import wording

_LONG_WAIT_SECONDS = 2


class _Bar(NamedTuple):
    stage: Stage
    start: float
    seconds: float
    look: str


class _Lane(NamedTuple):
    name: str
    bars: list[_Bar]
    seconds: float
    folded: bool = False


def report_html(report: Report) -> str:
    groups = phrases.stage_groups([stage for stage in report.stages if phrases.is_drawn(stage)])
    lanes = [_lane(name, stages) for name, stages in groups.items()]
    if report.breakdown:
        shares = [Stage(name=share.name, seconds=share.seconds, note=share.note) for share in report.breakdown]
        lanes = [_lane("by cause", shares), *(lane._replace(name=lane.name or "by phase") for lane in lanes)]
    span = _span([bar for lane in lanes for bar in lane.bars])
    return _template("report.html").render(
        report=report,
        phrases=phrases,
        tone=report.problems[0].severity if report.problems else "good" if report.fine else "info",
        lanes=[lane._replace(folded=_negligible(lane, span)) for lane in lanes],
        span=span,
        estimated=any("estimated" in bar.look and bar.seconds for lane in lanes for bar in lane.bars),
        processes=len(groups),
        stalls=_with_short_ones_together(report.stalls),
        undrawn=[stage for stage in phrases.with_loads_together(report.stages) if not phrases.is_drawn(stage)],
        capabilities=_capabilities(report),
    )


def comparison_html(comparison: Comparison) -> str:
    improved = any(row.verdict == "faster" for row in comparison.totals or comparison.rows)
    tone = ("warning" if improved else "error") if comparison.regressed else "good" if improved else "info"
    return _template("comparison.html").render(comparison=comparison, phrases=wording, tone=tone)


@cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("wslgpu_doctor.render"),
        autoescape=True,
        finalize=_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(duration=duration, rough_duration=rough_duration, share=_share)
    environment.globals.update(zip=zip, map=map)
    assets = files("wslgpu_doctor.render") / "templates"
    style, script = ((assets / name).read_text(encoding="utf-8") for name in ("page.css", "page.js"))
    # The page's policy admits this script alone, should some text ever get past the escaping.
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    shared = {"style": Markup(style), "script": Markup(script), "script_digest": Markup(digest)}
    return environment.get_template(name, globals=shared)


def _text(value: object) -> object:
    """Escaping leaves control characters and direction overrides in place, and they could disguise a command."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _share(value: float, whole: float) -> str:
    return f"{min(value / whole, 1) * 100 if whole else 0:.2f}%"


def _negligible(lane: _Lane, span: float) -> bool:
    """Its bars would be too short to see, and would only push the remedies down the page."""
    return lane.seconds < span / 50 and all(bar.stage.status == "ok" for bar in lane.bars)


def _lane(name: str, stages: Sequence[Stage]) -> _Lane:
    bars = []
    end = predicted = 0.0
    for stage in stages:
        # A stage that was only estimated took no time on the clock, so it pushes the later ones back.
        start = end if stage.start is None else stage.start + predicted
        seconds = phrases.stage_seconds(stage)
        estimated = stage.status in ("ok", "skipped") and (stage.seconds is None or stage.basis == "estimated")
        bars.append(_Bar(stage, start, seconds, phrases.stage_tone(stage) + " estimated" * estimated))
        end = start + seconds
        predicted += seconds if stage.seconds is None else 0
    return _Lane(name, bars, sum(bar.seconds for bar in bars))


def _span(bars: Sequence[_Bar]) -> float:
    """Hours of training run off the edge, so that the start stays readable."""
    whole = max((bar.start + bar.seconds for bar in bars), default=0)
    start_up = max((bar.start + bar.seconds for bar in bars if bar.stage.part != "steady"), default=0)
    return min(whole, 1.25 * start_up) or whole


def _with_short_ones_together(stalls: Sequence[Stall]) -> list[Stall]:
    """Imports alone make dozens of short waits. Each cause's share one line, after the long ones."""
    long, short = [], defaultdict(list)
    for stall in stalls:
        if stall.unfinished or stall.seconds is None or stall.seconds >= _LONG_WAIT_SECONDS:
            long.append(stall)
        else:
            short[stall.cause, stall.group, stall.basis, stall.confidence].append(stall)
    together = []
    for (cause, group, basis, confidence), same in short.items():
        seconds, reason = total_seconds(same), f"The sum of {len(same)} short waits."
        whole = Stall(cause=cause, group=group, basis=basis, confidence=confidence, seconds=seconds, reason=reason)
        together.append(whole if len(same) > 1 else same[0])
    return long + together


def _capabilities(report: Report) -> list[Capability]:
    judged = {capability for library in report.libraries for capability in library.verdict_by_capability}
    return sorted(judged | set(filter(None, [report.compute_capability])), key=architecture_number)

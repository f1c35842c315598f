"""The stages as bars on a terminal."""

from collections.abc import Sequence
from itertools import groupby

from msgspec.structs import replace

from wslgpu_doctor.model import Share, Stage
from wslgpu_doctor.plumbing.units import rough_duration, shortened
from wslgpu_doctor.render import phrases
from wslgpu_doctor.render.screen import Page, Piece

_EIGHTHS = "▏▎▍▌▋▊▉█"
_BAR_CELLS = (8, 18)
# Rows that leave room on one screen for the findings, and for a report with no problem.
_ROWS_BESIDE_PROBLEMS, _ROWS_ALONE = 8, 24
_STYLES = {"error": "red", "warning": "yellow", "info": "cyan", "steady": "cyan"}
_SHARES_BESIDE_PROBLEMS = 4
_NOTABLE_SECONDS = 2
_LONGEST_NAME = 30


def waterfall(page: Page, stages: tuple[Stage, ...], *, has_problems: bool) -> None:
    verbose = page.screen.verbose
    groups = phrases.stage_groups([stage for stage in stages if verbose or phrases.is_drawn(stage)])
    crowded = sum(map(len, groups.values())) > (_ROWS_BESIDE_PROBLEMS if has_problems else _ROWS_ALONE)
    if not verbose and crowded and len(groups) > 1:
        groups = {name: _folded(members) for name, members in groups.items()}
    shown = [stage for members in groups.values() for stage in members]
    headings = [name * (index == 0 and len(groups) > 1) for name, each in groups.items() for index in range(len(each))]
    names = [shortened(each.name, _LONGEST_NAME) for each in shown]
    times = [phrases.stage_time(stage) for stage in shown]
    # The note of a quick, healthy stage is detail, such as the path that loaded.
    notes = [phrases.stage_note(each) if verbose or _notable(each) or each.part == "steady" else "" for each in shown]

    # The bars give way to the words.
    taken = sum(width + 2 for column in (headings, names, times, notes) if (width := max(map(len, column), default=0)))
    cells = max(min(page.width - taken - 2, _BAR_CELLS[1]), _BAR_CELLS[0])
    longest = max(map(phrases.stage_seconds, shown), default=0)
    rows: list[list[Piece]] = [
        [(heading, "bold"), name, (_bar(stage, longest, cells), _STYLES[phrases.stage_tone(stage)]), time, note]
        for stage, heading, name, time, note in zip(shown, headings, names, times, notes, strict=True)
    ]
    page.table(rows, "<<<>")


def shares_table(page: Page, shares: Sequence[Share], *, has_problems: bool) -> None:
    """The last share is the rest, which takes in those that there is no room for."""
    room = len(shares) if page.screen.verbose else _SHARES_BESIDE_PROBLEMS if has_problems else _ROWS_ALONE
    shown = [share for index, share in enumerate(shares[:-1]) if index < room or share.notable]
    rest = replace(shares[-1], seconds=sum(share.seconds for share in shares) - sum(share.seconds for share in shown))
    shown += [rest] if rest.seconds >= 0.05 or not shown else []
    longest = max(share.seconds for share in shown)
    room_for_notes = page.width - min(max(len(share.name) for share in shown), _LONGEST_NAME) - _BAR_CELLS[0] - 14
    rows: list[list[Piece]] = [
        [
            shortened(share.name, _LONGEST_NAME),
            (
                _bar(Stage(name="", seconds=share.seconds), longest, _BAR_CELLS[0]),
                "yellow" if share.notable else "cyan",
            ),
            rough_duration(share.seconds),
            share.note if page.screen.verbose else shortened(share.note, max(room_for_notes, 12)),
        ]
        for share in shown
    ]
    page.table(rows, "<<>")


def _notable(stage: Stage) -> bool:
    if stage.status != "ok" or stage.estimated_seconds:
        return True
    return stage.seconds is None or stage.seconds >= _NOTABLE_SECONDS


def _folded(stages: list[Stage]) -> list[Stage]:
    """Quick stages that follow each other take one row."""
    rows = []
    for notable, members in groupby(stages, _notable):
        run = list(members)
        if notable or len(run) == 1:
            rows += run
        else:
            rows.append(Stage(name=f"{len(run)} quick stages", seconds=sum(map(phrases.stage_seconds, run))))
    return rows


def _bar(stage: Stage, longest: float, cells: int) -> str:
    seconds = phrases.stage_seconds(stage)
    if not seconds:
        return ""
    full, rest = divmod(max(round(seconds / longest * cells * 8), 1) - 1, 8)
    return "░" * (full + 1) if stage.seconds is None else "█" * full + _EIGHTHS[rest]

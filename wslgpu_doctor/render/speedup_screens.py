"""The screens of `speedup`."""

from collections.abc import Sequence

from wslgpu_doctor.model import Comparison, Cure, Speedup
from wslgpu_doctor.plumbing.units import listed
from wslgpu_doctor.render import fix_screens
from wslgpu_doctor.render.comparison import wording
from wslgpu_doctor.render.screen import Page, Piece, Screen
from wslgpu_doctor.render.text import offer_line, remedy_lines

_MARKS = {
    "gained": ("✓", "green"),
    "later": ("✓", "green"),
    "no-gain": ("·", "dim"),
    "declined": ("!", "yellow"),
    "unmeasured": ("·", "cyan"),
}
_BRIEF_ROWS = 5


def announcement(most_starts: int, ready_on: str | None, is_server: bool, screen: Screen) -> str:
    signs = [f"prints {ready_on!r}" if ready_on else "", "is ready to serve" * is_server]
    end = " or ".join(filter(None, signs)) or "has taken a training step or is ready to serve, or else at its end"
    page = Page(screen)
    page.paragraph(
        f"To prove a gain, speedup starts the program 2 to {most_starts} times, and once more for each driver compile "
        f"or stale lock that it cuts short. Each time it stops the program when it {end}. All that the program does "
        "until then happens each time, such as sending a request, taking items from a queue or emptying a folder."
    )
    return page.text()


def offer_text(cures: Sequence[Cure], screen: Screen) -> str:
    page = Page(screen)
    fix_screens.cures_table(page, cures)
    return page.text()


def speedup_text(comparison: Comparison, speedup: Speedup, screen: Screen) -> str:
    page = Page(screen)
    page.paragraph(comparison.headline, style="bold")
    page.gap()
    # A quick start of wrong results is no success.
    trials = () if speedup.computes_wrongly else speedup.trials
    if not speedup.computes_wrongly:
        _table(page, comparison, alone=speedup.starts == 1)
    page.gap()
    for trial in trials:
        mark, style = _MARKS[trial.outcome]
        page.paragraph(wording.trial_text(trial), (f"{mark} {trial.cure.code}  ", style), indent=4)
    for finding in speedup.remaining:
        page.paragraph(finding.title, (f"! {finding.code}  ", "yellow"), indent=4)
        for remedy in finding.remedies[: None if screen.verbose else 1]:
            remedy_lines(page, remedy)
    for note in comparison.notes:
        page.paragraph(note, ("Note: ", "dim"), indent=2)
    page.gap()
    if kept := speedup.kept:
        for deed in kept.deeds if screen.verbose else ():
            page.paragraph(deed, ("✓ ", "green"), indent=2)
        if kept.changed:
            page.paragraph(f"Changed {listed([file.path for file in kept.files if file.action != 'keep'])}.")
        fix_screens.checks(page, kept)
        fix_screens.next_steps(page, kept)
    if any(trial.outcome == "unmeasured" for trial in trials):
        page.paragraph("To see the gain, start it with `wslgpu-doctor trace` next time.")
    offer_line(page, speedup.offer)
    return page.text()


def _table(page: Page, comparison: Comparison, *, alone: bool) -> None:
    shown = comparison.rows[: None if page.screen.verbose else _BRIEF_ROWS]
    header: list[Piece] = ["", (comparison.a.path, "bold"), (comparison.b.path, "bold"), ""]
    rows = [header]
    for row in (*shown, *comparison.totals):
        before, after, _, verdict = wording.cells(row)
        style = "bold" if row in comparison.totals else ""
        rows.append(
            [(row.name, style), (before, style), (after, style), (verdict, "green" if verdict == "faster" else "dim")]
        )
    page.table([[*row[:2], ""] for row in rows] if alone else rows, "<>" if alone else "<>>")

"""The screens of `fix`."""

from collections.abc import Sequence
from pathlib import Path

from wslgpu_doctor.cuda.variables import LIMIT
from wslgpu_doctor.model import WRONG_RESULTS, Cure, Finding, FixResult, Proposal
from wslgpu_doctor.plumbing.shell_syntax import ShellSyntax, command_line
from wslgpu_doctor.plumbing.units import binary_size, counted, listed, rough_duration
from wslgpu_doctor.render.screen import Page, Screen
from wslgpu_doctor.render.text import remedy_lines

_DONE = {"create": "Created", "change": "Changed", "delete": "Deleted", "keep": "Already right:"}
_GRADES = {
    "safe": "Safe cures, which `fix --undo` takes back:",
    "opt-in": "Trade-offs for one command, taken only if you agree or add --allow CODE:",
}
_MOST_NAMED = 2
_DIFF_STYLES = {"+": "green", "-": "red", "@": "dim"}


def fix_text(result: FixResult, screen: Screen) -> str:
    page = Page(screen)
    if result.wrong:
        wrong_results(page, result.wrong)
    page.paragraph(_headline(result), style="bold")
    page.gap()
    for warning in result.warnings:
        page.paragraph(warning, ("! ", "bold yellow"), indent=2)
    page.gap()
    _files(page, result)
    page.gap()
    for deed in result.deeds:
        page.paragraph(deed, ("· " if result.dry_run else "✓ ", "green"), indent=2)
    checks(page, result)
    page.gap()
    for left in result.left:
        how = " To remove that:" if left.commands else ""
        page.paragraph(f"It {'would leave' if result.dry_run else 'left'} {left.title}.{how}")
        page.commands(*left.commands)
    page.gap()
    next_steps(page, result)
    return page.text()


def wrong_results(page: Page, finding: Finding) -> None:
    page.paragraph(WRONG_RESULTS, style="bold")
    page.gap()
    page.paragraph(finding.title, (f"✗ {finding.code}  ", "bold red"), indent=4)
    for detail in finding.details:
        page.paragraph(detail, " " * 4, indent=4)
    for remedy in (each for each in finding.remedies if not each.extra):
        remedy_lines(page, remedy)
    page.gap()


def next_steps(page: Page, result: FixResult) -> None:
    if result.with_trade_offs:
        page.paragraph("A trade-off is not stored, since it would reach other programs. Start this one like this:")
        page.commands(result.with_trade_offs)
    if result.commands:
        page.line("For the shell that is open now:")
        page.commands(*result.commands)
    if result.settings and result.changed and not result.dry_run:
        running = "Jupyter kernels" if result.environment else "editors and Jupyter servers"
        # A new tab of Windows Terminal may get the variables of its window.
        running = f"terminals, {running}" if any(file.in_registry for file in result.files) else running
        page.paragraph(f"Restart {running} that are running. To take it back:")
        page.commands("wslgpu-doctor fix --undo")


def proposal_text(proposal: Proposal, screen: Screen, saved: Path | None, shell: ShellSyntax) -> str:
    page = Page(screen)
    page.paragraph(proposal.headline, style="bold")
    page.gap()
    for finding in proposal.remaining:
        page.paragraph(finding.title, (f"! {finding.code}  ", "bold yellow"), indent=4)
        for remedy in finding.remedies[:1]:
            remedy_lines(page, remedy)
    page.gap()
    cures_table(page, proposal.cures)
    if proposal.remaining and (saved or not proposal.cures):
        more = command_line(["wslgpu-doctor", *(("show", str(saved)) if saved else ("diagnose",))], shell)
        page.gap()
        page.paragraph(f"fix has no safe change for {'the rest' if proposal.cures else 'that'}. `{more}` says more.")
    elif not proposal.cures:
        page.line("There is nothing to fix.")
    return page.text()


def cures_table(page: Page, cures: Sequence[Cure]) -> None:
    for grade, title in _GRADES.items():
        if own := [cure for cure in cures if cure.action.grade == grade]:
            page.line(title)
            page.table([[(cure.code, "bold"), _saving(cure), cure.action.summary] for cure in own], "<>")


def _saving(cure: Cure) -> str:
    return f"up to {rough_duration(cure.action.seconds)}" if cure.action.seconds else ""


def _headline(result: FixResult) -> str:
    if result.undone:
        if not result.files:
            return "No file had to be restored." if result.left else "There is nothing to undo."
        count = sum(not file.in_registry for file in result.files)
        files = listed(["your variables"] * (count < len(result.files)) + [counted(count, "file")] * bool(count))
        return f"Dry run: --undo would restore {files}." if result.dry_run else f"Restored {files}."
    if not result.settings:
        return "Dry run: this needs no setting." if result.dry_run else "Done, with no setting changed."
    named = [_setting(name, value) for name, value in result.settings.items()]
    what = listed(named) if len(named) <= _MOST_NAMED else counted(len(named), "variable")
    where = f"the environment {result.environment}" if result.environment else "new shells"
    if any(check.status == "overridden" for check in result.checks):
        setter = "The registry" if any(file.in_registry for file in result.files) else "The block"
        return f"{setter} sets {what}, but it does not take effect."
    if not result.changed:
        return f"Nothing to change: fix has already set {what} for {where}."
    return f"Dry run: this would set {what} for {where}." if result.dry_run else f"Set {what} for {where}."


def _setting(name: str, value: str) -> str:
    return f"the cache limit to {binary_size(int(value))}" if name == LIMIT else f"{name} to {value}"


def _files(page: Page, result: FixResult) -> None:
    shown: list[str] = []
    for file in result.files:
        if result.dry_run and file.diff:
            for line in file.diff:
                page.line((line, _DIFF_STYLES[line[0]]))
            continue
        lines = [line for line in file.diff[2:] if line[0] != "@"]
        repeated = bool(lines) and lines == shown
        page.line(f"  {_DONE[file.action]} ", (file.path, "bold"), ", with the same lines" if repeated else "")
        for line in [] if repeated else lines:
            page.line("    ", (f"{line[0]} {line[1:]}", _DIFF_STYLES[line[0]]))
        shown = lines


def checks(page: Page, result: FixResult) -> None:
    if passed := [check.process for check in result.checks if check.status == "ok"]:
        page.paragraph(f"Checked: it takes effect in {listed(passed)}.", ("✓ ", "green"), indent=2)
    for check in result.checks:
        if check.status == "overridden":
            page.paragraph(f"Not in {check.process}, as {check.detail}.", ("✗ ", "bold red"), indent=2)
        elif check.status == "no-answer":
            page.paragraph(f"Could not check {check.process}: {check.detail}.", ("! ", "bold yellow"), indent=2)

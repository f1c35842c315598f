"""The terminal screen: verdict first, then where the time went, then what to type."""

from msgspec.structs import replace

from wslgpu_doctor.model import Finding, Library, Package, Remedy, Report
from wslgpu_doctor.plumbing.units import counted, shortened
from wslgpu_doctor.render import phrases
from wslgpu_doctor.render.screen import Page, Piece, Screen
from wslgpu_doctor.render.waterfall import shares_table, waterfall
from wslgpu_doctor.verdict.offer import run_offer

_MARKS = {"error": ("✗", "bold red"), "warning": ("!", "bold yellow"), "info": ("·", "dim")}
_VERDICT_STYLES = {"native": "green", "jit": "yellow", "cannot-run": "red", None: ""}
_ORDER = {"cannot-run": 0, "jit": 1, "native": 2, None: 2}
_BRIEF_QUOTES = 3
_MOST_PROBLEMS_IN_FULL = 1
_BRIEF_ROWS = 12
# Findings need the rest of the screen.
_ROWS_PER_PROBLEM = 3
_FEWEST_ROWS = 3


def report_text(report: Report, screen: Screen) -> str:
    page = Page(screen)
    page.paragraph(report.headline, style="bold")
    page.gap()
    attached = report.program is not None and report.program.attached_pid is not None
    # A breakdown is of one start.
    several = len({stage.group for stage in report.stages}) > 1 and report.from_log
    if report.breakdown and not (attached or several):
        shares_table(page, report.breakdown, has_problems=bool(report.problems))
        page.gap()
    if screen.verbose or several or not report.breakdown:
        waterfall(page, report.stages, has_problems=bool(report.problems))
    page.gap()
    _code_in_full(page, report) if screen.verbose else _code(page, report)
    if unread := phrases.unread_files(report):
        page.line((f"  {unread}", "yellow"))
    page.gap()
    has_error = any(finding.severity == "error" for finding in report.findings)
    # Several causes fit one screen only without their details.
    crowded = len(report.problems) > _MOST_PROBLEMS_IN_FULL and not screen.verbose
    for finding in report.findings:
        of_packages = bool(report.packages and finding.subject)
        terse = crowded and (bool(report.program) or of_packages)
        if terse and of_packages:
            finding = _with_one_cure(finding)
        by_the_way = finding.severity == "info" and not (finding.cleared or finding.seconds or finding.remedies)
        has_its_row = finding.severity == "info" and finding.seconds and report.breakdown and not attached
        # The lines on either side are all that a log can tell of a wait without a cause.
        by_its_lines = report.from_log and finding.code == "unexplained-wait" and not report.problems
        if screen.verbose or by_its_lines or not (((has_error or terse) and by_the_way) or has_its_row):
            in_full = screen.verbose or by_its_lines or (attached and bool(finding.seconds))
            _finding(page, finding, terse=terse, in_full=in_full)
    page.gap()
    for note in report.notes:
        page.paragraph(note, ("Note: ", "dim"), indent=2, style="dim")
    offer_line(page, run_offer(report))
    if screen.verbose:
        _details(page, report)
    return page.text()


def offer_line(page: Page, offer: Remedy | None) -> None:
    if offer:
        fits = len(offer.text) + 2 + len(offer.commands[0]) <= page.width
        page.line((offer.text, "bold"), "  " * fits, (offer.commands[0] * fits, "cyan"))
        if not fits:
            page.commands(offer.commands[0])


def _with_one_cure(finding: Finding) -> Finding:
    first, others = finding.remedies[:1], finding.remedies[1:]
    return replace(finding, remedies=(*first, *(replace(each, extra=each.label != "Meanwhile") for each in others)))


def _finding(page: Page, finding: Finding, *, terse: bool, in_full: bool) -> None:
    verbose = page.screen.verbose
    if finding.cleared:
        page.paragraph(finding.title, ("✓ ", "green"), indent=2)
    else:
        mark, style = _MARKS[finding.severity]
        page.paragraph(finding.title, (f"{mark} {finding.code}  ", style), indent=4)
    if finding.severity == "info" and not in_full and (finding.seconds or all(each.extra for each in finding.remedies)):
        return
    if not terse and (prose := " ".join(filter(None, (*finding.details, phrases.sureness(finding))))):
        page.paragraph(prose, indent=4)
    for quote in finding.quotes[: None if verbose else _BRIEF_QUOTES]:
        number = f"    line {quote.line}: " if quote.line else "    > "
        room = page.width - len(number)
        page.line((number, "dim"), (quote.text if verbose else shortened(quote.text, room), "dim"))
    for remedy in finding.remedies:
        if verbose or not remedy.extra:
            remedy_lines(page, remedy)
    hidden = [] if verbose else [remedy for remedy in finding.remedies if remedy.extra]
    if cures := sum(remedy.label == "Cure" for remedy in hidden):
        page.line((f"    -v shows {counted(cures, 'more cure')}.", "dim"))
    elif hidden and not terse:
        page.line((f"    -v shows {counted(len(hidden), 'other way')}.", "dim"))
    page.gap()


def remedy_lines(page: Page, remedy: Remedy) -> None:
    label: Piece = (f"    {remedy.label:<10} ", "bold")
    indent = len(label[0])
    if text := phrases.remedy_text(remedy):
        page.paragraph(text, label, indent=indent)
        label = " " * indent
    for command in remedy.commands:
        page.line(label, (command, "cyan"))
        label = " " * indent


def _code(page: Page, report: Report) -> None:
    """One row for each package, and one for each file that is in none. The worst come first."""
    loose = [library for library in report.libraries if library.package is None]
    if report.source != "inspect":
        is_problem = any(finding.code == "ptx-jit" for finding in report.findings)
        slow = [each for each in report.libraries if is_problem and each.verdict == "jit" and each.use == "start"]
        page.table([_library_row(library) for library in slow], "<<>")
        return
    rows = [
        (package.use, package.verdict, bool(package.missing), _package_row(package, report))
        for package in report.packages
    ]
    rows += [(library.use, library.verdict, False, _library_row(library)) for library in loose]
    rows.sort(key=lambda row: (row[0] == "optional", _ORDER[row[1]]))
    room = max(_BRIEF_ROWS - _ROWS_PER_PROBLEM * len(report.problems), _FEWEST_ROWS)
    shown, rest = (rows, []) if len(rows) <= room + 1 else (rows[:room], rows[room:])
    page.table([row for *_, row in shown], "<<>")
    if rest:
        faulty = sum(
            use != "optional" and (lacks or verdict in ("jit", "cannot-run")) for use, verdict, lacks, _ in rest
        )
        kinds = (
            f", {faulty} of them not ready" if faulty else ", native or optional" if report.compute_capability else ""
        )
        page.line((f"  and {len(rest)} more{kinds} (-v lists them)", "dim"))
    for library in report.libraries:
        if generated := phrases.generated_kernels(library):
            page.paragraph(f"{library.name}: {generated}.", indent=2, style="dim")


def _code_in_full(page: Page, report: Report) -> None:
    for package in report.packages:
        page.table([_package_row(package, report)], "<<>", indent=0)
        for library in package.files(report.libraries):
            _library_in_full(page, library)
    page.gap()
    for library in report.libraries:
        if library.package is None:
            _library_in_full(page, library)
    for file in report.unreadable:
        page.paragraph(f"{file.path} {file.reason}.", indent=2, style="dim")


def _package_row(package: Package, report: Report) -> list[Piece]:
    title, verdict, ptx, meaning = phrases.package_row(package, report)
    style = "dim" if package.use == "optional" else _VERDICT_STYLES[package.verdict]
    return [title, (verdict, style), ptx, meaning]


def _library_row(library: Library) -> list[Piece]:
    verdict = (library.verdict or "", _VERDICT_STYLES[library.verdict])
    return [library.name, verdict, phrases.library_ptx(library), phrases.library_cost(library)]


def _library_in_full(page: Page, library: Library) -> None:
    page.table([_library_row(library)], "<<>")
    lines = (library.path, " ".join(library.architectures), phrases.library_modules(library))
    for line in filter(None, (*lines, phrases.generated_kernels(library))):
        page.paragraph(line, indent=6, style="dim")


def _details(page: Page, report: Report) -> None:
    overheads: list[list[Piece]] = [
        [overhead.name, phrases.overhead_value(overhead.median, overhead.unit), phrases.overhead_spread(overhead)]
        for overhead in report.overheads
    ]
    loads: list[list[Piece]] = [list(row) for row in phrases.dependency_rows(report)]
    set_up: list[list[Piece]] = [list(row) for row in phrases.facts(report)]
    for title, rows, align in (
        ("Steady state (median, then the middle half of the samples)", overheads, "<>"),
        ("What the loader finds", loads, "<"),
        ("Set-up", set_up, "<"),
    ):
        if rows:
            page.gap()
            page.line((title, "bold"))
            page.table(rows, align)

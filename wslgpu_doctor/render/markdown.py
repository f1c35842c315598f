"""A report to paste into a bug report."""

import re
from collections.abc import Iterable, Iterator, Sequence

from wslgpu_doctor.model import Finding, Report
from wslgpu_doctor.plumbing.printable import printable
from wslgpu_doctor.plumbing.units import duration
from wslgpu_doctor.render import phrases


def report_markdown(report: Report) -> str:
    blocks = [f"## {escaped(report.headline)}"]
    for finding in report.findings:
        blocks += _finding(finding, report.host.shell if report.host else "sh")
    blocks += [f"Note: {escaped(note)}" for note in report.notes]
    shares = [(share.name, duration(share.seconds), share.note) for share in report.breakdown]
    blocks += table("Where the start went", ("What", "Time", "Note"), shares)
    blocks += table(
        "Stages",
        ("Group", "Stage", "Time", "Note"),
        [(stage.group, stage.name, phrases.stage_time(stage), phrases.stage_note(stage)) for stage in report.stages],
    )
    packages = [phrases.package_row(package, report) for package in report.packages]
    blocks += table("Packages", ("Package", "Verdict", "PTX to compile", "Note"), packages)
    blocks += table("Not read", ("File", "Why"), [(each.path, each.reason) for each in report.unreadable])
    blocks += table(
        "Libraries",
        ("Library", "Verdict", "PTX to compile", "Cost", "Path"),
        [
            (each.name, each.verdict or "", phrases.library_ptx(each), phrases.library_cost(each), each.path)
            for each in report.libraries
        ],
    )
    blocks += table(
        "Steady state",
        ("Overhead", "Median", "Middle half"),
        [
            (each.name, phrases.overhead_value(each.median, each.unit), phrases.overhead_spread(each))
            for each in report.overheads
        ],
    )
    blocks += table("What the loader finds", ("Name", "File"), phrases.dependency_rows(report))
    blocks += table("Set-up", ("Item", "Value"), phrases.facts(report))
    blocks.append(escaped(f"Made by wslgpu-doctor {report.tool_version} ({report.source}) on {report.created[:10]}."))
    return "\n\n".join(blocks) + "\n"


def escaped(text: str) -> str:
    """Also defuses the mentions, issue references and bare links that a forum would act on."""
    text = re.sub(r"[\\`*_\[\]<>|~&#@$]|:(?=//)|(?<=www)\.", r"\\\g<0>", printable(text).strip())
    return re.sub(r"^(\d*)([-+=]|(?<=\d)[.)](?= ))", r"\1\\\2", text)


def table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    if not rows:
        return []
    lines = [header, ["---"] * len(header), *([escaped(cell) for cell in row] for row in rows)]
    return [f"### {title}", "\n".join(f"| {' | '.join(cells)} |" for cells in lines)]


def _finding(finding: Finding, shell: str) -> Iterator[str]:
    yield f"**{'cleared' if finding.cleared else finding.severity}: {escaped(finding.code)}.** {escaped(finding.title)}"
    if prose := " ".join(filter(None, (*finding.details, phrases.sureness(finding)))):
        yield escaped(prose)
    if finding.quotes:
        yield _fenced("text", (f"{quote.line}: {quote.text}" if quote.line else quote.text for quote in finding.quotes))
    for remedy in finding.remedies:
        yield f"*{escaped(remedy.label)}:* {escaped(phrases.remedy_text(remedy))}".rstrip()
        if remedy.commands:
            yield _fenced({None: shell, "powershell": "powershell"}.get(remedy.side, "sh"), remedy.commands)


def _fenced(language: str, lines: Iterable[str]) -> str:
    body = "\n".join(map(printable, lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{fence}{language}\n{body}\n{fence}"

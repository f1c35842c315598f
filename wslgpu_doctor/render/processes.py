"""The list of processes that `attach` offers."""

from collections.abc import Sequence

from wslgpu_doctor.model import Candidate
from wslgpu_doctor.plumbing.units import rough_duration, shortened
from wslgpu_doctor.render.screen import Page, Piece, Screen

_MOST_ROWS = 20


def processes_text(candidates: Sequence[Candidate], screen: Screen) -> str:
    page = Page(screen)
    if not candidates:
        page.paragraph(
            "None of your processes is a Python, is busy or uses the GPU. In a container, run this inside it."
        )
        return page.text()
    rows: list[list[Piece]] = [[(title, "bold") for title in ("PID", "Age", "GPU", "Command")]]
    for each in candidates[:_MOST_ROWS]:
        command = shortened("(stopped) " * each.stopped + each.command, page.width - 26)
        rows.append([str(each.pid), rough_duration(each.seconds), "yes" * each.uses_gpu, command])
    page.table(rows, ">><", indent=0)
    if len(candidates) > _MOST_ROWS:
        page.line((f"and {len(candidates) - _MOST_ROWS} older ones", "dim"))
    page.gap()
    page.line("To see what one is waiting for:  ", (f"wslgpu-doctor attach {candidates[0].pid}", "cyan"))
    return page.text()

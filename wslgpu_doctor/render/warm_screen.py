"""What `warm` did, for a terminal."""

from wslgpu_doctor.cuda.variables import LIMIT
from wslgpu_doctor.model import WarmedLibrary, Warming
from wslgpu_doctor.plumbing.shell_syntax import assignment
from wslgpu_doctor.plumbing.units import counted, duration, megabytes
from wslgpu_doctor.render.fix_screens import wrong_results
from wslgpu_doctor.render.screen import Page, Piece, Screen

_WHY_LEFT_OUT = {
    "generated": "in generated kernels, each compiled on its first use",
    "optional": "which few programs call",
    "no-room": "for which even the largest cache has no room",
}


def warming_text(warming: Warming, screen: Screen) -> str:
    page = Page(screen)
    if warming.wrong:
        wrong_results(page, warming.wrong)
        return page.text()
    page.paragraph(_headline(warming), style="bold")
    page.gap()
    page.table([_row(library) for library in warming.libraries], "<>")
    page.gap()
    if warming.compile_seconds:
        page.paragraph(
            f"{counted(warming.jobs, 'worker')} did {duration(warming.compile_seconds)} of compiling in "
            f"{duration(warming.seconds)}; the longest module took {duration(warming.longest_seconds)}."
        )
    for each in warming.left_out:
        why = f"{megabytes(each.ptx_bytes)} of PTX of {each.library}, {_WHY_LEFT_OUT[each.reason]}."
        page.paragraph(why, ("Left out: ", "yellow"), indent=2)
    if any(library.cached for library in warming.libraries):
        page.paragraph("A driver update empties the cache. Run `warm` again after one.")
    for note in warming.notes:
        page.paragraph(note, ("Note: ", "dim"), indent=2)
    if warming.limit_to_export:
        page.gap()
        page.paragraph("This shell does not have your new cache limit yet, and a run without it may evict this work:")
        page.commands(assignment(LIMIT, str(warming.limit_to_export), warming.shell))
    return page.text()


def _headline(warming: Warming) -> str:
    libraries = warming.libraries
    modules = sum(library.modules for library in libraries)
    if not libraries:
        return (
            "Nothing to compile ahead."
            if warming.left_out
            else "Nothing to compile: no library here needs it on this GPU."
        )
    if warming.interrupted:
        return "Stopped. What was compiled is kept, and the next `warm` goes on from there."
    if any(library.cached is None for library in libraries):
        return "Compiled, but this driver will not say what it has cached. Time a start to be sure."
    cached = sum(library.cached or 0 for library in libraries)
    left = sum(each.missing_ptx_bytes for each in libraries) + sum(each.ptx_bytes for each in warming.left_out)
    if cached < modules:
        return f"Partly warm: {cached} of {counted(modules, 'module')} cached, and {megabytes(left)} of PTX left."
    if left:
        return f"Warm, except for {megabytes(left)} of PTX: the driver has {counted(modules, 'module')} cached."
    return f"{'Warm' if warming.jobs else 'Warm already'}: the driver has all {counted(modules, 'module')} cached."


def _row(library: WarmedLibrary) -> list[Piece]:
    count = f"{library.compiled} compiled" if library.cached is None else f"{library.cached} cached"
    remarks = ["" if library.at_start else "if used", f"{library.failed} would not compile" if library.failed else ""]
    style = "green" if library.cached == library.modules else "yellow"
    return [library.name, (f"{count} of {library.modules}", style), ", ".join(filter(None, remarks))]

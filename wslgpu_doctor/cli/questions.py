"""Asks the user which cures to apply."""

import sys
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from wslgpu_doctor.cli.output import write
from wslgpu_doctor.plumbing.errors import DoctorError
from wslgpu_doctor.plumbing.printable import printable
from wslgpu_doctor.system import native

if TYPE_CHECKING:
    from wslgpu_doctor.model import Cure

YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Take the safe cures without asking.")]
AllowOption = Annotated[
    list[str] | None,
    typer.Option(metavar="CODE", help="Also take this finding's cure, which is a trade-off; may be repeated."),
]


def confirmed(question: str, stream: TextIO, answers: TextIO | None = None) -> bool:
    write(stream, f"{question} [y/N] ")
    answers = answers or sys.stdin
    if not (answer := answers.readline() if answers else ""):
        write(stream, "\n")
        raise DoctorError("nothing was changed, since there was no answer; add --yes to go ahead")
    return answer.strip().lower() in ("y", "yes")


def terminal() -> TextIO:
    """For answers, where standard input is a program's."""
    try:
        return sys.stdin if sys.stdin and sys.stdin.isatty() else open(native.launching.TERMINAL)
    except OSError:
        raise DoctorError("nothing was started, since there is no terminal to ask on; add --yes to go ahead") from None


def chosen(
    cures: Sequence["Cure"], allowed: Collection[str], stream: TextIO, *, ask: bool, answers: TextIO | None = None
) -> list["Cure"]:
    """The safe ones go together. Each trade-off is asked for by name, unless it is `allowed`."""
    safe = [cure for cure in cures if cure.action.grade == "safe"]
    taken = safe if safe and (not ask or confirmed("Apply the safe cures?", stream, answers)) else []
    trade_offs = [cure for cure in cures if cure not in safe]
    for cure in trade_offs:
        # The table above has described it, and its code is enough unless another shares that.
        which = f" ({cure.action.summary})" if sum(each.code == cure.code for each in trade_offs) > 1 else ""
        if cure.code in allowed or (
            ask and confirmed(printable(f"Take the trade-off for {cure.code}{which}?"), stream, answers)
        ):
            taken = [*taken, cure]
    return taken

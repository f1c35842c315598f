"""Lays out terminal text: wrapped prose, whole commands, and no markup that a user's text could trigger."""

import io
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from wslgpu_doctor.plumbing.printable import printable

_ASCII = str.maketrans(
    {"✗": "x", "✓": "+", "·": "-", "µ": "u", "×": "x", "–": "-", "…": "~", "→": ">", "│": "|", "▏": "|"}
    | dict.fromkeys("▎▍▌▋▊▉█", "#")
    | {"░": ":"}
)
_WIDEST = 100

Piece = str | tuple[str, str]


class Screen(NamedTuple):
    width: int = 80
    color: bool = False
    # For bars and marks. Users' text is then kept only as far as `encoding` can hold it.
    ascii_only: bool = False
    verbose: bool = False
    encoding: str = "ascii"


class Page:
    """Collects lines. A piece is a string, or a string and its style."""

    def __init__(self, screen: Screen) -> None:
        self.screen = screen
        self.width = max(min(screen.width, _WIDEST), 40)
        self._lines: list[list[tuple[str, str]]] = []

    def line(self, *pieces: Piece) -> None:
        """Never wrapped, so that a command can be copied."""
        styled = [(piece, "") if isinstance(piece, str) else piece for piece in pieces]
        self._lines.append([(printable(text), style) for text, style in styled])

    def commands(self, *commands: str) -> None:
        for command in commands:
            self.line("    ", (command, "cyan"))

    def gap(self) -> None:
        if self._lines and self._lines[-1]:
            self._lines.append([])

    def paragraph(self, text: str, *lead: Piece, indent: int = 0, style: str = "") -> None:
        """`lead` opens the first line, and the others start at `indent`."""
        taken = sum(len(piece if isinstance(piece, str) else piece[0]) for piece in lead)
        first = max(taken, indent)
        lines = textwrap.wrap(
            printable(text),
            self.width,
            initial_indent=" " * first,
            subsequent_indent=" " * indent,
            break_long_words=False,
            break_on_hyphens=False,
        ) or [""]
        self.line(*lead, " " * (first - taken), (lines[0][first:], style))
        for line in lines[1:]:
            self.line(" " * indent, (line[indent:], style))

    def table(self, rows: Sequence[Sequence[Piece]], align: str, indent: int = 2) -> None:
        """`align` has one of < and > for each column but the last, which wraps."""
        cells = [[(cell, "") if isinstance(cell, str) else cell for cell in row] for row in rows]
        widths = [max((len(printable(row[column][0])) for row in cells), default=0) for column in range(len(align))]
        for *columns, (last, last_style) in cells:
            lead: list[Piece] = [" " * indent]
            for (text, style), side, width in zip(columns, align, widths, strict=True):
                lead += [(f"{printable(text):{side}{width}}", style), "  "] if width else []
            taken = indent + sum(width + 2 for width in widths if width)
            if len(last) <= self.width - taken or self.width - taken >= 24:
                self.paragraph(last, *lead, indent=taken, style=last_style)
            else:
                self.line(*lead)
                self.paragraph(last, indent=indent + 4, style=last_style)

    def text(self) -> str:
        if self.screen.color:
            text = self._colored()
        else:
            text = "".join("".join(piece for piece, _ in line).rstrip() + "\n" for line in self._lines)
        text = text.rstrip("\n") + "\n"
        if not self.screen.ascii_only:
            return text
        return text.translate(_ASCII).encode(self.screen.encoding, "backslashreplace").decode(self.screen.encoding)

    def _colored(self) -> str:
        from rich.console import Console
        from rich.text import Text

        buffer = io.StringIO()
        console = Console(
            file=buffer, force_terminal=True, color_system="standard", soft_wrap=True, legacy_windows=False
        )
        for line in self._lines:
            text = Text.assemble(*line)
            text.rstrip()
            console.print(text)
        return buffer.getvalue()

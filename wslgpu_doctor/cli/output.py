"""Where a report goes, and in which form."""

import contextlib
import locale
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import typer

from wslgpu_doctor.plumbing.errors import DoctorError
from wslgpu_doctor.plumbing.printable import printable
from wslgpu_doctor.render import Format, render

if TYPE_CHECKING:
    from rich.console import Console

    from wslgpu_doctor.model import Comparison, Report
    from wslgpu_doctor.render.screen import Screen

_BY_ENDING: dict[str, Format] = {".json": "json", ".md": "markdown", ".html": "html", ".htm": "html"}
_PRIVATE = 0o600


def screen_of(stream: TextIO, *, verbose: bool = False) -> "Screen":
    from wslgpu_doctor.render.screen import Screen

    if stream is None:
        raise DoctorError("standard output is closed")
    terminal = stream.isatty()
    columns = os.environ.get("COLUMNS", "")
    width = int(columns) if columns.isdecimal() else os.get_terminal_size(stream.fileno()).columns if terminal else 0
    plain_locale = os.name == "posix" and locale.setlocale(locale.LC_CTYPE) in ("C", "POSIX")
    # The old console's fonts lack the bars and marks, though it takes any text.
    old_console = terminal and _console(stream).legacy_windows
    return Screen(
        width=width or 80,
        color=terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb",
        ascii_only=plain_locale or old_console or not stream.encoding.lower().startswith("utf"),
        verbose=verbose,
        encoding="utf-8" if old_console else _code_page(stream) or "ascii",
    )


def _code_page(stream: TextIO) -> str | None:
    """Windows programs read a pipe in the system's code page."""
    return stream.encoding if stream.encoding.startswith("cp") else None


def _console(stream: TextIO) -> "Console":
    from rich.console import Console

    return Console(file=stream, soft_wrap=True)


def write(stream: TextIO, text: str, encoding: str | None = None) -> None:
    """In UTF-8 whatever the locale, or else in the stream's code page."""
    # The old Windows console would print the escapes. rich colours it by its own calls.
    if "\x1b[" in text and (console := _console(stream)).legacy_windows:
        from rich.text import Text

        console.print(Text("\n").join(map(Text.from_ansi, text.split("\n"))), end="")
        return
    try:
        stream.flush()
        stream.buffer.write(text.encode(encoding or _code_page(stream) or "utf-8", "backslashreplace"))
        stream.buffer.flush()
    except BrokenPipeError:
        # A reader that has seen enough, such as head, is no failure. What is left in the buffer goes nowhere.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class Output:
    """Made before the work starts, so that a bad -o costs no waiting."""

    def __init__(
        self,
        format: Format | None,
        file: Path | None,
        verbose: bool,
        *,
        inputs: Sequence[Path] = (),
        stream: TextIO | None = None,
    ) -> None:
        self.file = None if file == Path("-") else file
        self.format: Format = format or _BY_ENDING.get(file.suffix.lower() if file else "", "text")
        self.verbose = verbose
        self.stream = stream or sys.stdout
        if self.stream is None:
            raise DoctorError("standard output is closed")
        if self.file:
            _check_destination(self.file, inputs)

    def refuse_timeline(self) -> None:
        if self.format == "chrome":
            raise DoctorError("a comparison has no timeline for --format chrome")

    def report(self, document: "Report | Comparison", *, check: bool = False) -> None:
        self._deliver(document)
        if check and (document.regressed if hasattr(document, "regressed") else document.problems):
            raise typer.Exit(1)

    def _deliver(self, document: "Report | Comparison") -> None:
        from wslgpu_doctor.render.privacy import anonymous, own_identity
        from wslgpu_doctor.render.screen import Screen

        screen = screen_of(self.stream, verbose=self.verbose)
        # Only text on a terminal is sure not to be passed on.
        if self.file is None and self.format == "text" and self.stream.isatty():
            write(self.stream, render(document, "text", screen))
            return
        shareable = anonymous(document, own_identity())
        if self.file is None:
            write(self.stream, render(shareable, self.format, screen), None if self.format == "text" else "utf-8")
            return
        try:
            _save(self.file, render(shareable, self.format, Screen(verbose=self.verbose)))
        except OSError as error:
            write(self.stream, render(shareable, "text", screen))
            raise DoctorError(f"cannot save {self.file}: {error.strerror}") from None
        if sys.stderr.isatty():
            write(sys.stderr, render(document, "text", screen_of(sys.stderr, verbose=self.verbose)) + "\n")
            print(f"Saved to {printable(str(self.file))}", file=sys.stderr)


def _check_destination(file: Path, inputs: Sequence[Path]) -> None:
    # Unlike `exists`, this does not pass over a loop of links.
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        file.stat()
    if file.is_dir():
        raise DoctorError(f"cannot save to {file}: it is a folder")
    if file.exists() and any(source.exists() and file.samefile(source) for source in inputs):
        raise DoctorError(f"-o would overwrite the input {file}; choose another name")
    if not file.parent.is_dir():
        raise DoctorError(f"cannot save {file}: the folder {file.parent} does not exist")
    if not os.access(file if file.exists() else file.parent, os.W_OK):
        raise DoctorError(f"cannot save {file}: it is not writable")


def _save(file: Path, text: str) -> None:
    """A full disk must not cost the report that was there before. A device or a pipe is simply written to.

    Only the user may read it. An earlier file's wider mode is not kept, since this report may hold more.
    """
    data = text.encode(errors="backslashreplace")
    target = file.resolve()
    if (file.exists() and not target.is_file()) or not os.access(target.parent, os.W_OK):
        if target.is_file():
            # Another user's file, or one on a Windows drive, keeps its mode.
            with contextlib.suppress(OSError):
                target.chmod(target.stat().st_mode & _PRIVATE)
        file.write_bytes(data)
        return
    draft = target.with_name(f".wslgpu-doctor-{os.getpid()}.tmp")
    try:
        draft.unlink(missing_ok=True)
        with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, _PRIVATE)) as stream:
            stream.write(data)
        if target.exists():
            draft.chmod(target.stat().st_mode & _PRIVATE)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)

"""The list of commands. Each imports its machinery only when it runs, so that --help is quick."""

from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup

from wslgpu_doctor import __version__
from wslgpu_doctor.cli import analyze, attach, compare, diagnose, explain, fix, inspect, run, show, speedup, trace, warm
from wslgpu_doctor.plumbing.errors import DoctorError

_GROUPS: dict[str, tuple[Callable[..., None], ...]] = {
    "Everyday commands": (trace.trace, run.run, analyze.analyze),
    "Other ways to find the cause": (attach.attach, trace.trace_tf, diagnose.diagnose, inspect.inspect),
    "Other ways to get the time back": (speedup.speedup, fix.fix, warm.warm),
    "Read reports": (show.show, compare.compare, explain.explain),
}
# Everything after the first word of the program is the program's own.
_START_A_PROGRAM = ("trace", "trace-tf", "run", "speedup")


def _name(command: Callable[..., None]) -> str:
    return command.__name__.replace("_", "-")


class _Commands(TyperGroup):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        """The commands come before the options."""
        width = max(map(len, self.commands))
        for title, commands in _GROUPS.items():
            rows = [(name.ljust(width), self.commands[name].get_short_help_str(66)) for name in map(_name, commands)]
            with formatter.section(title):
                formatter.write_dl(rows)
        with formatter.section("Options"):
            formatter.write_dl([row for each in self.get_params(ctx) if (row := each.get_help_record(ctx))])

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except EOFError as error:
            # Typer would take it for Ctrl-D, say only "Aborted!", and exit as a failed --check does.
            raise DoctorError(f"a file ends early ({error}); if a disk was full, install this tool again") from None


class _Command(TyperCommand):
    """Writes each argument as its metavar has it. Typer would add brackets of its own, and the Python type."""

    def _arguments(self) -> list[tuple[str, str]]:
        return [(each.metavar or "", each.help or "") for each in self.params if isinstance(each, TyperArgument)]

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(metavar for metavar, _ in self._arguments())]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        options = [each.get_help_record(ctx) for each in self.get_params(ctx) if not isinstance(each, TyperArgument)]
        for title, rows in (("Arguments", self._arguments()), ("Options", list(filter(None, options)))):
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"wslgpu-doctor {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Find out why a GPU program takes minutes to start, and get the time back.

    \b
    See why it is slow:  wslgpu-doctor trace -- python train.py
    Make it fast:        wslgpu-doctor run -- python train.py
    Read a saved log:    wslgpu-doctor analyze train.log
    """


def application(first_word: str = "") -> typer.Typer:
    """Typer is slow to build a command, so where `first_word` names one, the others are left out."""
    app = typer.Typer(
        cls=_Commands,
        callback=_options,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    commands = {_name(command): command for group in _GROUPS.values() for command in group}
    for name in [first_word] if first_word in commands else commands:
        settings = {"allow_interspersed_args": name not in _START_A_PROGRAM}
        app.command(name, cls=_Command, context_settings=settings)(commands[name])
    return app


def dispatch(first_word: str) -> None:
    # On Windows, typer would expand * and %NAME% in a program's arguments.
    application(first_word)(prog_name="wslgpu-doctor", windows_expand_args=first_word not in _START_A_PROGRAM)

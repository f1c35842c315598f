"""Tells the tool when each phase of a traced program begins and ends. A phase is a stage's name and its kind."""

from __future__ import annotations

import os
import sys

from ..events import fact, send
from . import stopping

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType

DISCOVERY = ("device discovery", "discovery")
CONTEXT = ("context", "context")
FIRST_KERNEL = ("first kernel", "kernel")
FIRST_STEP = ("first step", "step")
EXIT = ("exit", "exit")
# Parts of the names of the variables that bear on a start. The others may hold secrets.
_SETTINGS = (
    "CUDA_", "CACHE", "_DIR", "HOME", "TMPDIR", "OFFLINE", "XLA_FLAGS", "TORCH", "_COMPILE", "_BASE", "CUDNN",
    "LOCAL_RANK",
)  # fmt: skip
_MOST_COMPILES = 5000


class State:
    ready = False
    compiles = 0
    reported: dict[str, str | None] | None = None
    # Settings that were made in code, under the names of the variables that mean the same.
    configured: dict[str, str] = {}  # noqa: RUF012


_open: set[tuple[str, str]] = set()
is_open = _open.__contains__


def variables() -> None:
    """A script, a framework or a .pth file may change the settings, which cannot be seen from outside."""
    # One that has been deleted is None.
    now = {name: os.environ.get(name) for name in (*os.environ, *(State.reported or ())) if _is_setting(name)}
    now.update(State.configured)
    if now != State.reported:
        State.reported = now
        fact("variables", now)


def assigning(frame: FrameType) -> Callable[[], None]:
    """Libraries fill a variable in only where it is unset. The program's own code overrules the user's."""
    name, caller = frame.f_locals["key"], frame.f_back
    folders = caller.f_code.co_filename.split(os.sep) if caller else []
    own = caller and caller.f_code.co_name != "setdefault" and {"site-packages", "dist-packages"}.isdisjoint(folders)
    if own and isinstance(name, str) and _is_setting(name):
        fact("assigned", name)
    return variables


def _is_setting(name: str) -> bool:
    return any(part in name for part in _SETTINGS)


def begin(phase: tuple[str, str], detail: bool = False) -> None:
    """A `detail` comes again and again, and is no stage of its own."""
    if phase not in _open and (detail or not State.ready):
        _open.add(phase)
        send("begin", name=phase[0], kind=phase[1], detail=detail)
        if not detail:
            variables()


def end(phase: tuple[str, str], event: str = "end") -> None:
    """The event "cancel" takes a phase back."""
    if phase in _open:
        _open.discard(phase)
        send(event, name=phase[0])


def ready() -> None:
    """The first step is done."""
    # An uncaught exception also lets go of the step's frames, as the interpreter ends.
    if State.ready or hasattr(sys, "last_value"):
        return
    variables()
    State.ready = True
    end(FIRST_STEP)
    stopping.flush()
    send("ready")
    stopping.after_first_step()


def compiled(function: str) -> None:
    """Counts the compiles that follow the first step, up to a point."""
    if State.ready and State.compiles < _MOST_COMPILES:
        State.compiles += 1
        fact("later compile", function)

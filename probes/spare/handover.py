"""A Python under `run` hands its program to a spare if one suits, or else runs it. Either way it leaves a keeper."""

from __future__ import annotations

import _signal
import _socket
import os
import sys
import time

from .. import events
from . import forking, messages, stamps
from .imports import ImportLog
from .own_system import system
from .place import socket_path

if sys.platform == "win32":
    from .windows.address import Address, connect
    from .windows.processes import leave_keeper, resume, start_plainly
else:
    from .linux.address import Address, connect
    from .linux.processes import leave_keeper, resume, start_plainly

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .records import Plan, Start

# The spare relies on how Python starts and imports, which a new release may change.
_NEWEST = (3, 15)


def start(settings: str, modules: set[str], forget: Callable[[], None]) -> None:
    """Returns when the program is to begin in this process. `modules` are those that Python itself has loaded."""
    role, age, handed_on, idle_seconds, path = os.fsdecode(bytes.fromhex(settings)).split(" ", 4)
    events.Channel.path, events.Channel.clock = path, time.monotonic
    on_interrupt, keeper = _signal.getsignal(_signal.SIGINT), None

    def keep(address: Address, now: Start, served_by: Plan | None) -> None:
        if keeper:
            keeper.close()
        _signal.signal(_signal.SIGINT, on_interrupt)
        _keep(address, now, served_by, float(idle_seconds), forget)

    if role != "start":
        resume(role, path, forget, keep)
        return
    messages.note("python", sys.executable)
    # By the wall clock, since two Pythons on Windows may have no other in common.
    lead = time.time() - float(handed_on)
    now = _describe(modules, time.monotonic() - lead - float(age), lead)
    why_not = _why_no_spare(now)
    if why_not:
        messages.note("plain", why_not)
        forget()
        return
    place = socket_path(path, now["program"])
    # Until the program begins, Ctrl-C has no line of it to show.
    _signal.signal(_signal.SIGINT, _signal.SIG_IGN if on_interrupt == _signal.SIG_IGN else _signal.SIG_DFL)
    try:
        keeper, answer, detail, now["repeats"] = _ask(place, now)
        if answer != "yes":
            messages.note("plain", detail or "no spare was waiting" + " in this terminal" * bool(system.terminal()))
        # The keeper that is there stays, if this start is bound to fail.
        address = None if answer == "stay" else Address(place)
        served_by = detail if answer == "yes" else None
        if address and leave_keeper(address, now, served_by, f"0 0 {idle_seconds} {path}", keep):
            return
        pipe = address.pipe if address else ""
        if keeper and answer == "yes":
            _stand_by(keeper, now, pipe)
        start_plainly(now["command"], settings, pipe)
    except OSError as error:
        messages.note("plain", f"no spare could be set up: {error.strerror or type(error).__name__}")
        pipe = ""
    if keeper:
        keeper.close()
    _signal.signal(_signal.SIGINT, on_interrupt)
    forget()
    if pipe:
        ImportLog(pipe)


def _stand_by(keeper: _socket.socket, now: Start, pipe: str) -> None:
    if sys.platform == "win32":
        from .windows.proxy import stand_by
    else:
        from .linux.proxy import stand_by

    stand_by(keeper, now, pipe)
    messages.note("plain", "the spare was lost as it took over")


def _describe(modules: set[str], launched: float, lead: float) -> Start:
    command, first = system.command_line(), sys.argv[0]
    head = command[1 : len(command) - len(sys.argv) + 1]
    if first in ("-m", "-c"):
        is_apart = len(head) > 1 and head[-2].endswith(first[1:].encode())
        program = first, os.fsdecode(head[-1]) if is_apart else ""
    else:
        is_script = os.path.isfile(first) and not system.is_special(first)
        program = "", os.path.abspath(first) if is_script else ""
    files = [sys.executable, *(getattr(sys.modules[name], "__file__", None) or "" for name in sorted(modules))]
    terminals = [system.terminal_size(number) for number in range(3)]
    return {
        "program": program,
        "command": command,
        "arguments": sys.argv[:],
        "variables": system.variables(),
        "descriptors": sorted(number for number in system.descriptors() if os.get_inheritable(number)),
        "blocked_signals": [] if sys.platform == "win32" else [*_signal.pthread_sigmask(_signal.SIG_BLOCK, [])],
        "terminals": terminals,
        "launched": launched,
        "lead": lead,
        "started": time.time(),
        "pid": os.getpid(),
        "forks": forking.suits(sys.argv),
        "repeats": None,
        "process": {
            **system.inheritance(),
            "interpreter": [sys.executable, head, sys.path[:], *map(stamps.of_file, files)],
            "use of pipes or files in place of the terminal": [each and bool(each[0]) for each in terminals],
            "console's set-up": system.console_settings(),
            "terminal": system.terminal(),
        },
    }


def _why_no_spare(now: Start) -> str:
    if not now["program"][1] or sys.flags.inspect:
        return "it is no script, module or command"
    if now["program"][1].lower().endswith(".exe"):
        return "it is an .exe; start it with python -m"
    if sys.version_info[:2] > _NEWEST or sys.implementation.name != "cpython":
        return "the spare does not know how this Python imports"
    watching = {"importtime", "tracemalloc"} & {*sys._xoptions} or sys.flags.verbose
    if watching or os.environ.get("PYTHONPROFILEIMPORTTIME") or os.environ.get("PYTHONTRACEMALLOC"):
        return "Python is to report on its imports"
    if now["descriptors"][:3] != [0, 1, 2] or len(now["descriptors"]) > system.MOST_DESCRIPTORS:
        return "a standard stream is closed, or it inherits many files"
    handles_children = sys.platform != "win32" and _signal.getsignal(_signal.SIGCHLD) != _signal.SIG_DFL
    if len(sys._current_frames()) > 1 or sys.gettrace() or handles_children:
        return "something runs in it before the program does"
    return ""


def _ask(place: str, now: Start) -> Any:
    """The socket to the keeper, its answer, the detail of that, and whether the arguments are the last ones."""
    keeper = None
    try:
        keeper = connect(place)
        messages.send(keeper.fileno(), "start", now)
    except OSError:
        return keeper, "gone", None, None
    return (keeper, *messages.receive(keeper.fileno()), None)[:4]


def _keep(address: Address, now: Start, served_by: Plan | None, idle: float, forget: Callable[[], None]) -> None:
    """Returns only in the spare, when it is to begin the program of some later start."""
    is_spare = False
    try:
        from .keeper import Keeper

        Keeper(address, now, idle).run(served_by, forget)
        is_spare = True
    except KeyboardInterrupt:
        _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
        os.kill(os.getpid(), _signal.SIGINT)
    except Exception as error:  # noqa: BLE001
        trace: Any = error.__traceback__
        while trace.tb_next:
            trace = trace.tb_next
        place = f"{os.path.basename(trace.tb_frame.f_code.co_filename)}:{trace.tb_lineno}"
        messages.note("spare", f"it met a fault, {type(error).__name__} at {place}")
    finally:
        if not is_spare:
            os._exit(1)

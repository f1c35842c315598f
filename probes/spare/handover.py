"""A Python under `run` hands its program to a spare if one suits, or else runs it. Either way it leaves a keeper."""

from __future__ import annotations

import _signal
import _socket
import os
import sys
import time

from .. import events
from . import forking, linux, messages, stamps
from .address import Address, socket_path
from .imports import ImportLog, variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

    from .records import Plan, Start

_LEARNING = "learn"
# The spare relies on how Python starts and imports, which a new release may change.
_NEWEST = (3, 15)


def start(settings: str, modules: set[str], forget: Callable[[], None]) -> None:
    """Returns when the program is to begin in this process. `modules` are those that Python itself has loaded."""
    launched, handed_on, idle_seconds, path = os.fsdecode(bytes.fromhex(settings)).split(" ", 3)
    if launched == _LEARNING:
        forks = forking.suits(sys.argv)
        forget()
        ImportLog(path, forks=forks)
        return
    events.Channel.path = path
    messages.note("python", sys.executable)
    now = _describe(modules, float(launched), time.monotonic() - float(handed_on))
    why_not = _why_no_spare(now)
    if why_not:
        messages.note("plain", why_not)
        forget()
        return
    keeper, place = _socket.socket(_socket.AF_UNIX), socket_path(path, now["program"])
    # Until the program begins, Ctrl-C has no line of it to show.
    on_interrupt = _signal.getsignal(_signal.SIGINT)
    _signal.signal(_signal.SIGINT, _signal.SIG_IGN if on_interrupt == _signal.SIG_IGN else _signal.SIG_DFL)
    try:
        answer, detail = _ask(keeper, place, now)
        if answer != "yes":
            messages.note("plain", detail or "no spare was waiting" + " in this terminal" * bool(linux.terminal()))
        # The keeper that is there stays, if this start is bound to fail.
        address = None if answer == "stay" else Address(place)
        if address and _fork_keeper(address):
            keeper.close()
            _signal.signal(_signal.SIGINT, on_interrupt)
            _keep(address, now, detail if answer == "yes" else None, float(idle_seconds), forget)
            return
        pipe = address.pipe if address else ""
        if answer == "yes":
            from .proxy import stand_by

            stand_by(keeper, now, pipe)
            messages.note("plain", "the spare was lost as it took over")
        _start_plainly(now["command"], settings, pipe)
    except OSError:
        keeper.close()
        _signal.signal(_signal.SIGINT, on_interrupt)
        raise


def _describe(modules: set[str], launched: float, lead: float) -> Start:
    command, first = linux.command_line(), sys.argv[0]
    head = command[1 : len(command) - len(sys.argv) + 1]
    if first in ("-m", "-c"):
        is_apart = len(head) > 1 and head[-2].endswith(first[1:].encode())
        program = first, os.fsdecode(head[-1]) if is_apart else ""
    else:
        is_script = os.path.isfile(first) and not linux.is_special(first)
        program = "", os.path.abspath(first) if is_script else ""
    files = [sys.executable, *(getattr(sys.modules[name], "__file__", None) or "" for name in sorted(modules))]
    terminals = [(*os.get_terminal_size(number),) if os.isatty(number) else None for number in range(3)]
    return {
        "program": program,
        "command": command,
        "arguments": sys.argv[:],
        "variables": variables(),
        "descriptors": sorted(number for number in linux.descriptors() if os.get_inheritable(number)),
        "blocked_signals": [*_signal.pthread_sigmask(_signal.SIG_BLOCK, [])],
        "terminals": terminals,
        "launched": launched,
        "lead": lead,
        "started": time.time(),
        "pid": os.getpid(),
        "forks": forking.suits(sys.argv),
        "process": {
            **linux.inheritance(),
            "interpreter": [sys.executable, head, sys.path[:], *map(stamps.of_file, files)],
            "choice of streams that are terminals": [each is not None for each in terminals],
            "terminal": linux.terminal(),
        },
    }


def _why_no_spare(now: Start) -> str:
    if not now["program"][1] or sys.flags.inspect:
        return "it is no script, module or command"
    if sys.version_info[:2] > _NEWEST or sys.implementation.name != "cpython":
        return "the spare does not know how this Python imports"
    watching = {"importtime", "tracemalloc"} & {*sys._xoptions} or sys.flags.verbose
    if watching or os.environ.get("PYTHONPROFILEIMPORTTIME") or os.environ.get("PYTHONTRACEMALLOC"):
        return "Python is to report on its imports"
    if now["descriptors"][:3] != [0, 1, 2] or len(now["descriptors"]) > messages.MOST_DESCRIPTORS:
        return "a standard stream is closed, or it inherits many files"
    if len(sys._current_frames()) > 1 or sys.gettrace() or _signal.getsignal(_signal.SIGCHLD) != _signal.SIG_DFL:
        return "something runs in it before the program does"
    return ""


def _ask(keeper: _socket.socket, place: str, now: Start) -> Any:
    try:
        linux.through_folder(place, keeper.connect)
        if not linux.is_own_user(keeper):
            return "no", "another user answered in place of the spare"
        messages.send(keeper.fileno(), "start", now)
    except OSError:
        return "gone", None
    return messages.receive(keeper.fileno())


def _fork_keeper(address: Address) -> bool:
    """True in the keeper, which is a copy of this process from before any package is imported.

    So it has this start's variables without their being stored, and no way to run the program unasked.
    """
    child = os.fork()
    if child:
        address.listener.close()
        os.close(address.notes)
        os.waitpid(child, 0)
        return False
    is_keeper = False
    try:
        # The program must find no child that it did not start, and its terminal's signals are not for the keeper.
        os.setpgid(0, 0)
        is_keeper = not os.fork()
    finally:
        if not is_keeper:
            os._exit(0)
    return True


def _keep(address: Address, now: Start, served_by: Plan | None, idle: float, forget: Callable[[], None]) -> None:
    """Returns only in the spare, when it is to begin the program of some later start."""
    is_spare = False
    try:
        linux.let_go_of_files(now["descriptors"])
        if now["forks"]:
            os.environ[forking.METHOD] = "fork"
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


def _start_plainly(command: list[bytes], settings: str, pipe: str) -> NoReturn:
    """Anew, since the keeper's spare would otherwise have the same hash seed as this start."""
    given, learning = linux.given_variables(), os.fsencode(f"{_LEARNING} 0 0 {pipe}").hex()
    given[b"PYTHONPATH"] = given[b"PYTHONPATH"].replace(settings.encode(), learning.encode())
    os.execve(sys.executable, command, given)

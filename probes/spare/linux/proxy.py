"""While a spare runs the program, the process that the shell started stands for it: it stops and ends as that does."""

from __future__ import annotations

import _signal
import os
import select
import sys

from .. import linux, messages

TYPE_CHECKING = False
if TYPE_CHECKING:
    import _socket
    from typing import NoReturn

    from ..records import Start

# After a real fault, a handler would return to the faulty instruction for ever.
_UNCATCHABLE = (_signal.SIGKILL, _signal.SIGSTOP, _signal.SIGSEGV, _signal.SIGBUS, _signal.SIGFPE, _signal.SIGILL)
# The C library keeps 32 and 33 for itself.
SIGNALS = [each for each in (*range(1, 32), *range(34, _signal.NSIG)) if each not in _UNCATCHABLE]


def catch_signals() -> int:
    """The result is a descriptor from which the number of each can be read."""
    reader, writer = os.pipe2(os.O_NONBLOCK)
    _signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in SIGNALS:
        _signal.signal(number, lambda *_: None)
    _signal.pthread_sigmask(_signal.SIG_SETMASK, [])
    return reader


def caught(reader: int) -> bytes:
    return os.read(reader, 4096) if select.select([reader], [], [], 0)[0] else b""


def stand_by(keeper: _socket.socket, start: Start, pipe: str) -> None:
    """Returns only if the spare was lost before its program had begun."""
    sys.stdout.flush()
    _signal.pthread_sigmask(_signal.SIG_BLOCK, SIGNALS)
    event, spare = "gone", 0
    try:
        messages.send(keeper.fileno(), "go", (pipe, os.getpgrp()))
        linux.send_descriptors(keeper, start["descriptors"])
        event, spare = messages.receive(keeper.fileno())
    except OSError:
        pass
    if event != "begun":
        _signal.pthread_sigmask(_signal.SIG_SETMASK, start["blocked_signals"])
        return
    try:
        terminal = os.dup(2) if os.isatty(2) else None
        linux.let_go_of_files(start["descriptors"])
        _follow(keeper.fileno(), catch_signals(), spare, terminal)
    finally:
        # The program has begun, and must never begin a second time here.
        os._exit(1)


def _follow(keeper: int, signals: int, spare: int, terminal: int | None) -> NoReturn:
    while True:
        try:
            if keeper not in select.select([keeper, signals], [], [])[0]:
                for number in caught(signals).replace(bytes([_signal.SIGCHLD]), b""):
                    messages.send(keeper, "signal", number)
                continue
        except OSError:
            pass
        event, detail = messages.receive(keeper)
        if event == "stopped" and linux.is_stopped(spare):
            _raise(detail)
        elif event == "ended":
            _end(detail[0], detail[1], terminal)
        elif event == "gone":
            _outlive_keeper(spare, signals, terminal)


def _raise(number: int) -> None:
    handler = _signal.signal(number, _signal.SIG_DFL) if number in SIGNALS else None
    os.kill(os.getpid(), number)
    if handler:
        _signal.signal(number, handler)


def _end(status: int, proof: str, terminal: int | None) -> NoReturn:
    if proof and linux.is_in_foreground():
        _say(terminal, proof)
    if os.WIFSIGNALED(status):
        linux.forbid_core_dump()
        _raise(os.WTERMSIG(status))
    # Process 1 of a container cannot be killed from inside.
    os._exit(128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status))


def _outlive_keeper(spare: int, signals: int, terminal: int | None) -> NoReturn:
    """The program goes on, but only its parent could learn its exit status."""
    while linux.is_running(spare):
        select.select([signals], [], [], 0.1)
        for number in caught(signals):
            os.kill(spare, number)
    _say(terminal, "the spare's keeper was killed, so the program's exit status is not known")
    os._exit(1)


def _say(terminal: int | None, text: str) -> None:
    try:
        if terminal is not None:
            os.write(terminal, f"wslgpu-doctor: {text}\n".encode())
    except OSError:
        # The terminal has gone.
        pass

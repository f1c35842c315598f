"""The signals that would end the tool before it has stopped its children and removed its scratch folders."""

import signal
import sys
from types import FrameType

_HARMLESS = ("SIGCHLD", "SIGCONT", "SIGURG", "SIGWINCH", "SIGTSTP", "SIGTTIN", "SIGTTOU", "SIGINFO")
# After a real fault, a handler would return to the faulty instruction for ever.
_UNCATCHABLE = ("SIGKILL", "SIGSTOP", "SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL")


def ending_signals() -> list[int]:
    """Not those that are ignored, or that have a handler of someone else's."""
    numbers = signal.valid_signals() - {getattr(signal, name, None) for name in (*_HARMLESS, *_UNCATCHABLE)}
    return [number for number in numbers if signal.getsignal(number) in (signal.SIG_DFL, _exit)]


def exit_on_signals() -> None:
    """Dying by an exception lets the clean-up run."""
    for number in ending_signals():
        signal.signal(number, _exit)


def _exit(number: int, _: FrameType | None) -> None:
    sys.exit(128 + number)

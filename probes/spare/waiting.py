"""The spare itself. It is a Python that has not yet begun its program, and begins it by returning from here."""

from __future__ import annotations

import _io
import gc
import marshal
import os
import sys
import time

from . import messages, shared_state
from .guard import Guard
from .hidden import set_variable
from .imports import ImportLog
from .own_system import system
from .preload import Preload

if sys.platform == "win32":
    from .windows.streams import Streams
else:
    from .linux.streams import Streams

TYPE_CHECKING = False
if TYPE_CHECKING:
    import _socket
    import mmap
    from collections.abc import Callable
    from typing import Any, NoReturn

    from .hidden import Hidden
    from .records import Facts, Import, Start, Summary

# A quicker import is no landmark of the start.
_NOTABLE_SHARE = 0.05


class Spare:
    """`figures` is memory that it shares with the keeper."""

    def __init__(self, channel: _socket.socket, last: Start, figures: mmap.mmap, forget: Callable[[], None]) -> None:
        self._streams, self._figures = Streams(channel, last), figures
        self._channel = self._streams.channel
        _reopen_streams()
        self._captures = {target for number, target in system.descriptors().items() if number <= 2}
        forget()
        # Bytecode for what the program imports is a cure of its own: it serves the plain starts too.
        self._keeps_no_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, False
        self._guard = Guard(self._refuse)
        self._preload = Preload(self._guard, self._streams.captures)
        # The imported objects are frozen, but the collector must close and flush their files at the exit.
        __import__("atexit").register(gc.unfreeze)
        # For each import, its seconds in a plain start, and when it was done there.
        self._plain: dict[str, tuple[float, float]] = {}
        self._excess = 0.0

    def wait(self) -> None:
        hidden = None
        while True:
            order, *details = messages.receive(self._channel.fileno())
            if order == "load":
                messages.send(self._channel.fileno(), "loaded", self._load(*details))
            elif order == "hide":
                self._guard.let_go_of_gpu()
                hidden = self._preload.hide()
                # The collector would go through millions of imported objects again and again.
                gc.collect()
                gc.freeze()
                self._streams.rest()
            elif order == "serve" and hidden:
                self._serve(hidden, *details)
                return
            else:
                self._leave()

    def _load(self, made: Import, program: Summary) -> Facts:
        name, kinds = made["name"], [shared_state.random_states] if made["late"] else []
        if made["late"]:
            # Loaded first, so that its state can be compared before and after the import.
            self._preload.load("random", {}, made["path"], False)
        if made["late"] and program["is_own"]:
            # With other arguments, the next start may not make this import at all.
            kinds += [shared_state.settings]
            kinds += [shared_state.functions] if name.partition(".")[0] not in sys.modules else []
        before, levels, started = [kind() for kind in kinds], shared_state.logged_levels(), time.monotonic()
        try:
            modules = self._preload.load(name, made["variables"], made["path"], program["is_host"])
        except BaseException as error:  # noqa: BLE001
            self._refuse(f"fails ahead of the program, with {type(error).__name__}")
        # The plain start may have met a cold disk or no bytecode, which a later one would not.
        excess = max(made["seconds"] - (time.monotonic() - started), 0)
        self._excess += excess
        self._plain[name] = made["seconds"] - excess, max(made["at"] - self._excess, 0)
        # An installed command does the same at each start. Numbers that follow no seed are as good as any others.
        if before and not (program["is_own"] or program["is_host"] or made["after_random"]):
            before[0].pop(shared_state.PYTHONS_NUMBERS, None)
        for kind, old in zip(kinds, before):
            for what, value in kind().items():
                if old.get(what, value) != value:
                    self._refuse(f"changes {what}")
        facts = self._guard.finish(self._captures)
        facts["modules"], facts["logs"] = modules, shared_state.logged_levels() != levels
        return facts

    def _refuse(self, deed: str) -> NoReturn:
        messages.send(self._channel.fileno(), "refused", deed)
        self._leave()

    def _leave(self) -> NoReturn:
        """The temporary folders that the imports have made go with it."""
        try:
            self._preload.remove_temporary_files()
            # Windows may drop what was sent, if the process ends first.
            self._channel.close()
        finally:
            os._exit(0)

    def _serve(self, hidden: Hidden, start: Start, pipe: str) -> None:
        self._streams.take(start)
        _reopen_streams()
        self._guard.nvml.take_up()
        for name, _ in system.variables().items() ^ start["variables"].items():
            set_variable(name, start["variables"].get(name))
        # In their order too.
        data, encode = os.environ._data, os.environ.encodekey  # type: ignore[attr-defined]
        data.update({name: data.pop(name) for name in map(encode, map(os.fsdecode, start["variables"]))})
        self._guard.arguments[:] = sys.argv = start["arguments"]
        if hasattr(sys, "orig_argv"):
            sys.orig_argv = list(map(os.fsdecode, start["command"]))
        sys.path_importer_cache.clear()
        sys.dont_write_bytecode = self._keeps_no_bytecode
        hidden.count = self._counter(start["launched"], start["lead"])
        ImportLog(pipe, hidden, forks=start["forks"])
        # Up to here, a failure means a plain start.
        self._streams.begin(start)

    def _counter(self, launched: float, lead: float) -> Callable[[str, float], None]:
        """For the proof: when its last large import was done, now and in the plain start, and the seconds saved."""
        pid, notable = os.getpid(), _NOTABLE_SHARE * sum(seconds for seconds, _ in self._plain.values())
        figures = [0.0, 0.0, launched + lead - time.monotonic()]

        def count(name: str, seconds: float) -> None:
            if name in self._plain and os.getpid() == pid:
                plain_seconds, done = self._plain.pop(name)
                figures[2] += plain_seconds - seconds
                if plain_seconds >= notable and done:
                    figures[:2] = time.monotonic() - launched, lead + done
                data = marshal.dumps(figures)
                self._figures[: len(data)] = data

        return count


def _reopen_streams() -> None:
    """The objects stay, since log handlers hold them. What they know of their files does not."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        stream = getattr(sys, f"__{name}__")
        unbuffered = number and not hasattr(stream.buffer, "raw")
        buffer: Any = _io.open(number, "wb" if number else "rb", 0 if unbuffered else -1, closefd=False)
        getattr(buffer, "raw", buffer).name = f"<{name}>"
        stream.__init__(
            buffer, stream.encoding, stream.errors, system.NEWLINE, stream.line_buffering, stream.write_through
        )

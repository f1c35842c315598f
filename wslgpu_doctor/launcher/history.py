"""What the starts of one command have shown: one private file of events, to which all its processes append."""

import contextlib
import hashlib
import json
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from wslgpu_doctor.plumbing.launchers import program_words
from wslgpu_doctor.system import native

_MOST_COMMANDS = 100
_MOST_BYTES = 64_000
# Each fact's type. A line that has another is damage, and is passed over.
_FACTS: dict[str, type] = {
    **dict.fromkeys(("command", "allow", "files", "served", "gain", "totals"), list),
    **dict.fromkeys(("folder", "python", "plain", "spare", "shortfall"), str),
    "start": int,
}


class Totals(NamedTuple):
    starts: int
    from_spare: int
    saved_seconds: float


history_folder = native.folders.history_folder


class History:
    def __init__(self, path: Path) -> None:
        self.path, self._size = path, -1
        self.facts = list(_facts_in(path))

    @classmethod
    def of(cls, command: Sequence[str], folder: Path) -> "History":
        """The arguments after the script are ignored."""
        key = os.fsencode("\0".join([os.getcwd(), *program_words(command)]))
        return cls(folder / hashlib.sha256(key).hexdigest()[:16])

    @classmethod
    def all_in(cls, folder: Path) -> list["History"]:
        """The latest first."""
        paths = (path for path in folder.glob("?" * 16) if path.is_file())
        return list(map(cls, sorted(paths, key=lambda path: -path.stat().st_mtime)))

    def if_changed(self) -> list[tuple[str, Any]]:
        """The facts as they are now, or none if no process has added any since the last call."""
        with contextlib.suppress(OSError):
            if self._size != (size := self.path.stat().st_size):
                self._size = size
                return list(_facts_in(self.path))
        return []

    def last(self, name: str, default: Any = None) -> Any:
        return next((value for each, value in reversed(self.facts) if each == name), default)

    def texts(self, name: str) -> list[str]:
        return [each for each in self.last(name, ()) if isinstance(each, str)]

    def add(self, **facts: object) -> None:
        self.facts += facts.items()
        descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | native.launching.PRIVATE_FILE, 0o600)
        try:
            native.launching.take_turn(descriptor)
            # A full disk may have left half a line.
            os.write(descriptor, b"\n" + _lines(facts.items()))
        finally:
            os.close(descriptor)

    @property
    def totals(self) -> Totals:
        return _totals(self.facts)

    def trim(self) -> None:
        """Keeps the last of each fact, the totals of the rest, and the files of the latest commands."""
        if self.path.stat().st_size > _MOST_BYTES:
            facts = list(_facts_in(self.path))
            # In their order, which tells how the last start went.
            last = sorted({name: index for index, (name, _) in enumerate(facts) if name != "totals"}.values())
            rest = [fact for index, fact in enumerate(facts) if index not in last]
            new = self.path.with_suffix(f".{os.getpid()}")
            new.touch(0o600)
            new.write_bytes(_lines([*(facts[index] for index in last), ("totals", _totals(rest))]))
            new.replace(self.path)
        for path in sorted(self.path.parent.iterdir(), key=lambda path: -path.stat().st_mtime)[2 * _MOST_COMMANDS :]:
            path.unlink()


def _totals(facts: Sequence[tuple[str, Any]]) -> Totals:
    rows = [(1, 0, 0) for name, _ in facts if name == "start"]
    rows += [(0, 1, max(value[2], 0)) for name, value in facts if name == "gain"]
    rows += [value for name, value in facts if name == "totals"]
    return Totals(*(sum(row[column] for row in rows) for column in range(3)))


def _lines(facts: Any) -> bytes:
    """In the form of probes/events.py."""
    events = ({"event": "fact", "at": time.monotonic(), "name": name, "value": value} for name, value in facts)
    return "".join(json.dumps(event) + "\n" for event in events).encode()


def _facts_in(path: Path) -> Iterator[tuple[str, Any]]:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        for line in file.readlines(16 * _MOST_BYTES):
            with contextlib.suppress(ValueError, TypeError, KeyError, RecursionError):
                event = json.loads(line)
                name, value = event["name"], event["value"]
                if isinstance(value, _FACTS[name]) and (name not in ("gain", "totals") or _are_figures(value)):
                    yield name, value


def _are_figures(values: Any) -> bool:
    return len(values) == 3 and all(isinstance(each, int | float) and abs(each) < 1e12 for each in values)

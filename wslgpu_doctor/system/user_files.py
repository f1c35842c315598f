"""What stopping a program would cost: a file that it is still writing, or a good one that it has replaced."""

import contextlib
import os
import re
import stat
import tempfile
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from wslgpu_doctor.system import native

# Files that are of use however early they end, by their names: logs, locks, caches, and databases with a journal.
_HARMLESS = re.compile(
    r"(?i)(^|[._-])logs?([._-]\d[\d._-]*)?(\.txt)?$|^events\.out\.tfevents\.|^(index|(?-i:LOCK))$"
    r"|\.(out|err|wandb|lock|pid|cache|pyc|(db|sqlite3?)(-\w+)?)$"
)
# A run writes these once, as it starts, and the user may be editing the code meanwhile.
_SETTINGS = re.compile(
    r"(?i)(config|args|params|opt|settings|cache)\w*\.(json|ya?ml|toml|txt)$|\.(py|ipynb|md|sh)$|^lock$"
)
# A run keeps these open to its end, and they are whole after any line.
_TABLE = re.compile(r"(?i)\.(csv|tsv|jsonl)$")
_NOT_THE_USERS = re.compile(r"\..*|__pycache__|site-packages|node_modules|wandb")
_LISTING_SECONDS, _MOST_FILES, _MOST_IN_A_FOLDER = 0.2, 10_000, 1000
# File times come from a coarser clock.
_CLOCK_SLACK_NANOSECONDS = 20_000_000


class OpenFile(NamedTuple):
    path: str
    modified: int
    # A new table or temporary file: it may be open for the whole run, and nothing is lost with it.
    expendable: bool


class UserFiles:
    """Made before the program starts. It lists the working folder and the paths that the command names."""

    def __init__(self, command: Sequence[str], *, listed: bool) -> None:
        self._since = time.time_ns() - _CLOCK_SLACK_NANOSECONDS
        roots = [*(word.rpartition("=")[2] for word in command[1:]), "."] if listed else []
        self._before = dict(islice(_listing(filter(os.path.exists, roots)), _MOST_FILES))

    def add(self, path: str, modified: int) -> None:
        """A file that the program is about to overwrite."""
        if modified < self._since:
            self._before.setdefault(path, (modified, 0))

    def replaced(self) -> str | None:
        """A file that was there before, and is gone or has been written anew."""
        for path, (modified, size) in self._before.items():
            name = os.path.basename(path)
            if _HARMLESS.search(name) or _SETTINGS.search(name):
                continue
            try:
                status = os.stat(path)
            except OSError:
                return path
            # Rows that are added to a table replace nothing.
            if status.st_mtime_ns != modified and not (_TABLE.search(name) and status.st_size > size):
                return path
        return None

    def being_written(self, pids: Iterable[int]) -> list[OpenFile]:
        """Raises PermissionError if they cannot be seen."""
        found = []
        for path, modified, born in chain.from_iterable(map(native.descriptors.written_files, pids)):
            if not _HARMLESS.search(name := os.path.basename(path)) and (modified is None or modified >= self._since):
                passing = _TABLE.search(path) or name.startswith(tempfile.gettempprefix())
                is_old = path in self._before or 0 < born < self._since
                found.append(OpenFile(path, modified or self._since, expendable=bool(passing) and not is_old))
        return sorted(found, key=lambda file: file.expendable)


def _listing(roots: Iterable[str]) -> Iterator[tuple[str, tuple[int, int]]]:
    """Each file's last change and size. The nearest come first, since a data set can take minutes to list."""
    deadline, waiting = time.monotonic() + _LISTING_SECONDS, deque(map(os.path.realpath, roots))
    while waiting and time.monotonic() < deadline:
        path = waiting.popleft()
        with contextlib.suppress(OSError):
            status = os.lstat(path)
            if stat.S_ISREG(status.st_mode):
                yield path, (status.st_mtime_ns, status.st_size)
            elif stat.S_ISDIR(status.st_mode):
                with os.scandir(path) as entries:
                    own = islice(entries, _MOST_IN_A_FOLDER)
                    waiting += (entry.path for entry in own if not _NOT_THE_USERS.fullmatch(entry.name))

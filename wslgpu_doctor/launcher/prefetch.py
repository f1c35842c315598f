"""Reads the model files of the last start into the page cache, while the program is busy with other things."""

import os
import threading
from collections.abc import Iterator, Sequence

from wslgpu_doctor.launcher.history import History
from wslgpu_doctor.system import native

_THREADS = 8
_BLOCK_BYTES = 16 << 20
# The rest is for the program. Beyond the free memory, the last blocks would only push out the first.
_SHARE_OF_MEMORY = 0.8


def is_named(path: str, command: Sequence[str]) -> bool:
    """Whether an argument names this file, a folder above it, or its model on the hub."""
    words = [word.rpartition("=")[2] for word in command[1:]]
    places = (os.path.realpath(word) for word in words if word.strip("./") and os.path.exists(word))
    in_hub = any(f"models--{word.replace('/', '--')}{os.sep}" in path for word in words)
    return in_hub or any((path + os.sep).startswith(place + os.sep) for place in places)


def model_files(history: History, command: Sequence[str] | None = None) -> list[str]:
    """Without those that the last start's arguments named, and this command's do not."""
    rows = (row for row in history.last("files", ()) if isinstance(row, list) and len(row) == 2)
    files = ((path, named) for path, named in rows if isinstance(path, str) and os.path.isfile(path))
    return [path for path, named in files if not (named and command) or is_named(path, command)]


def blocks(files: Sequence[str], memory: int) -> Iterator[tuple[str, int, int]]:
    """Each file's path, an offset and a size."""
    left = int(memory * _SHARE_OF_MEMORY)
    for path in files:
        size = min(os.path.getsize(path), left)
        left -= size
        yield from ((path, offset, min(_BLOCK_BYTES, size - offset)) for offset in range(0, size, _BLOCK_BYTES))


def read_ahead(history: History, command: Sequence[str]) -> None:
    """In threads that end with this process."""
    files = model_files(history, command)
    waiting = iter(list(blocks(files, native.host.available_memory())) if files else [])

    def read() -> None:
        for block in waiting:
            native.launching.read_into_cache(*block)

    for _ in range(_THREADS if files else 0):
        threading.Thread(target=read, daemon=True).start()

"""Where the next start finds a keeper, and where the last start tells it of its imports.

Python has no private sockets here. So these are ports of this machine, and a private file holds the first with two
random words. A client says one, and sends nothing else until the keeper has answered with the other.
"""

from __future__ import annotations

import _socket
import os
import time

from .. import messages
from ..place import Place, discard
from . import connected

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_WORD_BYTES, _PATIENCE_SECONDS = 32, 2


def new_word() -> bytes:
    return os.urandom(_WORD_BYTES // 2).hex().encode()


def listening() -> _socket.socket:
    listener = _socket.socket()
    listener.setsockopt(_socket.SOL_SOCKET, _socket.SO_EXCLUSIVEADDRUSE, 1)
    listener.bind(("127.0.0.1", 0))
    listener.listen(_socket.SOMAXCONN)
    return listener


def accepted(listener: _socket.socket, word: bytes) -> _socket.socket | None:
    """None for a client that does not know the word."""
    client = _socket.socket(fileno=listener._accept()[0])  # type: ignore[attr-defined]
    if _hears(client, word):
        client.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        return client
    client.close()
    return None


def _hears(channel: _socket.socket, word: bytes) -> bool:
    try:
        channel.settimeout(_PATIENCE_SECONDS)
        return channel.recv(_WORD_BYTES) == word
    except OSError:
        return False
    finally:
        channel.settimeout(None)


def connect(path: str) -> _socket.socket:
    """Raises OSError if no keeper of this user's is there."""
    with open(path, "rb") as file:
        port, question, answer = [*file.read().split(), b"", b"", b""][:3]
    keeper = connected(int(port) if port.isdigit() else 0, question)
    if not _hears(keeper, answer):
        keeper.close()
        raise ConnectionError
    return keeper


def _replace(new: str, path: str) -> None:
    """Windows refuses while any process has the old file open, even just to read its time."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            return os.replace(new, path)
        except PermissionError:
            if time.monotonic() > deadline:
                discard(new)
                raise
            time.sleep(0.01)


class Address(Place):
    """`shared` is what `share` gave in the process that made it."""

    def __init__(self, path: str, shared: Any = None) -> None:
        self._words = shared[2] if shared else [new_word(), new_word()]
        self.listener, self._notes = (
            [_socket.socket(fileno=each) for each in shared[:2]] if shared else (listening(), listening())
        )
        self.pipe, self.notes = f"{self._notes.getsockname()[1]}:{self._words[0].decode()}", self._notes.fileno()
        if not shared:
            with open(f"{path}.{os.getpid()}", "wb") as file:
                file.write(b"%d %s %s" % (self.listener.getsockname()[1], *self._words))
            _replace(file.name, path)
        super().__init__(path, shared[3] if shared else None)

    def share(self, pid: int) -> Any:
        """Hands it to that process."""
        shared = [self.listener.share(pid), self._notes.share(pid), self._words, self._inode]
        self.close(remove=False)
        return shared

    def accept(self) -> _socket.socket | None:
        client = accepted(self.listener, self._words[0])
        if client:
            client.sendall(self._words[1])
        return client

    def take_note(self) -> Any:
        client = accepted(self._notes, self._words[0])
        if not client:
            return "gone", None
        try:
            return messages.receive(client.fileno())
        finally:
            client.close()

    def close_pipe(self) -> None:
        self._notes.close()

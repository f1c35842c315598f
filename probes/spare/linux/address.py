"""A keeper's socket, on which the next start finds it, and its pipe, on which the last start tells of its imports."""

from __future__ import annotations

import _socket
import os
import sys

from .. import messages
from ..place import Place, discard

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def connect(path: str) -> _socket.socket:
    """Raises OSError if no keeper of this user's is there."""
    keeper = _socket.socket(_socket.AF_UNIX)
    try:
        _through_folder(path, keeper.connect)
        if not _is_own_user(keeper):
            raise PermissionError
    except OSError:
        keeper.close()
        raise
    return keeper


class Address(Place):
    def __init__(self, path: str) -> None:
        self.pipe = f"{os.path.splitext(path)[0]}-{os.getpid()}.pipe"
        self.listener = _socket.socket(_socket.AF_UNIX)
        umask = os.umask(0o077)
        try:
            # The next start may come at once, so the path never stands for a socket that does not listen.
            _through_folder(self.pipe, self.listener.bind)
            self.listener.listen(16)
            super().__init__(path, os.stat(self.pipe).st_ino)
            os.replace(self.pipe, path)
            os.mkfifo(self.pipe)
            self.notes = os.open(self.pipe, os.O_RDWR)
        except OSError:
            self.listener.close()
            raise
        finally:
            os.umask(umask)

    def accept(self) -> _socket.socket | None:
        client = _socket.socket(fileno=self.listener._accept()[0])  # type: ignore[attr-defined]
        if _is_own_user(client):
            return client
        client.close()
        return None

    def take_note(self) -> Any:
        return messages.receive(self.notes)

    def close_pipe(self) -> None:
        if self.notes >= 0:
            discard(self.pipe)
            os.close(self.notes)
            self.notes = -1


def _through_folder(path: str, action: Callable[[str], object]) -> None:
    """A socket's address holds about a hundred bytes, and a home folder's path may be longer."""
    folder = os.open(os.path.dirname(path), os.O_RDONLY | os.O_DIRECTORY)
    try:
        action(f"/proc/self/fd/{folder}/{os.path.basename(path)}")
    finally:
        os.close(folder)


def _is_own_user(channel: _socket.socket) -> bool:
    credentials = channel.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)
    return int.from_bytes(credentials[4:8], sys.byteorder) == os.geteuid()

"""The file by which the next start finds a keeper."""

from __future__ import annotations

import _socket
import os
import sys

from . import stamps
from .own_system import system

_MOST_SPARES = 3


def socket_path(history: str, program: tuple[str, str]) -> str:
    """One command may start several Pythons, machines may share a home folder, and the tool may be upgraded."""
    tool = stamps.of_file(__file__)
    text = os.fsencode(f"{_socket.gethostname()} {program} {sys.executable} {system.terminal()} {tool}")
    return f"{history}-{int.from_bytes(text, 'big') % (2**61 - 1):x}.socket"


class Place:
    """Each system's address.py adds the sockets."""

    listener: _socket.socket

    def __init__(self, path: str, inode: int | None) -> None:
        self.path, self._inode = path, inode or os.stat(path).st_ino

    @property
    def is_taken(self) -> bool:
        return os.path.exists(self.path)

    @property
    def is_ours(self) -> bool:
        """A newer start's keeper takes it over."""
        try:
            return os.stat(self.path).st_ino == self._inode
        except OSError:
            return False

    def make_room(self) -> None:
        """A keeper ends when its socket is gone, and the oldest go first."""
        folder = os.path.dirname(self.path)
        sockets = [os.path.join(folder, name) for name in os.listdir(folder) if name.endswith(".socket")]
        for path in sorted(sockets, key=lambda path: stamps.of_file(path) or ())[:-_MOST_SPARES]:
            discard(path)

    def close_pipe(self) -> None:
        raise NotImplementedError

    def close(self, remove: bool) -> None:
        self.close_pipe()
        if remove and self.is_ours:
            discard(self.path)
        self.listener.close()


def discard(path: str) -> None:
    try:  # noqa: SIM105
        os.unlink(path)
    except (FileNotFoundError, PermissionError):
        pass

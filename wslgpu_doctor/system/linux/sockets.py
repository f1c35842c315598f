"""TCP sockets, from the kernel's tables. Nothing is ever connected to."""

import ipaddress
import struct

from wslgpu_doctor.plumbing.files import read_text
from wslgpu_doctor.system.linux.descriptors import descriptors

_ESTABLISHED, _CONNECTING, _LISTENING = "01", "02", "0A"


class Sockets:
    """Those of a process's network, each by the name that a descriptor's link gives it."""

    def __init__(self, pid: int | str = "self") -> None:
        lines = (line for table in ("tcp", "tcp6") for line in read_text(f"/proc/{pid}/net/{table}").splitlines()[1:])
        table = list(map(str.split, lines))
        rows = {f"socket:[{row[9]}]": row[1:4] for row in table}
        # The ports at either end of a connection. One that has been closed lingers for a minute.
        self.visited = {_port(end) for row in table if row[3] != _LISTENING for end in row[1:3]}
        self.listening = {name: _port(local) for name, (local, _, state) in rows.items() if state == _LISTENING}
        # The peer of each connection that was made from here, rather than accepted.
        self.outgoing = {
            name: remote
            for name, (local, remote, state) in rows.items()
            if state in (_ESTABLISHED, _CONNECTING) and _port(local) not in self.listening.values()
        }

    def owned_by(self, pid: int) -> set[str]:
        """With its other open files. Empty for another user's process."""
        return set(descriptors(pid).values())

    def peer(self, name: str) -> str:
        digits, _, port = self.outgoing[name].partition(":")
        words = [int(digits[start : start + 8], 16) for start in range(0, len(digits), 8)]
        address = ipaddress.ip_address(struct.pack(f"={len(words)}I", *words))
        address = getattr(address, "ipv4_mapped", None) or address
        return f"{address if address.version == 4 else f'[{address}]'}:{int(port, 16)}"


def _port(address: str) -> int:
    return int(address.rpartition(":")[2], 16)

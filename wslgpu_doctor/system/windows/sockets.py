"""TCP sockets, from the system's tables. Nothing is ever connected to."""

import psutil


class Sockets:
    """Those of the machine, each by a name of its own."""

    def __init__(self, pid: int | str = "self") -> None:
        self._rows = {f"{row.pid} {row.laddr} {row.raddr}": row for row in psutil.net_connections("tcp")}
        rows = self._rows.items()
        # The ports at either end of a connection. One that has been closed lingers for a while.
        self.visited = {end.port for _, row in rows if row.raddr for end in (row.laddr, row.raddr) if end}
        self.listening = {name: row.laddr.port for name, row in rows if row.status == psutil.CONN_LISTEN and row.laddr}
        # The peer of each connection that was made from here, rather than accepted.
        self.outgoing = {
            name: row.raddr
            for name, row in rows
            if row.status in (psutil.CONN_ESTABLISHED, psutil.CONN_SYN_SENT) and row.laddr and row.raddr
            if row.laddr.port not in self.listening.values()
        }

    def owned_by(self, pid: int) -> set[str]:
        return {name for name, row in self._rows.items() if row.pid == pid}

    def peer(self, name: str) -> str:
        address, port = self.outgoing[name]
        return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"

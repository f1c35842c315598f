"""When a start is over, by the signs that the user names."""

import contextlib
import ipaddress
import os
import threading
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from urllib.parse import SplitResult, urlsplit

from wslgpu_doctor.model.timeline import ReadyBy
from wslgpu_doctor.plumbing.errors import DoctorError
from wslgpu_doctor.system import native

_LONGEST_TEXT = 1000
_ASKING_SECONDS, _ANSWER_SECONDS = 0.2, 10


class Ready(NamedTuple):
    at: float
    by: ReadyBy
    # The watch was given up here.
    still_compiling: bool = False

    @property
    def is_server(self) -> bool:
        return self.by in ("port", "url", "server")


class Readiness:
    """The first of the user's signs counts. With none, the program's steps or its serving show it."""

    def __init__(
        self, text: str | None = None, port: int | None = None, url: str | None = None, *, until_exit: bool = False
    ) -> None:
        if text is not None and not 0 < len(text) <= _LONGEST_TEXT:
            raise DoctorError(f"--ready-on takes a text of 1 to {_LONGEST_TEXT} characters that the program prints")
        if port is not None and not 0 < port < 65536:
            raise DoctorError(f"--ready-port takes a port from 1 to 65535, not {port}")
        self.phrase, self.port = text and os.fsencode(text), port
        self._url = None if url is None else _local(url)
        self.has_sign = (text, port, url) != (None, None, None)
        self.by_step = not (self.has_sign or until_exit)
        # A server that was there before is not this program.
        self._earlier = set(native.sockets.Sockets().listening) if port or url or self.by_step else set()
        self._asking, self._answered = threading.Thread(), 0.0

    def new_listeners(self, sockets: native.sockets.Sockets) -> dict[str, int]:
        return {name: port for name, port in sockets.listening.items() if name not in self._earlier}

    def by_sign(self, heard: Mapping[bytes, Sequence[float]]) -> Ready | None:
        if self.phrase and (times := heard.get(self.phrase)):
            return Ready(times[0], "output")
        if self._url and not (self._answered or self._asking.is_alive()):
            self._asking = threading.Thread(target=self._ask, args=(self._url,), daemon=True)
            self._asking.start()
        return Ready(self._answered, "url") if self._answered else None

    def _ask(self, url: SplitResult) -> None:
        """With no proxy and no redirect, so that no other host is ever reached."""
        import ssl
        from http.client import HTTPConnection, HTTPException, HTTPSConnection

        host, is_secure = url.hostname or "", url.scheme == "https"
        if (url.port or (443 if is_secure else 80)) in self.new_listeners(native.sockets.Sockets()).values():
            # A certificate is seldom made out to localhost, and nothing secret is sent.
            connection = (
                HTTPSConnection(host, url.port, timeout=_ANSWER_SECONDS, context=ssl._create_unverified_context())
                if is_secure
                else HTTPConnection(host, url.port, timeout=_ANSWER_SECONDS)
            )
            with contextlib.closing(connection), contextlib.suppress(OSError, HTTPException):
                target = url._replace(scheme="", netloc="", fragment="").geturl() or "/"
                connection.request("GET", target, headers={"User-Agent": "wslgpu-doctor"})
                if connection.getresponse().status // 100 == 2:
                    self._answered = time.monotonic()
        time.sleep(_ASKING_SECONDS)


def _local(text: str) -> SplitResult:
    with contextlib.suppress(ValueError):
        url = urlsplit(text if "://" in text else f"http://{text}")
        address = ipaddress.ip_address("127.0.0.1" if url.hostname == "localhost" else url.hostname or "")
        is_plain = text.isascii() and text.isprintable() and " " not in text and "@" not in url.netloc
        is_local = address.is_loopback or address.is_unspecified
        if url.scheme in ("http", "https") and url.port != 0 and is_plain and is_local:
            return url
    raise DoctorError("--ready-url takes an address on this machine, such as http://localhost:8000/health")

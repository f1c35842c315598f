"""The program's two output streams, as the tool overhears them."""

import contextlib
import os
from collections.abc import Iterator

from wslgpu_doctor.system import native
from wslgpu_doctor.system.streams import Listener


class Relay:
    def __init__(self) -> None:
        self.listener = Listener()
        self.stdout = native.streams.stream_for(1, self.listener)
        # Only a single stream keeps the two in order.
        self.stderr = self.stdout if native.streams.is_one_stream(1, 2) else native.streams.stream_for(2, self.listener)
        self.streams = list(dict.fromkeys([self.stdout, self.stderr]))

    @property
    def last_output(self) -> float:
        return max(stream.last_output for stream in self.streams)

    @contextlib.contextmanager
    def aside(self) -> Iterator[None]:
        """A fresh line on standard error, between two of the program's writes."""
        with self.stderr.lock:
            if self.stderr.mid_line:
                self.stderr.mid_line = False
                with contextlib.suppress(OSError):
                    os.write(2, b"\n")
            yield

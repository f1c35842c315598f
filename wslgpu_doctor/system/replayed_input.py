"""Gives each of several starts the same standard input."""

import contextlib
import os
import shutil
import stat
import tempfile
import threading
from collections.abc import Iterator
from typing import IO

from wslgpu_doctor.system import native


class ReplayedInput(contextlib.AbstractContextManager["ReplayedInput"]):
    """A file is rewound. A pipe can be read only once, so what passes through it is recorded."""

    def __init__(self) -> None:
        mode = os.fstat(0).st_mode
        self._offset = os.lseek(0, 0, os.SEEK_CUR) if stat.S_ISREG(mode) else None
        self._record = tempfile.TemporaryFile() if stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) else None  # noqa: SIM115

    def __exit__(self, *_: object) -> None:
        if self._record:
            self._record.close()

    @contextlib.contextmanager
    def from_the_beginning(self) -> Iterator[int | None]:
        """The descriptor for one start, or None for the tool's own."""
        if self._offset is not None:
            os.lseek(0, self._offset, os.SEEK_SET)
        if self._record is None:
            yield None
            return
        reading, writing = os.pipe()
        stop = threading.Event()
        feeder = threading.Thread(target=self._feed, args=(self._record, writing, stop), daemon=True)
        feeder.start()
        try:
            yield reading
        finally:
            os.close(reading)
            stop.set()
            # A background job of the program's may hold the pipe open.
            feeder.join(1)

    @staticmethod
    def _feed(record: IO[bytes], writing: int, stop: threading.Event) -> None:
        with contextlib.suppress(OSError), open(writing, "wb") as pipe:
            record.seek(0)
            shutil.copyfileobj(record, pipe)
            pipe.flush()
            while not stop.is_set():
                if native.streams.can_be_read(0, 0.05):
                    if not (data := os.read(0, 1 << 16)):
                        return
                    record.write(data)
                    pipe.write(data)
                    pipe.flush()

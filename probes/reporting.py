"""Reports a probe's stages. "begin" is sent before each call, so a hang or crash names its stage."""

from __future__ import annotations

import contextlib
import sys
import traceback
from typing import Any, Callable, Iterator

from . import events
from .own_system import system


class ProbeError(Exception):
    """`code` is the error code that the driver or NVML gave, if any."""

    def __init__(self, message: str, code: int | None = None, wrong_result: bool = False) -> None:
        super().__init__(message)
        self.fields = {"code": code, "wrong_result": wrong_result}


class _Stop(BaseException):
    pass


class Reporter:
    fact = staticmethod(events.fact)

    def __init__(self, channel: str) -> None:
        events.Channel.path = channel
        self._kinds: dict[str, str] = {}
        self._stop_before = self._note = ""

    def run(self, probe: Callable[..., None], arguments: dict[str, Any]) -> None:
        self._stop_before = arguments.pop("stop_before", "")
        # Some Pythons are built without ctypes.
        with contextlib.suppress(ImportError):
            system.submit_to_tool()
        events.send("end")
        with contextlib.suppress(_Stop):
            probe(self, **arguments)
        self.fact("mapped", system.mapped_libraries())
        sys.stderr.flush()
        self.answer("done", True)

    def plan(self, kinds: dict[str, str]) -> None:
        """The kind of each stage, by its name. Those that never run are then reported as skipped."""
        if self._stop_before and self._stop_before not in (*kinds, *kinds.values()):
            raise ValueError(f"there is no stage {self._stop_before!r} to stop before")
        self._kinds = kinds
        self.fact("plan", kinds)

    def answer(self, name: str, value: object) -> None:
        """A fact that the tool is waiting for. Output wakes it at once."""
        self.fact(name, value)
        print(flush=True)

    def note(self, text: str) -> None:
        """For the stage that is open."""
        self._note = text

    def stop_if_unwanted(self, stage: str) -> None:
        if self._stop_before in (stage, self._kinds.get(stage, "other")):
            raise _Stop

    @contextlib.contextmanager
    def stage(self, name: str, detail: bool = False, essential: bool = True) -> Iterator[None]:
        """A failure ends the probe if the stage is essential."""
        self.stop_if_unwanted(name)
        kind = self._kinds.get(name, "other")
        self._note = ""
        events.send("begin", name=name, kind=kind, detail=detail)
        try:
            yield
        except Exception as error:
            at = system.clock()
            if not isinstance(error, ProbeError):
                traceback.print_exc()
            fields = error.fields if isinstance(error, ProbeError) else {"printed": True}
            events.send("end", name=name, kind=kind, at=at, error=_summary(error), **fields)
            if essential:
                raise _Stop from error
        else:
            events.send("end", note=self._note)


def _summary(error: Exception) -> str:
    text = " ".join(str(error).split())
    text = text if isinstance(error, ProbeError) else f"{type(error).__name__}: {text}"
    return text if len(text) <= 300 else text[:297] + "..."

"""The tool's end of probes/spare/: asks the keepers what they hold, and ends them."""

import contextlib
import marshal
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from wslgpu_doctor.launcher.history import History, history_folder
from wslgpu_doctor.system.native import launching

_ANSWER_SECONDS = 5


class Spare(NamedTuple):
    # "learning" from a start, "loading", "ready", or "resting" until a long run ends.
    state: str
    pid: int
    memory: int


def spares_of(history: History) -> list[Spare]:
    answers = (_ask(path, "state") for path in history.path.parent.glob(f"{history.path.name}-*.socket"))
    return [Spare(*marshal.loads(answer[4:])) for answer in answers if answer]


def stop_spares(environ: Mapping[str, str]) -> int:
    """The result is how many there were. One that is running a program has no socket, and is left alone."""
    folder = history_folder(environ)
    paths = list(folder.glob("*.socket")) if launching.is_ours(folder) else []
    count = sum(_ask(path, "stop") is not None for path in paths)
    for path in paths:
        path.unlink(missing_ok=True)
    return count


def forget_trade_offs(environ: Mapping[str, str]) -> int:
    """The result is how many commands had any."""
    folder = history_folder(environ)
    histories = [each for each in History.all_in(folder) if each.texts("allow")] if launching.is_ours(folder) else []
    for history in histories:
        history.add(allow=[])
    return len(histories)


def _ask(path: Path, request: str) -> bytes | None:
    """All that the keeper says until it hangs up. None if there is no keeper."""
    message = marshal.dumps((request,), 4)
    with contextlib.suppress(OSError), launching.connected(path, _ANSWER_SECONDS) as keeper:
        keeper.sendall(len(message).to_bytes(4, "little") + message)
        # On Windows, a process that ends resets its connections.
        with contextlib.suppress(ConnectionResetError):
            return keeper.makefile("rb").read()
        return b""
    return None

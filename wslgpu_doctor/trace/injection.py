"""The tool's end of the hook: the folder that injects it, the events that it sends, and the stacks that it offers."""

import contextlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from wslgpu_doctor.event_file import PROBES, EventFile
from wslgpu_doctor.model import Activity, Frame, ThreadStack
from wslgpu_doctor.plumbing.errors import DoctorError
from wslgpu_doctor.plumbing.files import SCRATCH, matching, read_bytes
from wslgpu_doctor.system import native

_FRAME = re.compile(r'  File "(.*)", line (\d+) in (.*)')
_ANSWER_SECONDS = 0.1
_OTHER_FOLDER = "set TMPDIR to another folder"


class Injection:
    def __init__(self, folder: Path, *, may_stop: bool, stops_at_step: bool) -> None:
        self.folder = folder
        # A program that empties the temporary folder takes the events with it.
        self.events = EventFile(folder / "events")
        package = folder / "_wslgpu_doctor"
        (package / "hook").mkdir(parents=True)
        for source in matching(
            PROBES, "__init__.py", "events.py", "own_system.py", "linux.py", "windows.py", "hook/*.py"
        ):
            is_entry = source.name == "sitecustomize.py"
            shutil.copyfile(source, folder / source.name if is_entry else package / source.relative_to(PROBES))
        for empty in (self.events.path, folder / "stacks", folder / "hold"):
            empty.touch()
        epoch = time.time_ns() - time.monotonic_ns()
        settings = f"{os.getpid()} {epoch} {native.stacks.STACK_SIGNAL} {may_stop:d} {stops_at_step:d}"
        (folder / "tool").write_text(settings)

    def release(self) -> None:
        """Lets a program go on that the hook holds."""
        (self.folder / "hold").unlink(missing_ok=True)

    def injected(self, environ: Mapping[str, str]) -> dict[str, str]:
        # An empty entry would put the working folder on the path.
        folders = filter(None, (str(self.folder), environ.get("PYTHONPATH")))
        return {**environ, "PYTHONPATH": os.pathsep.join(folders)}

    def main_stack(self, pid: int, activity: Activity) -> list[ThreadStack]:
        """Asked for by a signal, so never during a call that a signal would cut short."""
        path = self.folder / "stacks"
        if activity.busy_thread != pid and activity.wait not in ("lock", "child"):
            return []
        with contextlib.suppress(OSError):
            known = path.stat().st_size
            if native.stacks.ask_hook_for_stack(pid, path):
                time.sleep(_ANSWER_SECONDS)
                lines = _FRAME.findall(read_bytes(path, known).decode(errors="replace"))
                frames = tuple(Frame(name, file, int(line)) for file, line, name in lines)
                return [ThreadStack(frames, os_thread_id=pid)]
        return []


@contextlib.contextmanager
def temporary_injection(*, may_stop: bool, stops_at_step: bool) -> Iterator[Injection]:
    with contextlib.ExitStack() as stack:
        try:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix=SCRATCH, ignore_cleanup_errors=True))
            injection = Injection(Path(folder), may_stop=may_stop, stops_at_step=stops_at_step)
        except OSError as error:
            raise DoctorError(f"cannot write to the temporary folder: {error.strerror}; {_OTHER_FOLDER}") from None
        if os.pathsep in folder:
            raise DoctorError(
                f"PYTHONPATH cannot hold {os.path.dirname(folder)}, which has a {os.pathsep!r}; {_OTHER_FOLDER}"
            )
        yield injection

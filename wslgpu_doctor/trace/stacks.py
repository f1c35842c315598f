"""The call stacks of a running Python, from py-spy."""

import functools
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

import msgspec
import psutil
from msgspec.structs import replace

from wslgpu_doctor.model import Frame, ThreadStack
from wslgpu_doctor.system.native import stacks

_DEADLINE_SECONDS = 15
# Each --locals lets a value be 128 characters longer. The path of a hub's lock needs more than one.
_LOCALS_LENGTH = 4
_KILLED, _WINDOWS_CRASH = -9, 0xC0000000


class NoStacks(Exception):
    """The message completes "No native stack was read: ..."."""

    def __init__(self, reason: str, *, lasting: bool = True, forbidden: bool = False) -> None:
        super().__init__(reason)
        self.lasting, self.forbidden = lasting, forbidden


@functools.cache
def find_py_spy() -> str | None:
    """pipx, uv and pip --user install it beside the tool, and leave it off PATH."""
    # Slow to import, and a traced program would wait for it.
    import importlib.metadata

    folders = []
    for package in importlib.metadata.distributions(name="py-spy"):
        recorded = [file for file in package.files or () if file.stem == "py-spy"]
        folders += [os.path.normpath(Path(str(file.locate())).parent) for file in recorded]
        # pip --target moves the program after it has written the record.
        folders.append(str(package.locate_file("bin")))
    return shutil.which("py-spy", path=os.pathsep.join([*folders, *os.get_exec_path()]))


class PySpy:
    """`cancel` may come from another thread."""

    def __init__(self) -> None:
        self._running: subprocess.Popen[bytes] | None = None
        self._cancelled = False

    def dump(self, pid: int, *, native: bool, with_locals: bool = False) -> list[ThreadStack]:
        """A native dump pauses the process, for most of a second if its libraries are large. The other never does."""
        options = ["--native" if native else "--nonblocking", *["--locals"] * _LOCALS_LENGTH * with_locals]
        try:
            return self._dump(pid, options)
        except NoStacks as failure:
            if failure.lasting:
                raise
        # Reading a moving target fails now and then.
        return self._dump(pid, options)

    def cancel(self) -> None:
        self._cancelled = True
        if self._running:
            self._running.kill()

    def _dump(self, pid: int, options: list[str]) -> list[ThreadStack]:
        program = find_py_spy()
        if program is None:
            raise NoStacks("py-spy is not installed")
        command = [program, "dump", "--json", *options, "--pid", str(pid)]
        may_kill = "--nonblocking" in options or not stacks.PAUSE_OUTLIVES_READER
        pipes: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        try:
            spy = subprocess.Popen(command, **pipes | stacks.READER_OPTIONS)
        except OSError as error:
            raise NoStacks(f"py-spy cannot be run ({error.strerror})") from None
        self._running = spy if may_kill else None
        with spy:
            try:
                answer, complaint = spy.communicate(timeout=0 if self._cancelled and may_kill else _DEADLINE_SECONDS)
            except subprocess.TimeoutExpired:
                raise NoStacks(f"py-spy gave no answer in {_DEADLINE_SECONDS} s") from None
            finally:
                # Where it ends with an error of its own, it has let the process go on.
                if spy.poll() not in (0, 1):
                    spy.kill()
                    if not may_kill:
                        psutil.Process(pid).resume()
        if spy.returncode:
            raise _failure(complaint.decode(errors="replace"), spy.returncode)
        try:
            return _with_linux_paths(msgspec.json.decode(answer, type=list[ThreadStack]), pid)
        except msgspec.DecodeError:
            raise NoStacks("py-spy's answer could not be read", lasting=False) from None


def _with_linux_paths(found: list[ThreadStack], pid: int) -> list[ThreadStack]:
    if not (convert := stacks.path_converter(pid)):
        return found

    def converted(frame: Frame) -> Frame:
        return replace(frame, filename=convert(frame.filename), module=frame.module and convert(frame.module))

    return [replace(stack, frames=tuple(map(converted, stack.frames))) for stack in found]


def _failure(complaint: str, status: int) -> NoStacks:
    if status == _KILLED:
        return NoStacks("py-spy was killed")
    if status >= _WINDOWS_CRASH:
        return NoStacks("py-spy crashed")
    if re.search("(?i)permission denied|not permitted|access (is )?denied", complaint):
        return NoStacks(f"py-spy may not attach here ({stacks.REFUSED})", forbidden=True)
    if "python version" in complaint.lower():
        return NoStacks("it is not a Python that py-spy can read")
    said = complaint.strip().partition("\n")[0].removeprefix("Error: ")[:120]
    return NoStacks(f"py-spy failed ({said or status})", lasting=False)

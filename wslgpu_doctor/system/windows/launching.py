"""Starts a program as the user's shell would. Every `run` waits for this file's imports."""

import contextlib
import ctypes
import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from ctypes.wintypes import INT, LPCWSTR, LPVOID, LPWSTR
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from wslgpu_doctor.plumbing.errors import DoctorError
from wslgpu_doctor.probes.windows import take_turn as take_turn  # type: ignore[import-not-found]
from wslgpu_doctor.system.windows.folders import home_of
from wslgpu_doctor.system.windows.win32 import function

if TYPE_CHECKING:
    import socket

# No one can delete a DLL that a process has loaded, or the folder that it works in.
LOCKS_LOADED_FILES = True
TERMINAL = "CONIN$"
PRIVATE_FILE = os.O_BINARY
_BLOCK_BYTES = 1 << 20
# Windows tries for seconds where nothing listens.
_CONNECTING_SECONDS = 0.25
_BESIDE = "import pickle, sys; file = sys.stdin.buffer; sys.path[:] = pickle.load(file); pickle.load(file)()"
_PARTING_SECONDS = 2

_own_command_line = function("kernel32", "GetCommandLineW", LPCWSTR)
_free = function("kernel32", "LocalFree", LPVOID, LPVOID, checked=False)


def starting_environment() -> dict[str, str]:
    return dict(os.environ)


def has_gpu_driver() -> bool:
    return os.path.exists(os.path.expandvars(r"%SYSTEMROOT%\System32\nvcuda.dll"))


def is_ours(folder: Path) -> bool:
    """Windows closes a profile to other users."""
    return folder.is_dir() and folder.resolve().is_relative_to(home_of(os.environ).resolve())


def may_make(folder: Path) -> bool:
    return True


def find_program(name: str, environ: Mapping[str, str]) -> str | None:
    """CreateProcess would look beside the tool's own Python first, and so find the wrong one."""
    endings = environ.get("PATHEXT", ".COM;.EXE;.BAT;.CMD").lower().split(";")
    names = [name] * name.lower().endswith(tuple(filter(None, endings))) + [name + each for each in endings if each]
    folders = [""] if os.path.dirname(name) else [*filter(None, environ.get("PATH", "").split(";")), ""]
    paths = (os.path.join(folder.strip('"'), each) for folder in folders for each in names)
    # The Store's Python is a link that only CreateProcess can follow.
    return next((os.path.abspath(path) for path in paths if os.path.lexists(path) and not os.path.isdir(path)), None)


def python_of_script(path: str) -> list[str]:
    """The Python of a console script. Empty for another program."""
    folder = Path(path).parent
    pythons = (folder / "python.exe", folder.parent / "python.exe") if folder.name.lower() == "scripts" else ()
    return [str(each) for each in pythons if each.exists()][:1]


def start(
    command: Sequence[str], environ: Mapping[str, str], tool: str, *streams: int | None
) -> "subprocess.Popen[bytes]":
    name, path = command[0], find_program(command[0], environ)
    is_batch = bool(path and path.lower().endswith((".bat", ".cmd")))
    why_not = "it is a folder" if os.path.isdir(name) else "there is no such command"
    if name.lower().endswith((".py", ".ps1")) and os.path.isfile(name):
        runner = "python" if name.lower().endswith(".py") else "powershell -File"
        why_not = (
            f"put the interpreter first, as in `wslgpu-doctor {tool} -- {runner} {subprocess.list2cmdline([name])}`"
        )
    elif is_batch and re.search(r'[&|<>^%!"\r\n]', "".join([path or "", *command[1:]])):
        why_not = 'a batch file would act on the & | < > ^ % ! or " in its arguments; to allow that, put `cmd /c` first'
    elif path:
        line = f"{subprocess.list2cmdline([path if is_batch else name])} {_as_typed(list(command[1:]))}".rstrip()
        stdin, stdout, stderr = streams or (None, None, None)
        try:
            return subprocess.Popen(
                line,
                executable=None if is_batch else path,
                shell=is_batch,
                env=environ,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
            )
        except OSError as error:
            why_not = (error.strerror or str(error)).replace("%1", "it")
    from wslgpu_doctor.plumbing.masked_command import masked_command

    raise DoctorError(f"cannot run {masked_command([name], os.path.lexists)[0]}: {why_not}")


def _as_typed(arguments: list[str]) -> str:
    """A program gets one line, whose quotes each reads in its own way. So the tool's own line is passed on."""
    if '"' in (line := _own_command_line()):
        split = function("shell32", "CommandLineToArgvW", ctypes.POINTER(LPWSTR), LPCWSTR, LPVOID)
        count = INT()
        for rest in (line[gap.end() :] for gap in re.finditer(r"\s+", line)):
            words = split(f"program {rest}", ctypes.byref(count))
            is_same = words[1 : count.value] == arguments
            _free(words)
            if is_same:
                return str(rest)
    return subprocess.list2cmdline(arguments)


def become(command: Sequence[str], environ: Mapping[str, str], beside: Callable[[int], object] | None) -> NoReturn:
    """Windows cannot replace a process, so the tool waits. `beside` gets the program's process."""
    # The console sends these to the program too.
    for number in (signal.SIGINT, signal.SIGBREAK):
        signal.signal(number, lambda *_: None)
    program = start(command, environ, "run")
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        if beside:
            companion = _leave_beside(partial(beside, program.pid))
            program.wait()
            # It holds the working folder, which the next command may want to delete.
            companion.wait(_PARTING_SECONDS)
    exit_as(program.wait())


def _leave_beside(work: Callable[[], object]) -> "subprocess.Popen[bytes]":
    """Not in a thread: psutil holds the GIL while it asks about a process, and could then block the exit."""
    import pickle

    process = subprocess.Popen(
        [sys.executable, "-Ic", _BESIDE],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        # A hidden console of its own keeps the program's Ctrl-C away.
        creationflags=subprocess.CREATE_NO_WINDOW,
    )
    assert process.stdin
    with process.stdin as pipe:
        pipe.write(pickle.dumps(sys.path) + pickle.dumps(work))
    return process


def exit_as(status: int) -> NoReturn:
    """A crash's status needs all 32 bits, which Python takes only with a sign. A signal becomes 128 and its number."""
    sys.exit(128 - status if status < 0 else ctypes.c_int32(status).value)


def read_into_cache(path: str, offset: int, size: int) -> None:
    """Windows lets no one replace a file that is open, so this keeps it open for one block alone."""
    block = bytearray(_BLOCK_BYTES)
    with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
        file.seek(offset)
        while size > 0 and (count := file.readinto(block)):
            size -= count


@contextlib.contextmanager
def connected(path: Path, seconds: float) -> Iterator["socket.socket"]:
    """To a spare's keeper, as probes/spare/windows/address.py describes."""
    import socket

    port, question, answer = [*path.read_bytes().split(), b"", b"", b""][:3]
    with socket.create_connection(("127.0.0.1", int(port) if port.isdigit() else 0), _CONNECTING_SECONDS) as keeper:
        keeper.settimeout(seconds)
        keeper.sendall(question)
        if keeper.recv(len(answer)) != answer:
            raise ConnectionError
        yield keeper

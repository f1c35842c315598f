"""Replaces the tool by a program, and leaves a process beside it. Every `run` waits for this file's imports."""

import contextlib
import errno
import os
import re
import shlex
import shutil
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from wslgpu_doctor.plumbing.errors import DoctorError
from wslgpu_doctor.probes.linux import take_turn as take_turn  # type: ignore[import-not-found]

if TYPE_CHECKING:
    import socket

LOCKS_LOADED_FILES = False
TERMINAL = "/dev/tty"
PRIVATE_FILE = os.O_NOFOLLOW


def starting_environment() -> dict[str, str]:
    """This process's variables, less the LC_CTYPE that Python adds to them in the C locale."""
    environ = dict(os.environ)
    if "LC_CTYPE" in environ:
        with contextlib.suppress(OSError), open("/proc/self/environ", "rb") as file:
            given = [entry[9:] for entry in file.read().split(b"\0") if entry.startswith(b"LC_CTYPE=")]
            environ.update({"LC_CTYPE": os.fsdecode(given[0])}) if given else environ.pop("LC_CTYPE")
    return environ


def has_gpu_driver() -> bool:
    return os.path.exists("/dev/nvidiactl") or os.path.exists("/dev/dxg")


def is_ours(folder: Path) -> bool:
    """A socket there can run code as this user. Under sudo, the home folder may be another's."""
    with contextlib.suppress(OSError):
        status = folder.lstat()
        is_private = status.st_uid == os.geteuid() and not status.st_mode & 0o077
        return is_private and folder.is_dir() and not folder.is_symlink()
    return False


def may_make(folder: Path) -> bool:
    """What root makes in a user's home would be that user's, and could then run code as root."""
    return next(each for each in folder.parents if each.exists()).stat().st_uid == os.geteuid()


def find_program(name: str, environ: Mapping[str, str]) -> str | None:
    return shutil.which(name, path=environ.get("PATH", os.defpath))


def python_of_script(path: str) -> list[str]:
    """The Python on its #! line, and that one's options. Empty if it has none."""
    with open(path, "rb") as file:
        # pip goes through sh where the interpreter's path is long, or has a space.
        head = os.fsdecode(file.read(1000)).replace("#!/bin/sh\n'''exec' ", "#!", 1)
    found = re.match(r"#! *(?:\S*/env (?:-S )?)?[\"']?([^\n\"']*?python[\d.]*t?)[\"']?( [^\n]*)?\n", head)
    return [found[1], *(found[2] or "").split()] if found else []


def _leave_beside(work: Callable[[int], object], pid: int) -> None:
    """In a process that is no child of the program, holds none of its files and gets none of its signals."""
    if child := os.fork():
        # A caller that ignores SIGCHLD leaves nothing to wait for.
        with contextlib.suppress(ChildProcessError):
            os.waitpid(child, 0)
        return
    try:
        os.setsid()
        if not os.fork():
            nothing = os.open(os.devnull, os.O_RDWR)
            for number in map(int, os.listdir("/proc/self/fd")):
                with contextlib.suppress(OSError):
                    os.dup2(nothing, number) if number <= 2 else os.close(number) if number != nothing else None
            work(pid)
    finally:
        os._exit(0)


def become(command: Sequence[str], environ: Mapping[str, str], beside: Callable[[int], object] | None) -> NoReturn:
    """The program keeps this process, so its streams, signals and exit status need no passing on.

    `beside` gets the program's process.
    """
    if beside:
        _leave_beside(beside, os.getpid())
    # Python ignores these for itself.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], list(command), environ)
    except OSError as error:
        words = by_shell(command, environ, error, "run")
        os.execve(words[0], words, environ)


def exit_as(status: int) -> NoReturn:
    """Ends the tool as the traced program ended. Below zero, that was by a signal."""
    if status < 0:
        import resource

        # The program's core dump is the one that matters, and ours could overwrite it.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if status != -signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    # Process 1 of a container cannot be killed from inside.
    sys.exit(128 - status if status < 0 else status)


def by_shell(command: Sequence[str], environ: Mapping[str, str], error: OSError, tool: str) -> list[str]:
    """For a command that could not be started: a shell runs a script that has no #! line itself."""
    from wslgpu_doctor.plumbing.masked_command import masked_command

    name = command[0]
    path = find_program(name, environ)
    if path and error.errno == errno.ENOEXEC and not name.endswith(".py") and _is_text(path):
        return ["/bin/sh", path, *command[1:]]
    # A variable in front of the program, or a whole command in quotes, is taken for its name.
    shown = masked_command([name], os.path.lexists)[0]
    raise DoctorError(f"cannot run {shown}: {_why_not(name, path, error, tool)}") from None


def _is_text(path: str) -> bool:
    with open(path, "rb") as file:
        return b"\0" not in file.read(80)


def _why_not(name: str, path: str | None, error: OSError, tool: str) -> str:
    if name.endswith(".py") and os.path.isfile(name):
        return f"put the interpreter first, as in `wslgpu-doctor {tool} -- python {shlex.quote(name)}`"
    if error.errno == errno.ENOENT and path:
        return "the interpreter on its #! line does not exist; Windows line endings cause that too"
    if error.errno == errno.ENOENT:
        return (
            f"it is not on PATH; write {shlex.quote(f'./{name}')}"
            if os.path.isfile(name)
            else "there is no such command"
        )
    return "it is a folder" if os.path.isdir(name) else error.strerror or str(error)


def read_into_cache(path: str, offset: int, size: int) -> None:
    """A real read, which every file system honours, but with no copy."""
    with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file, open(os.devnull, "wb") as nothing:
        os.sendfile(nothing.fileno(), file.fileno(), offset, size)


@contextlib.contextmanager
def connected(path: Path, seconds: float) -> Iterator["socket.socket"]:
    """To a spare's keeper. A socket's address holds about a hundred bytes, and a home folder's path may be longer."""
    import socket

    folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        with socket.socket(socket.AF_UNIX) as keeper:
            keeper.settimeout(seconds)
            keeper.connect(f"/proc/self/fd/{folder}/{path.name}")
            yield keeper
    finally:
        os.close(folder)

"""Keeps a program that the tool is going to stop from saving anything meanwhile."""

from __future__ import annotations

import os
import sys
import time

from ..events import fact
from ..own_system import system

# The tool's process and the hook's folder; whether the program is to be stopped, and whether after its first step.
tool = may_stop = stops_at_step = 0
folder = ""
# The tool needs far less to read the program's output, and to freeze it if that says it is ready.
_HEAD_START_SECONDS = 0.2
# Python raises an audit event before it changes a file, starts a process or sends a request. Native code does not, so
# only those modules may be loaded whose native code leaves files to Python.
_AUDITED = ("os", "shutil", "subprocess", "socket", "http", "sqlite3", "ctypes")
_READING = ("os.listdir", "os.scandir", "os.walk", "os.putenv", "os.unsetenv")
_WRITES_NO_FILE = ("jax", "numpy", "scipy", "ml_dtypes", "msgpack", "yaml")
_EXCEPTIONS = ("scipy.io", "_dbm", "_gdbm")


def flush() -> None:
    """What it has printed would be lost with it."""
    if stops_at_step:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()


def after_first_step() -> None:
    """JAX often compiles on. It may do so only if each save can be seen coming, and otherwise it is held here."""
    if not _is_to_be_held():
        return
    guarded = False
    try:
        is_jax = "jax" in sys.modules and sys.platform == "linux"
        if is_jax and _is_alone() and not _has_file_open() and not any(map(_may_write, _native())):
            sys.addaudithook(_guard)
            __import__("atexit").register(_hold, "")
            guarded = True
    finally:
        if not guarded:
            _hold("at its first step")


def _is_to_be_held() -> bool:
    return bool(stops_at_step) and system.is_running(tool) and os.path.exists(os.path.join(folder, "hold"))


def _hold(where: str) -> None:
    """Until the tool stops the program, lets it go on, or is gone."""
    try:
        if _is_to_be_held():
            flush()
            fact("held", where)
    except (OSError, ValueError):
        # A closed stream or a full disk must neither let it go nor reach the program.
        pass
    while _is_to_be_held():
        time.sleep(0.02)


def _guard(event: str, arguments: tuple) -> None:  # type: ignore[type-arg]
    if event == "import":
        # Only a native module comes with its path.
        if arguments[1] and _may_write(arguments[0]):
            _hold(f"before it imported {arguments[0]}")
    elif _overwrites(arguments[2]) if event == "open" else event.partition(".")[0] in _AUDITED:
        frame = caller = sys._getframe().f_back
        while frame and frame.f_globals.get("__name__") != "jax._src.compiler":
            frame = frame.f_back
        # JAX's cache and Python's bytecode are no files of the user's.
        if not (frame or event in _READING or (caller and caller.f_code.co_filename.startswith("<frozen importlib"))):
            _hold("before it could change a file or send a request")


def _overwrites(flags: int) -> bool:
    return bool(flags & os.O_TRUNC or (flags & os.O_ACCMODE and not flags & os.O_APPEND))


def _native() -> list[str]:
    modules = list(sys.modules.items())
    return [name for name, each in modules if type(each) is type(sys) and str(vars(each).get("__file__"))[-3:] == ".so"]


def _may_write(module: str) -> bool:
    package = module.partition(".")[0]
    known = package in getattr(sys, "stdlib_module_names", ()) or package.startswith(_WRITES_NO_FILE)
    return not known or module.startswith(_EXCEPTIONS)


def _is_alone() -> bool:
    """Another thread may be halfway through a save, and another process may save on its behalf."""
    threads = sys.modules["threading"].enumerate()
    others = [thread for thread in threads[1:] if not type(thread).__module__.startswith("tqdm")]
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return not others and "multiprocessing.connection" not in sys.modules
    return False


def _has_file_open() -> bool:
    """Writing to an open file raises no event."""
    return any(map(_overwrites, system.flags_of_open_files()))


def before_saving(path: object) -> None:
    """The tool cannot know of a checkpoint that only the program's settings name."""
    if isinstance(path, (str, os.PathLike)) and os.path.isfile(path):
        fact("overwrites", [os.path.realpath(path), os.stat(path).st_mtime_ns])
        time.sleep(_HEAD_START_SECONDS)

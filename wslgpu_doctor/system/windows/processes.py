"""A process in a Job object, which ends all that it started, even when the tool itself is killed."""

import contextlib
import ctypes
import json
import subprocess
import threading
from collections.abc import Iterable, Mapping, Sequence
from ctypes import c_int64, c_size_t, c_uint64
from ctypes.wintypes import BOOL, DWORD, HANDLE, INT, LPCWSTR, LPVOID

import psutil

from wslgpu_doctor.plumbing.excerpt import Excerpt
from wslgpu_doctor.system.windows.win32 import close_handle, function, opened_process

_CREATE_SUSPENDED = 0x4
_EXTENDED_LIMIT_INFORMATION = 9
# Without the second, a crash would wait behind a dialog box.
_KILL_ON_JOB_CLOSE, _DIE_ON_UNHANDLED_EXCEPTION = 0x2000, 0x400
_PROCESS_SET_QUOTA, _PROCESS_TERMINATE = 0x100, 0x1
# Read by probes/windows.py: Windows keeps no copy of the variables that a process was started with.
_GIVEN = "WSLGPU_DOCTOR_GIVEN"

_PYTHON_DEADLINE_SECONDS = 20
_PASS_ON = "import sys; del sys.path[0]; import subprocess; subprocess.call([sys.executable, *sys.argv[1:]], stdout=1)"
_PRINT = "import os, sys; print(); print(*(os.getenv(name, '') for name in sys.argv[1:]), sep=chr(0), end=chr(0))"

_create_job = function("kernel32", "CreateJobObjectW", HANDLE, LPVOID, LPCWSTR)
_set_limits = function("kernel32", "SetInformationJobObject", BOOL, HANDLE, INT, LPVOID, DWORD)
_assign = function("kernel32", "AssignProcessToJobObject", BOOL, HANDLE, HANDLE)
# Windows cannot wait on several anonymous pipes, so a thread reads each and sets this.
_printed = threading.Event()


class _Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION, of which only the flags are set."""

    _fields_ = (
        ("times", c_int64 * 2),
        ("flags", DWORD),
        ("working_set", c_size_t * 2),
        ("processes", DWORD),
        ("affinity", c_size_t),
        ("classes", DWORD * 2),
        ("io", c_uint64 * 6),
        ("memory", c_size_t * 4),
    )


class ProcessTree:
    def __init__(self, command: list[str], environ: Mapping[str, str], stdin: int, output: Excerpt) -> None:
        given = json.dumps({name: value for name, value in environ.items() if name.startswith("CUDA_")})
        limits = _Limits(flags=_KILL_ON_JOB_CLOSE | _DIE_ON_UNHANDLED_EXCEPTION)
        with contextlib.ExitStack() as stack:
            job = _create_job(None, None)
            stack.callback(close_handle, job)
            _set_limits(job, _EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), ctypes.sizeof(limits))
            self.process = subprocess.Popen(
                command,
                # The output is read as UTF-8, and Python would write a pipe in the system's code page.
                env={**environ, _GIVEN: given, "PYTHONIOENCODING": "utf-8"},
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
                # It must start no child before it is in the job. A group of its own gets no Ctrl-C.
                creationflags=_CREATE_SUSPENDED | subprocess.CREATE_NEW_PROCESS_GROUP,
            )
            stack.callback(self.process.kill)
            with opened_process(self.process.pid, _PROCESS_SET_QUOTA | _PROCESS_TERMINATE) as handle:
                _assign(job, handle)
            psutil.Process(self.process.pid).resume()
            self._reader = threading.Thread(target=self._read, args=[output], daemon=True)
            self._reader.start()
            self._kill = stack.pop_all().close

    def read_output(self) -> None:
        """The thread does it."""

    def end(self, patience_seconds: float) -> None:
        self._kill()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(patience_seconds)
            # The pipe ends with the last of them.
            self._reader.join(patience_seconds)

    def _read(self, output: Excerpt) -> None:
        assert self.process.stdout
        with self.process.stdout as pipe:
            while data := pipe.read(1 << 16):
                output.add(data)
                _printed.set()
        _printed.set()


def wait_for_output(trees: Sequence[ProcessTree], seconds: float) -> None:
    """Until a process prints or ends. One that has closed its output is about to end."""
    _printed.wait(seconds if all(tree._reader.is_alive() for tree in trees) else 0.005)
    _printed.clear()


def python_answer(python: str, names: Iterable[str], environ: Mapping[str, str]) -> bytes:
    """The values, each before a NUL. A child of it that runs no .pth file sees what the driver would."""
    command, output = [python, "-Bc", _PASS_ON, "-ISXutf8", "-c", _PRINT, *names], Excerpt(1 << 16)
    tree = ProcessTree(command, environ, subprocess.DEVNULL, output)
    try:
        tree.process.wait(_PYTHON_DEADLINE_SECONDS)
    finally:
        tree.end(_PYTHON_DEADLINE_SECONDS)
    # Other .pth files may print.
    return output.text().rpartition("\n")[2].encode()

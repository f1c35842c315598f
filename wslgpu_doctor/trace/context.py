"""The machine and the environment around a traced program, read in the background so that it starts at once."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor, Future, wait
from pathlib import Path

import psutil

from wslgpu_doctor.binaries.binary import BinaryError
from wslgpu_doctor.binaries.formats import read_binary
from wslgpu_doctor.binaries.gpu_code import GpuCode, describe, read_gpu_code
from wslgpu_doctor.cuda.library_names import usual_use
from wslgpu_doctor.driver.compute_cache import scratch_cache
from wslgpu_doctor.driver.gpus import GpuFacts, ask_driver, combine, read_gpus
from wslgpu_doctor.model import Capability, Framework, Host, Interpreter, Library
from wslgpu_doctor.packages.frameworks import find_frameworks
from wslgpu_doctor.packages.interpreter import find_environment
from wslgpu_doctor.plumbing.errors import DoctorError
from wslgpu_doctor.system.host import host_of

_GPU_DEADLINE_SECONDS = 10
# How long, in all, live attributions wait to learn which GPU this is. A slow driver is slow to tell that too.
_PATIENCE_SECONDS = 1.5
# A framework maps hundreds of small extension modules, and none of them has room for enough PTX to matter.
_SMALL_MODULE_BYTES = 200_000


class TraceContext:
    def __init__(self, environ: Mapping[str, str], pool: Executor, gpus: GpuFacts | None = None) -> None:
        # The program's own, once they are known, and those that the tool's children get.
        self.environ = self.given = environ
        self._pool = pool
        self._gpus = pool.submit(lambda: gpus or read_gpus(environ, _GPU_DEADLINE_SECONDS))
        self._first_to_ask = threading.Lock()
        self._asked = time.monotonic()
        self._pythons: dict[str, Future[tuple[Interpreter | None, Host]]] = {}
        self._code: dict[str, GpuCode | None] = {}
        self._libraries: dict[tuple[str, Capability | None], Library | None] = {}

    @property
    def gpus(self) -> GpuFacts:
        return self._gpus.result()

    @property
    def capability(self) -> Capability | None:
        return self.gpus.capability_in_use(self.environ)

    @property
    def for_probes(self) -> dict[str, str]:
        """They take only CUDA's settings from the program, which may be another user's."""
        others = {name: value for name, value in self.given.items() if not name.startswith("CUDA_")}
        return others | {name: value for name, value in self.environ.items() if name.startswith("CUDA_")}

    def adopt_variables(self, pid: int | None, reported: Mapping[str, str | None] | None) -> None:
        """Takes those that the driver really gets: a launcher may change any, and Python has `reported` its own."""
        environ = dict(self.environ)
        with contextlib.suppress(psutil.Error, OSError):
            # A process that renames itself overwrites them.
            if pid and "PATH" in (given := psutil.Process(pid).environ()):
                environ = given | {"PYTHONPATH": environ.get("PYTHONPATH", "")}
        if reported is not None:
            merged = {name: value for name, value in environ.items() if not name.startswith("CUDA_")} | dict(reported)
            environ = {name: value for name, value in merged.items() if value is not None}
        self.environ = environ

    def expect_libraries(self, paths: Sequence[str]) -> None:
        """For a program that has opened the driver."""
        self._expect_driver()
        self._pool.submit(lambda: list(map(self.library, paths)))

    def _expect_driver(self) -> None:
        # Never released: only the first caller, on whichever thread, asks.
        if self._first_to_ask.acquire(blocking=False):
            self._asked = time.monotonic()
            self._gpus = self._pool.submit(self._ask_cuda, self._gpus)

    def python_and_host(self, executable: str) -> Future[tuple[Interpreter | None, Host]]:
        if executable not in self._pythons:
            self._pythons[executable] = self._pool.submit(self._ask_python, executable)
        return self._pythons[executable]

    def compiling(self, path: str) -> bool:
        """Whether a mapped file is a suspect in a stall."""
        # A sample can see the driver before the polling does.
        self._expect_driver()
        # Healthy frameworks map the optional ones, PTX and all.
        patience = max(self._asked + _PATIENCE_SECONDS - time.monotonic(), 0)
        if usual_use(os.path.basename(path)) == "optional" or not wait([self._gpus], patience).done:
            return False
        library = self.library(path)
        return library is not None and library.compiles

    def library(self, path: str) -> Library | None:
        # The capability may become known only after a library was first read.
        if (key := (path, self.capability)) not in self._libraries:
            code = self.code(path)
            self._libraries[key] = code and describe(code, key[1])
        return self._libraries[key]

    def code(self, path: str) -> GpuCode | None:
        if path not in self._code:
            code = None
            # A mapped file may have been deleted, or may be generated code that is no binary at all.
            with contextlib.suppress(BinaryError, OSError):
                if not (".cpython-" in path or path.endswith(".pyd")) or os.path.getsize(path) > _SMALL_MODULE_BYTES:
                    code = read_gpu_code(read_binary(Path(path)))
            self._code[path] = code
        return self._code[path]

    def _ask_cuda(self, nvml: Future[GpuFacts]) -> GpuFacts:
        facts = nvml.result()
        if any(gpu.capability for gpu in facts.gpus):
            return facts
        # The program may have filled or removed the temporary folder, and its report must come all the same.
        with contextlib.suppress(OSError), scratch_cache(self.for_probes, showing=None) as environ:
            # With no context of its own, it takes nothing from the program.
            return combine(facts, ask_driver(sys.executable, environ, "context", _GPU_DEADLINE_SECONDS))
        return facts

    def _ask_python(self, executable: str) -> tuple[Interpreter | None, Host]:
        python = None
        # An embedded Python names its host program, which must not be run a second time.
        if os.path.basename(executable).startswith("python"):
            with contextlib.suppress(DoctorError):
                python = find_environment(executable, self.given)[0]
        return python, host_of(python, self.environ)


def imported_frameworks(origins: Iterable[str], python: Interpreter | None) -> tuple[Framework, ...]:
    """`origins` are the __init__.py files that the program really ran."""
    packages = list(dict.fromkeys(Path(origin).parent for origin in origins))
    others = python.import_paths if python else ()
    return tuple(
        framework
        for package in packages
        for framework in find_frameworks([str(package.parent), *others])
        if framework.name == package.name
    )

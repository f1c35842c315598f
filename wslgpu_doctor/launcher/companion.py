"""The process beside a running program. It notes the model files in use, and warms when the driver compiles.

It shares the cores with the start, so it imports and looks as little as it can.
"""

import contextlib
import os
import re
import threading
import time
from collections.abc import Mapping, Sequence

import psutil

from wslgpu_doctor.cuda.library_names import family
from wslgpu_doctor.launcher.history import History
from wslgpu_doctor.launcher.prefetch import is_named, model_files
from wslgpu_doctor.model.patterns import MODEL_FILE
from wslgpu_doctor.plumbing.files import is_path_or_program
from wslgpu_doctor.plumbing.launchers import program_words
from wslgpu_doctor.system import native
from wslgpu_doctor.system.folders import cache_path
from wslgpu_doctor.system.process_family import is_alive, with_descendants

# Between two looks: at first, and at most. A file that is read quicker than that needs no reading ahead.
_TICK_SECONDS = (0.1, 1)
# New processes and the driver's compiler are dear to look for, and can wait.
_SURVEY_SECONDS = 0.7
_LONGEST_START_SECONDS = 1800
_SMALLEST_MODEL_BYTES = 1 << 20
_MOST_FILES = 500
_ONE_OF_MANY = r"\bblobs[\\/]|-\d+-of-\d+"
# The driver's compiler is mapped by healthy programs too, so a watch that sees no compiling ends after this long.
_GLANCE_SECONDS = 6


def accompany(pid: int, history: History, command: Sequence[str], environ: Mapping[str, str]) -> None:
    """Until the program ends, or its start must be over."""
    if not history.last("command"):
        from wslgpu_doctor.plumbing.masked_command import masked_command

        history.add(command=masked_command(program_words(command), is_path_or_program), folder=os.getcwd())
    # Another start may be trimming too.
    with contextlib.suppress(OSError):
        history.trim()
    program, began, started = psutil.Process(pid), time.monotonic(), time.time() - 1
    earlier, seen = model_files(history), set[str]()
    rescue, cache_time, spare, members, surveyed = threading.Thread(), None, None, [pid], 0.0
    while is_alive(program) and (age := time.monotonic() - began) < _LONGEST_START_SECONDS:
        if not spare and (spare := _spare_of(program, history)):
            members.append(spare.pid)
        if age > surveyed + _SURVEY_SECONDS:
            roots, surveyed = filter(None, (program, spare)), age
            members = [each.pid for root in roots for each in with_descendants(root.pid)]
            compiling = None if rescue.is_alive() else next(filter(_has_compiler, members), None)
            if compiling and cache_time != (cache_time := _cache_time(environ)):
                rescue = threading.Thread(target=_warm_beside, args=(compiling, environ))
                rescue.start()
        in_use = {path for member in members for path in native.mappings.files_in_use(member)}
        if new := {path for path in in_use - seen if _is_model(path, started)}:
            seen |= new
            history.add(files=[[path, is_named(path, command)] for path in _with_other_parts(seen, earlier)])
        with contextlib.suppress(psutil.TimeoutExpired):
            program.wait(min(max(_TICK_SECONDS[0], age / 50), _TICK_SECONDS[1]))
    # It stops its workers when the program has ended.
    if rescue.is_alive():
        rescue.join()


def _spare_of(program: psutil.Process, history: History) -> psutil.Process | None:
    """A spare is no descendant of the process that stands for it."""
    with contextlib.suppress(psutil.Error, TypeError, ValueError):
        for proxy, spare in (value for name, value in history.if_changed() if name == "served"):
            if proxy in (each.pid for each in with_descendants(program.pid)):
                return psutil.Process(spare)
    return None


def _has_compiler(pid: int) -> bool:
    return "ptx-compiler" in map(family, native.mappings.mapped_files(pid))


def _is_model(path: str, started: float) -> bool:
    """One that has changed since the start is a checkpoint that the program writes."""
    with contextlib.suppress(OSError):
        status = os.stat(path)
        return (
            bool(re.search(MODEL_FILE, path)) and status.st_size >= _SMALLEST_MODEL_BYTES and status.st_mtime < started
        )
    return False


def _with_other_parts(seen: set[str], earlier: Sequence[str]) -> list[str]:
    """Parts that came from the page cache may have been read between two looks."""
    folders = set(map(os.path.dirname, seen))
    others = (path for path in earlier if os.path.dirname(path) in folders and re.search(_ONE_OF_MANY, path))
    return sorted({*seen, *others})[:_MOST_FILES]


def _cache_time(environ: Mapping[str, str]) -> float:
    index = cache_path(environ) / "index"
    return index.stat().st_mtime if index.exists() else 0


def _warm_beside(pid: int, environ: Mapping[str, str]) -> None:
    from concurrent.futures import ThreadPoolExecutor

    from wslgpu_doctor.causes.ptx_jit import PTX_JIT
    from wslgpu_doctor.trace.context import TraceContext
    from wslgpu_doctor.trace.rescue import Rescue
    from wslgpu_doctor.trace.targets import Target
    from wslgpu_doctor.trace.watch import Watch

    rescue = Rescue(say=lambda _: None)
    with ThreadPoolExecutor() as pool, contextlib.suppress(psutil.Error), contextlib.closing(rescue):
        watch = Watch(Target(pid), TraceContext(environ, pool), pool)

        def is_over() -> bool:
            rescue(watch)
            compiling = (
                sample.time for sample in reversed(watch.record.samples) if sample.attribution.cause is PTX_JIT
            )
            return not rescue.is_warming and time.monotonic() > next(compiling, watch.target.started) + _GLANCE_SECONDS

        watch.follow(until=is_over)

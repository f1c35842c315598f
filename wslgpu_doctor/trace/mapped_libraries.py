"""The GPU libraries that a traced program mapped, and how far each counted in its start."""

import os
import sys
from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from wslgpu_doctor.binaries.gpu_code import Task
from wslgpu_doctor.cuda.library_names import is_cuda_library, usual_use
from wslgpu_doctor.driver.cache_query import cached_tasks
from wslgpu_doctor.driver.workers import DriverAccess
from wslgpu_doctor.model import Cache, Framework, JitEstimate, Library
from wslgpu_doctor.plumbing.progress import no_progress
from wslgpu_doctor.trace.context import TraceContext

_ASKING_SECONDS = 10
# A few modules of a library may never load, on any run.
_CACHED_SHARE = 0.9


def mapped_libraries(
    paths: Iterable[str], context: TraceContext, frameworks: Sequence[Framework], compiled: Collection[str]
) -> list[Library]:
    """`compiled` holds the paths that the program stalled in. Other PTX cost this run nothing."""
    libraries = []
    for library in filter(None, map(context.library, paths)):
        owner = _owner(library, frameworks)
        if library.path in compiled or (library.verdict != "jit" and _always_loaded(library, owner)):
            library = replace(library, use="start")
        elif usual_use(library.name) == "optional" or (library.verdict != "native" and library.lazy):
            library = replace(library, use="optional")
        else:
            library = replace(library, use="if-used")
        libraries.append(replace(library, framework=owner and owner.name))
    return libraries


def with_cached_code(
    libraries: list[Library], context: TraceContext, frameworks: Sequence[Framework], cache: Cache
) -> list[Library]:
    """A start that is fast only thanks to the cache is slow again after the next driver update."""
    capability = context.capability
    tasks: dict[str, list[Task]] = {}
    for library in libraries:
        code = context.code(library.path)
        at_start = _always_loaded(library, _owner(library, frameworks)) or not frameworks
        if code and capability and library.verdict == "jit" and library.use == "if-used" and at_start:
            tasks[library.path] = code.jit_tasks(capability)
    asked = [task for own in tasks.values() for task in own]
    cached = cached_tasks(asked, cache, DriverAccess(sys.executable, context.environ, _ASKING_SECONDS, no_progress))

    def judged(library: Library) -> Library:
        hits = sum(task in (cached or ()) for task in tasks.get(library.path, ()))
        if not hits or hits < library.jit_modules * _CACHED_SHARE:
            return library
        return replace(library, use="start", estimate=JitEstimate(cached_modules=hits))

    return list(map(judged, libraries))


def _owner(library: Library, frameworks: Sequence[Framework]) -> Framework | None:
    """The framework that it is part of, or that loads it as one of NVIDIA's own."""
    for framework in frameworks:
        if _is_inside(library, framework):
            return framework
    return next(iter(frameworks), None) if is_cuda_library(library.name) else None


def _is_inside(library: Library, framework: Framework) -> bool:
    """Its folder may have a longer name, as jaxlib and tensorflow_core do."""
    folder = os.path.realpath(framework.path or "/nonexistent")
    return library.path.startswith(tuple(folder + ending + os.sep for ending in ("", "lib", "_core", "_plugins")))


def _always_loaded(library: Library, owner: Framework | None) -> bool:
    is_own = owner is not None and _is_inside(library, owner)
    return usual_use(library.name, "start" if is_own else "if-used") == "start"

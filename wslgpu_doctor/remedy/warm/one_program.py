"""Warms the libraries that one program has loaded, while it is stalled or for its next start."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from wslgpu_doctor.cuda.library_names import family, is_cuda_library, usual_use
from wslgpu_doctor.model import Evidence, Library, Warming
from wslgpu_doctor.packages.interpreter import with_own_python
from wslgpu_doctor.plumbing.errors import DoctorError
from wslgpu_doctor.plumbing.progress import Progress
from wslgpu_doctor.remedy.result_check import compiled_frameworks
from wslgpu_doctor.remedy.warm.compiling import checked, warm
from wslgpu_doctor.system import native
from wslgpu_doctor.system.resources import spare_cores
from wslgpu_doctor.trace.attaching import attach

# Long enough to see which library it is in.
_GLANCE_SECONDS = 1.2


def warm_process(
    pid: int, named: Sequence[Path], jobs: int | None, environ: Mapping[str, str], progress: Progress
) -> Warming:
    """The process finds each entry as it comes to that module, so it need not be restarted."""
    progress(f"looking at process {pid}")
    evidence = attach(pid, _GLANCE_SECONDS, environ)
    if not native.mappings.shares_files_and_user(pid):
        raise DoctorError(f"process {pid} uses the cache of another user or container; run warm as that user, there")
    if not (evidence.cache and evidence.program and evidence.program.opened_driver):
        raise DoctorError(f"process {pid} has not opened the GPU; `wslgpu-doctor attach {pid}` says what it is doing")
    libraries = [*named, *needed_libraries(evidence, with_cudnn=True)]
    if not libraries:
        return Warming()
    theirs = {name: value for name, value in environ.items() if not name.startswith("CUDA_")}
    theirs |= {name: value for name, value in evidence.variables.items() if name.startswith("CUDA_")}
    jobs = spare_cores() if jobs is None else jobs
    theirs["CUDA_CACHE_PATH"] = evidence.cache.path
    warming = warm_libraries(libraries, theirs, jobs, progress)
    if evidence.python:
        warming = replace(warming, unsupported=tuple(compiled_frameworks(evidence.libraries)))
        return checked(warming, evidence.python.path, theirs, progress)
    return warming


def warm_libraries(paths: Sequence[Path], environ: Mapping[str, str], jobs: int | None, progress: Progress) -> Warming:
    return warm(environ=with_own_python(environ), libraries=paths, jobs=jobs, progress=progress)


def needed_libraries(evidence: Evidence, *, with_cudnn: bool) -> list[Path]:
    """Those that it has stalled in, and those that are sure to follow. A framework maps many that it never calls."""

    def is_needed(library: Library) -> bool:
        if library.use != "if-used":
            return library.use == "start"
        is_own = library.framework is not None and not is_cuda_library(library.name)
        is_cudnn = family(library.name) == "cudnn"
        return is_own or usual_use(library.name, "if-used") == "start" or (with_cudnn and is_cudnn)

    return [Path(library.path) for library in evidence.libraries if library.verdict == "jit" and is_needed(library)]

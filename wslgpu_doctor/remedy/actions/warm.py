"""Fills the driver's cache."""

from collections.abc import Mapping
from pathlib import Path

from wslgpu_doctor.causes.ptx_jit import PTX_JIT
from wslgpu_doctor.plumbing.errors import DoctorError
from wslgpu_doctor.plumbing.units import counted, duration
from wslgpu_doctor.remedy.actions.kind import Kind, Subject
from wslgpu_doctor.remedy.edits import record_caches
from wslgpu_doctor.remedy.record import Filled
from wslgpu_doctor.system.folders import abbreviated, cache_path
from wslgpu_doctor.system.native import DRIVER_IS_MEASURED


def _warm(variables: Mapping[str, str], subject: Subject) -> str:
    record_caches([Filled(kind="driver", path=abbreviated(cache_path(variables), subject.environ))], subject.environ)
    if subject.libraries:
        # These import the tracer and the survey, which the other cures do not need.
        from wslgpu_doctor.remedy.warm.one_program import warm_libraries

        warming = warm_libraries(subject.libraries, variables, None, subject.progress)
    else:
        from wslgpu_doctor.remedy.warm.compiling import warm

        warming = warm(environ=variables, python=subject.python, progress=subject.progress)
    if warming.interrupted:
        raise KeyboardInterrupt
    if warming.shortfall:
        raise DoctorError(warming.shortfall)
    compiled = sum(library.compiled for library in warming.libraries)
    done = f"Compiled {counted(compiled, 'module')} into the driver's cache, in {duration(warming.seconds)}."
    return done if DRIVER_IS_MEASURED else " ".join([done, *warming.notes])


KIND = Kind(
    apply=lambda actions, variables, subject: (_warm(variables, subject) for _ in actions),
    places=lambda _, report, __: [Path(report.cache.path)] if report.cache else [],
    lost_at="driver-update",
    ends_wait=PTX_JIT.code,
    needs_result_check=True,
)

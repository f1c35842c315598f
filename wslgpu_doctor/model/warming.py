"""What `warm` did."""

from typing import Literal

from msgspec import Struct

from wslgpu_doctor.model.report import Finding
from wslgpu_doctor.model.software import FrameworkName
from wslgpu_doctor.plumbing.shell_syntax import ShellSyntax

WRONG_RESULTS = "This build computes wrong results on this GPU, and compiling cannot fix that."


class WarmedLibrary(Struct, frozen=True, kw_only=True):
    """Counts of the modules that need compiling on this GPU."""

    name: str
    at_start: bool
    modules: int
    compiled: int
    # The driver refused them, or they killed their worker twice.
    failed: int
    # By the driver's own answer at the end; None when it could not be asked.
    cached: int | None
    missing_ptx_bytes: int


class LeftOut(Struct, frozen=True, kw_only=True):
    """PTX that a program may still have to compile."""

    library: str
    reason: Literal["generated", "optional", "no-room"]
    ptx_bytes: int


class Warming(Struct, frozen=True, kw_only=True):
    libraries: tuple[WarmedLibrary, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    jobs: int = 0
    seconds: float = 0
    # The sum over the modules, and the longest one: no number of cores beats that.
    compile_seconds: float = 0
    longest_seconds: float = 0
    interrupted: bool = False
    # The limit of a `fix` that the calling shell does not have yet.
    limit_to_export: int | None = None
    shell: ShellSyntax = "sh"
    notes: tuple[str, ...] = ()
    # Those of the warmed frameworks whose makers do not support this GPU, and what a check of their results found.
    unsupported: tuple[FrameworkName, ...] = ()
    wrong: Finding | None = None

    @property
    def shortfall(self) -> str | None:
        """Why the run was in vain, wholly or in part. A few modules that will not compile are no such reason."""
        if self.libraries and all(library.failed == library.modules for library in self.libraries):
            return "the driver would compile none of the modules: see `wslgpu-doctor diagnose`"
        lost = sum(each.modules - each.failed - each.cached for each in self.libraries if each.cached is not None)
        if lost > 0 and not self.interrupted:
            return f"the driver did not keep {lost} of the modules: run `wslgpu-doctor fix --cache-size 4G`, then again"
        return None

"""The files with GPU code that have been read, the packages that they belong to, and the files that could not be."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from msgspec.structs import replace

from wslgpu_doctor.binaries.binary import Binary, BinaryError, Unsupported, open_regular
from wslgpu_doctor.binaries.formats import with_gpu_code
from wslgpu_doctor.binaries.gpu_code import GpuCode, Task, describe, gpu_code_in
from wslgpu_doctor.cuda.library_names import cuda_major, is_cuda_library, library_title, usual_use
from wslgpu_doctor.model import Capability, FrameworkName, Library, Package, UnreadableFile, Use
from wslgpu_doctor.packages.frameworks import framework_in
from wslgpu_doctor.packages.variants import for_other_gpus, not_chosen, rank
from wslgpu_doctor.plumbing.progress import Progress

_USES: tuple[Use, ...] = get_args(Use)
_TORCH_LIBRARY = re.compile(r"(lib)?(torch|c10)[_.]")
# All its compiled kernels are for particular GPUs, and elsewhere it falls back to PyTorch's and Triton's.
_ONLY_EXTRA_KERNELS = ("torchao",)


@dataclass(eq=False)
class Owner:
    """Two wheels may have one name, so a package is known by this object."""

    package: Package


@dataclass
class Entry:
    binary: Binary
    code: GpuCode
    use: Use
    framework: FrameworkName | None = None
    owner: Owner | None = None
    # It is installed, and nothing is known to ask for it.
    idle: bool = False


class Inventory:
    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        # By real path.
        self.entries: dict[str, Entry] = {}
        # The CUDA release by which a package chooses among its alternatives.
        self.cuda: str | None = None
        self._unreadable: dict[Path, UnreadableFile] = {}

    @property
    def unreadable(self) -> tuple[UnreadableFile, ...]:
        return tuple(self._unreadable.values())

    def libraries(self, capability: Capability | None, others: Sequence[Capability] = ()) -> tuple[Library, ...]:
        groups: dict[Owner | None, list[Library]] = {}
        for entry in self._worth_listing():
            if library := describe(entry.code, capability, others):
                package = entry.owner and entry.owner.package.name
                library = replace(library, use=entry.use, framework=entry.framework, package=package)
                groups.setdefault(entry.owner, []).append(library)
        libraries = []
        for owner, group in groups.items():
            spare = not_chosen([each for each in group if not each.framework], self.cuda)
            if owner and capability:
                used = [each for each in group if each.path not in spare and each.use != "optional"]
                spare |= for_other_gpus(used, capability)
            libraries += [
                replace(each, spare=True, use=each.use if each.framework else "optional")
                if each.path in spare
                else each
                for each in group
            ]
        return tuple(sorted(libraries, key=lambda library: (_USES.index(library.use), -library.ptx_bytes)))

    def _worth_listing(self) -> list[Entry]:
        """An idle file is listed only to give its package a row, and never beside the copy that is loaded."""
        busy = [entry for entry in self.entries.values() if not entry.idle]
        owners, names = {entry.owner for entry in busy}, {entry.code.name for entry in busy}
        idle = (entry for entry in self.entries.values() if entry.idle)
        return busy + [entry for entry in idle if entry.owner not in owners and entry.code.name not in names]

    def packages(self, libraries: Sequence[Library]) -> tuple[Package, ...]:
        """What these libraries add up to, the worst first."""
        entries = {str(entry.code.path): entry for entry in self.entries.values()}
        groups: dict[Owner, list[Library]] = {}
        for library in libraries:
            if owner := entries[library.path].owner:
                groups.setdefault(owner, []).append(library)
        packages = [_summed_up(owner.package, group, entries) for owner, group in groups.items()]
        return tuple(sorted(packages, key=_worst_first))

    def jit_tasks(self, library: Library, capability: Capability) -> list[Task]:
        return self.entries[os.path.realpath(library.path)].code.jit_tasks(capability)

    def add_file(self, path: Path, use: Use, owner: Owner | None = None, *, idle: bool = False) -> Entry | None:
        """A file that a search found, which most likely has no GPU code."""
        key = os.path.realpath(path)
        if key not in self.entries and path not in self._unreadable:
            with self.noting_faults(owner), open_regular(path) as file:
                if binary := with_gpu_code(path, file, os.fstat(file.fileno()).st_size):
                    self.progress(f"reading {path.name}")
                    self.entries[key] = Entry(binary, gpu_code_in(file, binary), use, idle=idle)
        if entry := self.entries.get(key):
            entry.owner = entry.owner or owner
        return entry

    def add_wheel(self, path: Path) -> None:
        from wslgpu_doctor.binaries.wheel import members, metadata_of, open_wheel
        from wslgpu_doctor.packages.distributions import package_of

        entries = {}
        with open_wheel(path) as archive:
            owner = Owner(replace(package_of(metadata_of(path, archive), path.stem), wheel=str(path)))
            for name, file, size in members(path, archive):
                self.progress(f"reading {name.name}")
                with self.noting_faults(owner, Unsupported):
                    if binary := with_gpu_code(name, file, size):
                        code = gpu_code_in(file, binary, with_generated=library_title(name.name) == "TensorFlow")
                        entries[str(name)] = Entry(binary, code, use_in(owner.package, name), owner=owner)
        self.entries |= entries

    @contextlib.contextmanager
    def noting_faults(self, owner: Owner | None = None, kind: type[BinaryError] = BinaryError) -> Iterator[None]:
        try:
            yield
        except kind as error:
            self.note(error, owner)

    def note(self, error: BinaryError, owner: Owner | None = None) -> None:
        self._unreadable[error.path] = UnreadableFile(
            path=str(error.path),
            reason=error.reason,
            skipped=isinstance(error, Unsupported),
            package=owner.package.name if owner else None,
        )


def use_in(package: Package, path: Path) -> Use:
    """Nothing says that a program imports the package, so no file of it is charged to a start."""
    return "optional" if package.name in _ONLY_EXTRA_KERNELS or usual_use(path.name) == "optional" else "if-used"


def _summed_up(package: Package, libraries: Sequence[Library], entries: dict[str, Entry]) -> Package:
    """It is judged by the files that matter most: those of every start, or else those that it may use."""
    chosen = [each for each in libraries if not each.spare] or libraries
    use = min((each.use for each in chosen), key=_USES.index)
    counted = [each for each in chosen if each.use == use]
    worst = max(counted, key=_telling)
    needed = [name for each in counted for name in entries[each.path].binary.needed]
    cuda = [*map(cuda_major, [*needed, *(each.name for each in package.dependencies)]), worst.cuda_version]
    extra_kernels = package.name in _ONLY_EXTRA_KERNELS
    return replace(
        package,
        framework=framework_in(package.name),
        windows=entries[worst.path].binary.windows,
        links_to_torch=any(map(_TORCH_LIBRARY.match, needed)),
        cuda_libraries=all(is_cuda_library(each.name) for each in libraries),
        cuda_version=next(filter(None, cuda), None),
        verdict=None if extra_kernels else worst.verdict,
        use=use,
        ptx_bytes=sum(each.ptx_bytes for each in counted if each.verdict == "jit" and not extra_kernels),
        architectures=worst.architectures,
    )


def _telling(library: Library) -> tuple[int, bool, int]:
    return rank(library.verdict) if library.verdict else -1, not is_cuda_library(library.name), library.ptx_bytes


def _worst_first(package: Package) -> tuple[object, ...]:
    badness = rank(package.verdict) if package.verdict else 0
    lacks = bool(package.missing)
    return (
        package.use == "optional",
        -max(badness, lacks),
        -package.ptx_bytes,
        package.cuda_libraries,
        _USES.index(package.use),
        package.name,
    )

"""A file's GPU code, and its verdict for one GPU."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from wslgpu_doctor.binaries.architectures import COMMON_CAPABILITIES, fit, merge_alike
from wslgpu_doctor.binaries.binary import FATBIN_SECTION, Binary, BinaryError, Unsupported, open_regular
from wslgpu_doctor.binaries.elf import relocated_pointer
from wslgpu_doctor.binaries.fatbin import CorruptFatBinary, Module, find_modules, linked_wrappers, read_modules
from wslgpu_doctor.cuda.releases import cuda_of_ptx
from wslgpu_doctor.model import Capability, Library, architecture_number

_FIRST_PTX_WITH_LAZY_LOADING = (7, 7)
# Room for 40,000 modules.
_LARGEST_WRAPPER_BYTES = 1 << 20
# Modules and their entries together. The largest real libraries have about 15,000.
_MOST_ENTRIES = 300_000
# These hold one empty module, which says nothing about their kernels: those lie elsewhere, or in a private format.
_PLACEHOLDERS = ("libcufft", "libnppc.", "cufft64", "cufftw64", "nppc64")


class Task(NamedTuple):
    """A module that the driver would have to compile."""

    path: str
    offset: int
    size: int
    ptx_bytes: int
    relocatable: bool = False

    def line(self) -> bytes:
        return json.dumps([self.path, self.offset, self.size, self.relocatable]).encode()


class GpuCode(NamedTuple):
    path: Path
    name: str
    modules: list[Module]
    generated: list[Module]

    def jit_tasks(self, capability: Capability) -> list[Task]:
        return [
            Task(str(self.path), module.offset, module.size, ptx_bytes, module.role == "relocatable")
            for module, ptx_bytes in fit(self.modules, capability).jit
        ]


def read_gpu_code(binary: Binary, *, with_generated: bool = False) -> GpuCode:
    with open_regular(binary.path) as file:
        return gpu_code_in(file, binary, with_generated=with_generated)


def gpu_code_in(file: BinaryIO, binary: Binary, *, with_generated: bool = False) -> GpuCode:
    """`with_generated` also searches the read-only data, which means reading all of it."""
    start, end, _ = binary.sections.get(".rodata", (0, 0, 0))
    try:
        generated = _collected(binary, find_modules(file, start, end)) if with_generated else []
        modules = _collected(binary, _registered_modules(file, binary))
    except CorruptFatBinary as error:
        raise BinaryError(binary.path, f"has corrupt GPU code ({error}); reinstall it") from None
    return GpuCode(binary.path, binary.soname or binary.path.name, modules, generated)


def _collected(binary: Binary, modules: Iterator[Module]) -> list[Module]:
    collected, entries = [], 0
    for module in modules:
        collected.append(module)
        if (entries := entries + 1 + len(module.codes)) > _MOST_ENTRIES:
            raise Unsupported(binary.path, f"has over {_MOST_ENTRIES:,} pieces of GPU code, the most that is read")
    return collected


def _registered_modules(file: BinaryIO, binary: Binary) -> Iterator[Module]:
    if not (fatbin := binary.sections.get(FATBIN_SECTION)):
        return
    start, end, address = binary.sections.get(".nvFatBinSegment", (0, 0, 0))
    file.seek(start)
    linked = {
        (pointer or relocated_pointer(file, binary, address + offset)) - fatbin.address + fatbin.start
        for offset, pointer in linked_wrappers(file.read(min(end - start, _LARGEST_WRAPPER_BYTES)))
    }
    for module in read_modules(file, fatbin.start, fatbin.end):
        yield module._replace(role="linked") if module.offset in linked else module
    start, end, _ = binary.sections.get("__nv_relfatbin", (0, 0, 0))
    for module in read_modules(file, start, end) if linked else ():
        yield module._replace(role="relocatable")


def describe(code: GpuCode, capability: Capability | None, others: Sequence[Capability] = ()) -> Library | None:
    """None for a file with no GPU code. `others` get a verdict too, beside the common capabilities.

    `lazy` says only that the library can load lazily; the driver decides whether it does.
    """
    modules = [] if code.name.startswith(_PLACEHOLDERS) and len(code.modules) == 1 else code.modules
    codes = [entry for module in modules for entry in module.codes]
    if not codes and not any(module.codes for module in code.generated):
        return None
    ptx_version = max((entry.version for entry in codes if entry.is_ptx), default=None)
    lazy = ptx_version is not None and ptx_version >= _FIRST_PTX_WITH_LAZY_LOADING
    # Without PTX the file's age is unknown.
    eager = ptx_version is not None and not lazy
    kinds = {entry[:3]: entry for entry in codes}
    here = fit(modules, capability, eager=eager) if capability else fit([], "0.0")
    generated = fit(code.generated, capability) if capability else here
    merged = merge_alike(modules)
    return Library(
        path=str(code.path),
        name=code.name,
        # Generated kernels leave the verdict alone, so a file with nothing else has none.
        verdict=here.verdict if capability and codes else None,
        ptx_bytes=here.ptx_bytes,
        lazy=lazy,
        cuda_version=ptx_version and cuda_of_ptx("{}.{}".format(*ptx_version)),
        native_modules=here.native,
        jit_modules=len(here.jit),
        unusable_modules=here.unusable,
        linked_ptx_bytes=sum(size for module, size in here.jit if module.role == "relocatable"),
        unlinkable=here.unlinkable,
        machine_code_entries=sum(not entry.is_ptx for entry in codes),
        ptx_entries=sum(entry.is_ptx for entry in codes),
        architectures=tuple(kinds[kind].name for kind in sorted(kinds)),
        verdict_by_capability={
            other: fit(merged, other, eager=eager).verdict
            for other in sorted({*COMMON_CAPABILITIES, *others}, key=architecture_number)
            if codes
        },
        generated_jit_modules=len(generated.jit),
        generated_ptx_bytes=generated.ptx_bytes,
    )

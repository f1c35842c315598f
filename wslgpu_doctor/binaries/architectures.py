"""Which code runs on which GPU."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from wslgpu_doctor.binaries.fatbin import Code, Module
from wslgpu_doctor.cuda.rates import NOTICEABLE_PTX_BYTES
from wslgpu_doctor.model import Capability, Verdict, architecture_number

COMMON_CAPABILITIES = ("6.1", "7.0", "7.5", "8.0", "8.6", "8.9", "9.0", "10.0", "12.0")

# Jetson chips share no machine code with the desktop chips of their generation.
_JETSON = frozenset({53, 62, 72, 87, 101})


class Fit(NamedTuple):
    """Which of a file's modules run on one GPU, and which must be compiled."""

    native: int
    # Each module that the driver would compile, with its PTX bytes.
    jit: list[tuple[Module, int]]
    unusable: int
    # A device-linked module does not fit, and there is nothing to link another from.
    unlinkable: bool
    # Its runtime gives up at such a module. A lazy one fails only in that module's own kernels.
    eager: bool

    @property
    def ptx_bytes(self) -> int:
        return sum(size for _, size in self.jit)

    @property
    def verdict(self) -> Verdict:
        if self.unlinkable and self.eager:
            return "cannot-run"
        if not self.native:
            return "jit" if self.jit else "cannot-run"
        return "jit" if self.ptx_bytes >= NOTICEABLE_PTX_BYTES else "native"


def fit(modules: Sequence[Module], capability: Capability, *, eager: bool = False) -> Fit:
    gpu = architecture_number(capability)
    usable = [
        (module, [code for code in module.codes if runs_on(code.is_ptx, code.architecture, code.suffix, gpu)])
        for module in modules
    ]
    # Where a linked module does not fit, the driver compiles the relocatable ones, and links them in its place.
    relinks = any(module.role == "linked" and not codes for module, codes in usable)
    linkable = any(module.role == "relocatable" and codes for module, codes in usable)
    native, jit, unusable = 0, [], 0
    for module, codes in usable:
        if module.role == "relocatable" and not (relinks and codes and all(code.is_ptx for code in codes)):
            continue
        if not codes:
            unusable += not (module.role == "linked" and linkable)
        elif all(code.is_ptx for code in codes):
            jit.append((module, max(codes, key=_closeness).uncompressed_size))
        else:
            native += 1
    return Fit(native, jit, unusable, relinks and not linkable, eager)


def merge_alike(modules: Sequence[Module]) -> list[Module]:
    """One module for each set of architectures, with the sizes added up. These give the same verdicts, sooner."""
    groups: dict[tuple[object, ...], list[Module]] = {}
    for module in modules:
        groups.setdefault((module.role, *(code[:3] for code in module.codes)), []).append(module)
    return [
        group[0]._replace(
            codes=tuple(
                alike[0]._replace(uncompressed_size=sum(code.uncompressed_size for code in alike))
                for alike in zip(*(module.codes for module in group), strict=True)
            )
        )
        for group in groups.values()
    ]


@cache
def runs_on(is_ptx: bool, architecture: int, suffix: str, gpu: int) -> bool:
    if architecture == gpu:
        return True
    if architecture > gpu or suffix == "a":
        return False
    if is_ptx and not suffix:
        return True
    return architecture // 10 == gpu // 10 and not _JETSON & {architecture, gpu}


def _closeness(code: Code) -> tuple[int, bool]:
    return code.architecture, bool(code.suffix)

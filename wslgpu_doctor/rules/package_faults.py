"""Packages beside the frameworks that cannot run on the GPU, or that lack their CUDA libraries."""

from collections.abc import Iterator

from wslgpu_doctor.advice.builds.package_advice import code_cure, cures, library_cure, other_cuda
from wslgpu_doctor.cuda.library_names import short_name
from wslgpu_doctor.model import Evidence, Finding, Package
from wslgpu_doctor.plumbing.units import listed
from wslgpu_doctor.rules.missing_code import counted_files, gpu_phrase, lacking_code, package_names, package_subject

_MOST_NAMES = 3


def package_faults(evidence: Evidence) -> Iterator[Finding]:
    unfit = lacking_code(evidence, "cannot-run")
    if unfit:
        yield Finding(
            code="no-kernel-image",
            # `diagnose` asks about a start, which may never import the package.
            severity="error" if evidence.source == "inspect" else "warning",
            title=f"{package_names(unfit)} {'has' if len(unfit) == 1 else 'have'} no code that "
            f"{gpu_phrase(evidence)} can run.",
            subject=package_subject(unfit),
            confidence="likely" if all(_only_linked(evidence, package) for package in unfit) else "certain",
            details=(_why(evidence, unfit[0]) if len(unfit) == 1 else "Each fails if it is used on this GPU.",),
            remedies=cures([code_cure(evidence, package) for package in unfit]),
        )
    # The build that cures the first fault may need other libraries.
    if lacking := [package for package in evidence.packages if package.missing and package not in unfit]:
        names = list(dict.fromkeys(short_name(each.name) for package in lacking for each in package.missing))
        yield Finding(
            code="missing-library",
            severity="warning",
            title=f"{package_names(lacking)} cannot load {listed(names, _MOST_NAMES)}, if used on the GPU.",
            subject=package_subject(lacking),
            # From WSL, the PATH of Windows is seen only in part.
            confidence="possible" if lacking[0].windows else "certain",
            details=tuple(filter(None, map(_mismatch, lacking[:_MOST_NAMES]))),
            remedies=cures([library_cure(evidence, package) for package in lacking]),
        )


def _only_linked(evidence: Evidence, package: Package) -> bool:
    """Only its device-linked code lacks PTX. That was fatal in every build tried, so failure is likely, not certain."""
    return all(each.compiles for each in counted_files(evidence, package) if each.verdict == "cannot-run")


def _why(evidence: Evidence, package: Package) -> str:
    if _only_linked(evidence, package):
        return "Its device-linked code has neither machine code nor PTX for this GPU, so it compiles and then fails."
    return f"It was built for {' '.join(package.architectures)}, and fails if it is used on this GPU."


def _mismatch(package: Package) -> str:
    present, own = other_cuda(package), (package.cuda_version or "").partition(".")[0]
    return (
        f"{package.name} is built for CUDA {own}, and the libraries here are of CUDA {present}."
        if present and own
        else ""
    )

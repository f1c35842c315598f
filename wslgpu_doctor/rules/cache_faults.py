"""The compute cache cannot keep what the driver compiles, so that every start pays again."""

import shlex
from collections.abc import Iterator

from wslgpu_doctor.advice.remedies import REMOVE_IT, on_windows, raise_limit, remedy_for
from wslgpu_doctor.cuda.library_names import family
from wslgpu_doctor.cuda.rates import CACHE_BYTES_PER_PTX_BYTE
from wslgpu_doctor.cuda.variables import LIMIT
from wslgpu_doctor.model import MAX_CACHE_BYTES, Action, Cache, Evidence, Finding, Library, Remedy, Severity, runnable
from wslgpu_doctor.plumbing.units import MIB, binary_size
from wslgpu_doctor.rules.missing_code import culprits

_TURN_ON = Action(grade="safe", summary="Turn the cache on.", variables={"CUDA_CACHE_DISABLE": "0"})
_EVERY_START = "Every start compiles again, and the driver says nothing."
_AFTER_AN_UPDATE = "What is cached still serves, but after the next driver update every start compiles again."
_NOT_YET = "Nothing here needs much of it now, but any PTX is compiled at each start."
VOLUME_FLAGS = f"-v cuda-cache:/cuda-cache -e CUDA_CACHE_PATH=/cuda-cache -e {LIMIT}="
_OWN_FOLDER = 'export CUDA_CACHE_PATH="/var/tmp/cuda-cache-$(id -u)"'


def cache_faults(evidence: Evidence) -> Iterator[Finding]:
    cache = evidence.cache
    if cache is None:
        return
    need = _space(culprits(evidence))
    needed = need >= MIB or bool(evidence.stalls_of("ptx-jit"))
    # Entries that are there still hit, whatever keeps new ones out.
    paying = _missing_space(evidence) >= MIB or bool(evidence.stalls_of("ptx-jit"))
    severity: Severity = "error" if paying else "warning"
    consequence = _EVERY_START if paying else _AFTER_AN_UPDATE if needed else _NOT_YET
    if cache.disabled:
        yield Finding(
            code="cache-disabled",
            severity=severity,
            title="CUDA_CACHE_DISABLE=1 turns the driver's cache off.",
            details=(consequence,),
            remedies=(remedy_for(evidence, _TURN_ON, REMOVE_IT),),
        )
    if not cache.writable:
        yield Finding(
            code="cache-unwritable",
            severity=severity,
            title=f"The driver cannot write to its cache, {cache.path}.",
            details=(consequence,),
            remedies=_make_writable(evidence, cache),
        )
    if not cache.limit_valid:
        yield Finding(
            code="cache-size-invalid",
            severity=severity,
            title=f"The driver reads CUDA_CACHE_MAXSIZE={shlex.quote(cache.limit_setting or '')} as "
            f"{binary_size(cache.limit_bytes)}, so it stores nothing.",
            details=("It takes plain bytes, with no unit.", consequence),
            remedies=(raise_limit(evidence),),
        )
    elif not cache.disabled:
        yield from _too_small(evidence, cache, need)
    if needed:
        yield from _disk_full(evidence, cache)
        yield from _not_persistent(evidence, cache)


def _space(libraries: list[Library]) -> int:
    return sum(
        (library.estimate and library.estimate.cache_bytes) or round(library.ptx_bytes * CACHE_BYTES_PER_PTX_BYTE)
        for library in libraries
    )


def _too_small(evidence: Evidence, cache: Cache, need: int) -> Iterator[Finding]:
    certain = _space([library for library in culprits(evidence) if not library.lazy])
    cudnn = _space(
        [
            each
            for each in runnable(evidence.libraries)
            if each.verdict == "jit" and family(each.name) == "cudnn" and each.use != "optional"
        ]
    )
    limit = binary_size(cache.limit_bytes) + (" by default" if cache.limit_setting is None else "")
    severity: Severity
    if certain > cache.limit_bytes:
        severity = "error" if _missing_space(evidence) else "warning"
        title = f"The cache holds {limit}, and a start needs about {binary_size(certain)}."
    elif need + cudnn > cache.limit_bytes:
        when = "with cuDNN" if cudnn else "as kernels are used"
        severity = "warning"
        title = f"The cache holds {limit}, and {when} the need is up to {binary_size(need + cudnn)}."
    elif cache.limit_bytes < 256 * MIB and not need:
        severity, title = "info", f"The cache holds only {limit}, though nothing here is known to need more."
    else:
        return
    yield Finding(
        code="cache-too-small",
        severity=severity,
        title=title,
        details=()
        if severity == "info"
        else ("New entries push the others out, and from then on every start compiles again.",),
        remedies=(raise_limit(evidence),)
        if cache.limit_bytes < MAX_CACHE_BYTES
        else (Remedy(text="That is the driver's largest cache: only a build with machine code helps."),),
    )


def _make_writable(evidence: Evidence, cache: Cache) -> tuple[Remedy, ...]:
    elsewhere = Remedy(text="Use a folder of your own:", commands=(_OWN_FOLDER,))
    if on_windows(evidence):
        elsewhere = remedy_for(evidence, Action(variables={"CUDA_CACHE_PATH": "~/cuda-cache"}), elsewhere.text)
    if cache.spare_path:
        summary = f"Keep the cache in {cache.spare_path}, which you can write."
        move = Action(grade="safe", summary=summary, variables={"CUDA_CACHE_PATH": cache.spare_path})
        elsewhere = remedy_for(evidence, move, elsewhere.text)
    # A folder that was chosen may be shared, and is not ours to take over.
    if evidence.variables.get("CUDA_CACHE_PATH") or on_windows(evidence):
        return (elsewhere,)
    take_back = 'sudo chown -R "$(id -u)" ~/.nv && chmod -R u+rwX ~/.nv'
    return elsewhere, Remedy(label="Or", text="If a run under sudo took it over, take it back:", commands=(take_back,))


def _missing_space(evidence: Evidence) -> int:
    return sum(each.estimate.missing_cache_bytes if each.estimate else _space([each]) for each in culprits(evidence))


def _disk_full(evidence: Evidence, cache: Cache) -> Iterator[Finding]:
    missing = _missing_space(evidence)
    if cache.disk_free_bytes is not None and cache.disk_free_bytes < missing:
        yield Finding(
            code="cache-disk-full",
            severity="error",
            title=f"The cache needs {binary_size(missing)} more; its disk has {binary_size(cache.disk_free_bytes)}.",
            details=(_EVERY_START,),
            remedies=(Remedy(text=f"Free some space for {cache.path}, or set CUDA_CACHE_PATH to another disk."),),
        )


def not_kept(evidence: Evidence) -> bool:
    return any(place.role == "cache" and place.kind == "ephemeral" for place in evidence.places)


def _not_persistent(evidence: Evidence, cache: Cache) -> Iterator[Finding]:
    if not not_kept(evidence):
        return
    if evidence.in_container:
        title = f"The cache, {cache.path}, is deleted with this container, so each new one compiles again."
        command = f"docker run --gpus all {VOLUME_FLAGS}{MAX_CACHE_BYTES} IMAGE"
        remedy = Remedy(text="Keep it in a volume", commands=(command,), side="docker-host")
    else:
        title = f"The cache, {cache.path}, is kept in memory, so it is compiled again after each restart."
        remedy = Remedy(text="Move it to a disk:", commands=(_OWN_FOLDER,))
    yield Finding(code="cache-not-persistent", severity="warning", title=title, remedies=(remedy,))

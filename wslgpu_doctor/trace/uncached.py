"""`--expect-cached`: all that a start has compiled or downloaded."""

from collections.abc import Iterator, Sequence

from wslgpu_doctor.causes import CAUSES
from wslgpu_doctor.causes.network_wait import DOWNLOAD
from wslgpu_doctor.causes.no_bytecode import NO_BYTECODE
from wslgpu_doctor.causes.package_install import PACKAGE_INSTALL
from wslgpu_doctor.causes.ptx_jit import PTX_JIT
from wslgpu_doctor.model import Evidence
from wslgpu_doctor.storage.work_caches import Storage, folder_of
from wslgpu_doctor.trace.later_compiling import COMPILING
from wslgpu_doctor.trace.spans import Span
from wslgpu_doctor.trace.watch import Watch

# Seeing one of these proves a cache miss.
_NEVER_A_HIT = (PTX_JIT, DOWNLOAD, PACKAGE_INSTALL, NO_BYTECODE)


def uncached_work(watch: Watch, found: Sequence[Span], evidence: Evidence, storage: Storage) -> tuple[str, ...]:
    """Each completes "It ...". A compiler that finds its result looks the same from outside, so its cache decides."""
    return tuple(dict.fromkeys([*_seen(watch, found, evidence), *_stored(watch, storage)]))


def _seen(watch: Watch, found: Sequence[Span], evidence: Evidence) -> Iterator[str]:
    causes = {span.attribution.cause for span in found} | ({PTX_JIT} if watch.record.writes else set())
    for cause in (cause for cause in CAUSES if cause in causes):
        caches = filter(None, (evidence.work_cache(rule.name) for rule in cause.caches))
        has_none = all(cache.state in ("off", "unwritable") for cache in caches)
        is_compiling = cause in COMPILING and cause.caches and cause.name != "autotune"
        if cause in _NEVER_A_HIT or (is_compiling and has_none and evidence.stalls_of(cause.name)):
            yield f"was {cause.doing}"


def _stored(watch: Watch, storage: Storage) -> Iterator[str]:
    imported = set(watch.phases.values("imported"))
    rules = [rule for cause in CAUSES for rule in cause.caches if rule.package in imported]
    for rule in (rule for rule in rules if all(other.replaces != rule.name for other in rules)):
        if (folder := folder_of(rule, storage.environ)) and storage.has_new_result(folder, rule, patient=True):
            yield f"added to {rule.title}"

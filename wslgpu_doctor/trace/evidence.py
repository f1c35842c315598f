"""A finished watch, as Evidence."""

import os
import re
import shlex
import time
from collections.abc import Iterator

from msgspec.structs import replace

from wslgpu_doctor.causes import CAUSES
from wslgpu_doctor.causes.usual_finding import rules_for
from wslgpu_doctor.cuda.library_names import family
from wslgpu_doctor.cuda.variables import recorded_variables
from wslgpu_doctor.driver.compute_cache import read_cache
from wslgpu_doctor.model import Evidence, Program, Status
from wslgpu_doctor.model.patterns import PACKAGES_FOLDER
from wslgpu_doctor.storage.dataset_cache import Mapped, cache_of_maps
from wslgpu_doctor.storage.work_caches import Storage
from wslgpu_doctor.system import native
from wslgpu_doctor.trace.context import imported_frameworks
from wslgpu_doctor.trace.mapped_libraries import mapped_libraries
from wslgpu_doctor.trace.stage_table import StageTable
from wslgpu_doctor.trace.watch import Watch

# A quicker program can open the driver, and end, between two looks at its libraries.
_SEEN_SECONDS = 1
_FRAMEWORK_FOLDER = rf"(.*{PACKAGES_FOLDER}.)(torch|tensorflow|jax)(lib)?[\\/]"


def gather(watch: Watch, program: Program, table: StageTable, *, cut_short: bool, ending: Status = "ok") -> Evidence:
    """What a launched and an attached program have in common. `ending` is the status of a phase that was never left."""
    context, mapped = watch.context, watch.polling.mapped
    python, host = watch.python_and_host()
    frameworks = imported_frameworks(_origins(watch), python)
    facts = context.gpus
    compiled = {each.attribution.library for each in table.spans if each.attribution.library}
    libraries = mapped_libraries(mapped if watch.polling.has_driver else (), context, frameworks, compiled)
    with_code = {library.path for library in libraries}
    loads = {path: time for path, time in mapped.items() if path in with_code or family(path) not in (None, "nvml")}
    stalls = table.stalls(cut_short=cut_short)
    storage = storage_of(watch)
    rules = [
        rule
        for cause in CAUSES
        if (own := [stall for stall in stalls if stall.cause == cause.name])
        for rule in rules_for(cause, own, frameworks, watch.application)
    ]
    caches = storage.caches(rules)
    if maps := [Mapped(*call) for call in watch.phases.values("mapped")]:
        caches.append(cache_of_maps(maps, storage))
    paths = dict.fromkeys(
        stall.subject for stall in stalls if stall.subject in watch.holders or os.path.isabs(stall.subject)
    )
    was_seen = program.attached_pid or program.seconds >= _SEEN_SECONDS
    return Evidence(
        source="trace",
        subject=shlex.join(program.command),
        compute_capability=context.capability,
        stages=tuple(table.stages(ending, loads)),
        stalls=tuple(stalls),
        libraries=tuple(libraries),
        frameworks=frameworks,
        python=python,
        gpus=facts.gpus,
        driver=facts.driver,
        cache=read_cache(context.environ, facts.driver.version if facts.driver else None),
        caches=tuple(caches),
        files=tuple(storage.file(path, watch.holders.get(path)) for path in paths),
        host=host,
        application=watch.application,
        application_version=watch.log.version * (watch.log.application == watch.application),
        program=replace(program, opened_driver=watch.polling.has_driver or (False if was_seen else None)),
        variables=recorded_variables(context.environ),
        notes=tuple(_on_daemon(watch)),
    )


def _on_daemon(watch: Watch) -> Iterator[str]:
    if pid := watch.sampler.daemon:
        more = (
            ""
            if native.sockets.Sockets(pid).owned_by(pid)
            else f" It is another user's; to see its files: sudo wslgpu-doctor attach {pid}"
        )
        yield f"{watch.application} loads its models in its daemon, process {pid}, so that was watched.{more}"


def storage_of(watch: Watch) -> Storage:
    started = time.time() - (time.monotonic() - watch.target.started)
    context, assigned = watch.context, watch.phases.values("assigned")
    return Storage(watch.python_and_host()[1], context.environ, context.given, started, assigned)


def _origins(watch: Watch) -> list[str]:
    """The __init__.py of each framework that was imported: as the hook tells, or else by the libraries in use."""
    imports = watch.phases.facts.get("framework", {})
    events = imports.get(watch.phases.leader or 0) or [event for own in imports.values() for event in own]
    mapped = (re.match(_FRAMEWORK_FOLDER, path) for path in watch.polling.mapped)
    return [event.value for event in events] or [f"{match[1]}{match[2]}/__init__.py" for match in mapped if match]

"""`fix --from`: a saved report says what was slow, and this machine says what to do about it.

A report may be damaged, or come from anyone. So none of its actions, programs, paths or settings is used.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from wslgpu_doctor.causes import CAUSES
from wslgpu_doctor.causes.no_bytecode import BYTECODE
from wslgpu_doctor.causes.ptx_jit import PTX_JIT
from wslgpu_doctor.causes.usual_finding import rules_for
from wslgpu_doctor.cuda.variables import recorded_variables
from wslgpu_doctor.driver.compute_cache import read_cache
from wslgpu_doctor.driver.gpus import read_gpus
from wslgpu_doctor.model import Evidence, FileFacts, Interpreter, Proposal, Remedy, Report, Stall, WorkCache
from wslgpu_doctor.packages.frameworks import find_frameworks
from wslgpu_doctor.packages.interpreter import find_environment
from wslgpu_doctor.plumbing.errors import DoctorError
from wslgpu_doctor.remedy.proposal import propose
from wslgpu_doctor.storage.installed import installed_storage
from wslgpu_doctor.storage.missing_bytecode import bytecode_of_packages
from wslgpu_doctor.storage.work_caches import Storage
from wslgpu_doctor.system.folders import expanded
from wslgpu_doctor.system.host import host_of
from wslgpu_doctor.verdict import judge

_WARM_BY_HAND = Remedy(
    label="Meanwhile", commands=("wslgpu-doctor fix --cache-size 4G", "wslgpu-doctor warm --library FILE")
)


def propose_from(saved: Report, python: str | None, environ: Mapping[str, str]) -> Proposal:
    interpreter, variables = find_environment(python, environ)
    if saved.python and not python:
        _refuse_other_environment(expanded(saved.python.prefix, environ), interpreter)
    storage = Storage(host_of(interpreter, variables), variables, variables)
    caches, locks = installed_storage(interpreter, storage)
    facts = read_gpus(variables)
    here = Evidence(
        source=saved.source,
        stages=saved.stages,
        stalls=tuple(_with_local_lock(stall, locks) for stall in saved.stalls),
        signals=saved.signals,
        program=saved.program,
        libraries=saved.libraries,
        frameworks=tuple(find_frameworks(interpreter.import_paths)),
        python=interpreter,
        compute_capability=facts.capability_in_use(variables),
        cache=read_cache(variables, facts.driver.version if facts.driver else None),
        caches=(*_bytecode(saved, interpreter, storage), *caches),
        files=tuple(locks),
        host=storage.host,
        variables=recorded_variables(variables),
    )
    # A program may overrule a cache's variable, or have its cache on in code. Only its own report shows that.
    settled = {cache.name for cache in saved.caches if not cache.wanted and cache.name != BYTECODE}
    used = (rules_for(cause, saved.stalls_of(cause.name), saved.frameworks, saved.application) for cause in CAUSES)
    wanted = {rule.name for rules in used for rule in rules}
    serving = [each for each in here.caches if each.name in (*wanted, BYTECODE) or not saved.stalls]
    here = replace(here, caches=tuple(each for each in serving if each.name not in settled))
    proposal, codes = propose(judge(here), environ), {finding.code for finding in saved.findings}
    # `warm` finds the environment's libraries by itself, and may not be given the report's.
    outside = not any(each.framework or each.package for each in saved.libraries if each.verdict == "jit")
    cures = tuple(cure for cure in proposal.cures if cure.code in codes and not (cure.action.warm and outside))
    ended = {cure.code for cure in cures if not cure.action.warm}
    # The saved commands are not shown either: they could be anything.
    by_hand = {PTX_JIT.code: (_WARM_BY_HAND,)} if outside else {}
    remaining = tuple(
        replace(each, remedies=by_hand.get(each.code, ())) for each in saved.problems if each.code not in ended
    )
    return Proposal(headline=saved.headline, cures=cures, remaining=remaining)


def _refuse_other_environment(prefix: Path, interpreter: Interpreter) -> None:
    if os.path.isdir(prefix) and not os.path.samefile(prefix, interpreter.prefix):
        raise DoctorError(
            f"the report is about the environment {prefix}, and the python on PATH is of {interpreter.prefix}; "
            "name the one to cure with --python"
        )


def _with_local_lock(stall: Stall, locks: Sequence[FileFacts]) -> Stall:
    """A saved path has lost the home folder and the user's name, so a lock is known by its build and its extension."""
    same = (lock.path for lock in locks if Path(lock.path).parts[-3:] == Path(stall.subject).parts[-3:])
    return replace(stall, subject=next(same, stall.subject))


def _bytecode(saved: Report, python: Interpreter, storage: Storage) -> Iterator[WorkCache]:
    if cache := saved.work_cache(BYTECODE):
        yield from bytecode_of_packages({os.path.basename(folder) for folder in cache.folders}, python, storage)

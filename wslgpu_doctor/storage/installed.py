"""The caches, locks and bytecode of the packages that are installed, with no program running."""

import os
from pathlib import Path

from wslgpu_doctor.causes import CAUSES
from wslgpu_doctor.causes.cause import Cause
from wslgpu_doctor.model import FileFacts, Interpreter, WorkCache
from wslgpu_doctor.model.cache_rule import CacheRule
from wslgpu_doctor.packages.frameworks import find_frameworks
from wslgpu_doctor.storage.missing_bytecode import bytecode_of_environment
from wslgpu_doctor.storage.work_caches import Storage


def installed_rules(python: Interpreter) -> list[tuple[Cause, CacheRule]]:
    frameworks = find_frameworks(python.import_paths)
    found = [
        (cause, rule)
        for cause in CAUSES
        for rule in cause.caches
        if rule.is_known_to(frameworks) and rule.windows in (None, python.windows)
        if any(os.path.isdir(Path(path, rule.package)) for path in python.import_paths)
    ]
    # Beside vLLM, other programs still use PyTorch's cache. So a rule gives way only to another for the same variable.
    replaced = {(rule.replaces, rule.variable) for _, rule in found}
    return [(cause, rule) for cause, rule in found if (rule.name, rule.variable) not in replaced]


def installed_storage(python: Interpreter, storage: Storage) -> tuple[list[WorkCache], list[FileFacts]]:
    rules = [rule for _, rule in installed_rules(python)]
    locks = [lock for rule in rules for lock in storage.locks(rule)]
    return [*storage.caches(rules), *bytecode_of_environment(python, storage)], locks

"""Settings as the user's variables in the Windows registry: what a fix and an undo change there."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wslgpu_doctor.model import Check, FileChange, RegistryValue
from wslgpu_doctor.plumbing.units import listed
from wslgpu_doctor.remedy.record import Edit, Variable
from wslgpu_doctor.system.registry import Registry

KEY = r"HKCU\Environment"


class Change(NamedTuple):
    """None stands for no variable."""

    name: str
    before: RegistryValue | None
    after: RegistryValue | None


def to_set(registry: Registry, settings: Mapping[str, str]) -> list[Change]:
    """As plain text, so that Windows leaves a % in them alone."""
    return [Change(name, registry.read(name), RegistryValue(value)) for name, value in settings.items()]


def with_changes(edits: Sequence[Edit], changes: Sequence[Change]) -> list[Edit]:
    """Only the first fix saw the variable as it was, unless the user has set it since."""
    by_path = {edit.path: edit for edit in edits}
    for name, before, after in changes:
        assert after
        earlier = by_path.pop(path := rf"{KEY}\{name}", None)
        written = [after.text]
        if earlier and earlier.variable and earlier.variable.is_own(before):
            before, written = earlier.variable.before, [*earlier.variable.written, *written]
        variable = Variable(name=name, before=before, written=tuple(dict.fromkeys(written)))
        by_path[path] = Edit(path=path, scope="shell", variable=variable)
    return list(by_path.values())


def to_restore(registry: Registry, variables: Sequence[Variable]) -> tuple[list[Change], str | None]:
    """And a warning about those that the user has changed since, which stay as they are."""
    now = [(variable, registry.read(variable.name)) for variable in variables]
    theirs = [each.name for each, value in now if not each.is_own(value) and value != each.before]
    warning = f"Left {listed(theirs)} alone, which something else has changed since the fix." if theirs else None
    return [Change(each.name, value, each.before) for each, value in now if each.is_own(value)], warning


def commit(registry: Registry, changes: Sequence[Change]) -> None:
    if values := {name: after for name, before, after in changes if before != after}:
        registry.write(values)


def described(changes: Sequence[Change]) -> FileChange:
    lines = [
        f"{sign}{name}={value.text}"
        for name, before, after in changes
        for sign, value in (("-", before), ("+", after))
        if value and before != after
    ]
    diff = (f"--- {KEY}", f"+++ {KEY}", *lines) if lines else ()
    return FileChange(path=KEY, action="change" if lines else "keep", diff=diff, in_registry=True)


def check(registry: Registry, settings: Mapping[str, str]) -> Check:
    process, fresh = "the variables that Windows gives a new terminal", registry.fresh_variables()
    for name, wanted in settings.items():
        if (found := fresh.get(name.upper())) != wanted:
            has = f"{name}={found}" if found else f"no {name}"
            return Check(process=process, status="overridden", detail=f"they have {has}; use --scope env")
    return Check(process=process, status="ok")

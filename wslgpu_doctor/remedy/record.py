"""What `fix` has changed, kept so that every later release can undo it. A new field needs a default."""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import msgspec

from wslgpu_doctor.cuda.variables import LIMIT
from wslgpu_doctor.loading import refuse_newer
from wslgpu_doctor.model import MAX_CACHE_BYTES, RegistryValue, Scope
from wslgpu_doctor.plumbing.errors import DoctorError
from wslgpu_doctor.remedy.block import BrokenBlock, limit_in
from wslgpu_doctor.system.folders import expanded, record_path
from wslgpu_doctor.system.registry import registry

SCHEMA = 1


class Variable(msgspec.Struct, frozen=True, kw_only=True):
    """One of the user's variables in the registry."""

    name: str
    # None if there was none.
    before: RegistryValue | None
    # Each text that a fix gave it, so that an undo still knows its own after a run that was killed.
    written: tuple[str, ...]

    def is_own(self, value: RegistryValue | None) -> bool:
        return value is not None and not value.expands and value.text in self.written


class Edit(msgspec.Struct, frozen=True, kw_only=True):
    """A file that was given a block. Paths in the home folder start with ~, so that they survive its move."""

    path: str
    scope: Scope
    # The environment of an "env" fix: only its own Python gets the setting.
    prefix: str | None = None
    created: bool = False
    # The folders that were made for it, innermost first.
    created_folders: tuple[str, ...] = ()
    # Its last line had no line end before.
    added_newline: bool = False
    # Where the edit is not to a file. `path` is then only its name in the registry.
    variable: Variable | None = None


class Filled(msgspec.Struct, frozen=True, kw_only=True):
    """A cache that a cure made or filled. An undo leaves it, and says so."""

    kind: Literal["folder", "bytecode", "driver"]
    path: str
    # The folders that were made for it, innermost first.
    created_folders: tuple[str, ...] = ()
    # The folder held files before the fix. They may be the user's, so no command that removes it is offered.
    had_files: bool = False
    # The folder is another cache's too, and only the files with this ending are the cure's.
    suffix: str = ""


class Record(msgspec.Struct):
    schema: int
    # The latest comes last.
    edits: tuple[Edit, ...]
    # The folders that were made for the record itself.
    created_folders: tuple[str, ...] = ()
    caches: tuple[Filled, ...] = ()


def read_record(environ: Mapping[str, str]) -> Record:
    path = record_path(environ)
    try:
        fields = json.loads(path.read_bytes())
        refuse_newer(fields, SCHEMA, path)
        return msgspec.convert(fields, Record)
    except (FileNotFoundError, NotADirectoryError):
        return Record(SCHEMA, ())
    except (ValueError, msgspec.ValidationError) as error:
        then = "then remove fix's variables by hand" if registry else "--undo finds the blocks without it"
        raise DoctorError(f"{path} is damaged ({error}); delete it: {then}") from None


def encoded(record: Record) -> bytes:
    # msgspec's own JSON has no place for a path that is not UTF-8.
    return json.dumps(msgspec.to_builtins(record), indent=2).encode() + b"\n"


def recorded_limit(environ: Mapping[str, str], prefix: str | None = None) -> int | None:
    """The cache limit of the latest `fix` that is still in place.

    With an environment's `prefix`, it is the limit that reaches that one: other environments' fixes do not count.
    """
    try:
        edits = read_record(environ).edits
    except (DoctorError, OSError):
        # `fix` reports a record that cannot be read; other commands go on without it.
        return None
    if prefix is not None:
        own = [
            edit for edit in edits if edit.prefix and expanded(edit.prefix, environ).resolve() == Path(prefix).resolve()
        ]
        # Inside an environment, its own fix overrides the shell's.
        edits = (*(edit for edit in edits if edit.scope == "shell"), *own)
    for edit in reversed(edits):
        if edit.variable and edit.variable.name == LIMIT and registry:
            value = registry.read(LIMIT)
            if value and edit.variable.is_own(value) and value.text.isdecimal():
                return min(int(value.text), MAX_CACHE_BYTES)
        with contextlib.suppress(OSError, BrokenBlock):
            if limit := limit_in(expanded(edit.path, environ).read_bytes()):
                return min(limit, MAX_CACHE_BYTES)
    return None

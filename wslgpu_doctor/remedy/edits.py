"""Puts settings into files or the registry and takes them out again, with the record kept in step."""

import contextlib
import difflib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from wslgpu_doctor.model import FileChange
from wslgpu_doctor.plumbing.errors import DoctorError
from wslgpu_doctor.plumbing.files import files_under
from wslgpu_doctor.plumbing.shell_syntax import Syntax
from wslgpu_doctor.plumbing.units import listed
from wslgpu_doctor.remedy import block, record, user_variables
from wslgpu_doctor.remedy.record import Edit, Filled
from wslgpu_doctor.system import rewriting
from wslgpu_doctor.system.folders import abbreviated, expanded, home_of, record_path
from wslgpu_doctor.system.native import folders
from wslgpu_doctor.system.registry import Registry, registry
from wslgpu_doctor.system.rewriting import Rewrite


class Target(NamedTuple):
    path: Path
    syntax: Syntax
    # The environment that the file belongs to; None for a shell's.
    prefix: Path | None = None


class Removal(NamedTuple):
    changes: tuple[FileChange, ...]
    settings: list[block.Setting]
    # Whether fixes of another scope or environment remain.
    partial: bool
    caches: tuple[Filled, ...]
    variables: Sequence[user_variables.Change]
    warnings: tuple[str, ...]


def add_blocks(
    targets: Sequence[Target], settings: Mapping[str, str], environ: Mapping[str, str], *, dry_run: bool
) -> tuple[FileChange, ...]:
    with rewriting.locked(home_of(environ)):
        recorded = record.read_record(environ)
        edits = {_real(edit, environ): edit for edit in recorded.edits}
        rewrites = []
        for path, target in {rewriting.real(target.path): target for target in targets}.items():
            before = rewriting.read_file(target.path)
            if before and b"\0" in before:
                raise DoctorError(f"{target.path} is UTF-16 or binary, which a shell cannot read; save it as UTF-8")
            with _naming_damage(target.path):
                rewrites.append(
                    Rewrite(target.path, before, block.with_settings(before or b"", settings, target.syntax))
                )
                # Only the run that added the block saw the file as it was.
                earlier = edits.pop(path, None)
                edits[path] = earlier if earlier and block.has_block(before or b"") else _edit(target, before, environ)
        # The record goes first, so that no block is ever in a file without it.
        _commit([_record_of(list(edits.values()), recorded.caches, recorded, environ), *rewrites], dry_run)
    return tuple(_described(rewrite, environ) for rewrite in rewrites)


def add_variables(
    registry: Registry, settings: Mapping[str, str], environ: Mapping[str, str], *, dry_run: bool
) -> FileChange:
    with rewriting.locked(home_of(environ)):
        recorded, changes = record.read_record(environ), user_variables.to_set(registry, settings)
        edits = user_variables.with_changes(recorded.edits, changes)
        # The record goes first: only it knows what was there before.
        _commit([_record_of(edits, recorded.caches, recorded, environ)], dry_run)
        if not dry_run:
            user_variables.commit(registry, changes)
    return user_variables.described(changes)


def record_caches(caches: Iterable[Filled], environ: Mapping[str, str]) -> None:
    """Before they are made or filled, so that a kill leaves none that the record lacks."""
    with rewriting.locked(home_of(environ)):
        recorded = record.read_record(environ)
        # The earliest entry knows which folders were made.
        known = {(cache.kind, cache.path, cache.suffix) for cache in recorded.caches}
        new = [
            replace(cache, had_files=_may_hold_users_files(cache, environ))
            for cache in caches
            if (cache.kind, cache.path, cache.suffix) not in known
        ]
        rewriting.commit([_record_of(recorded.edits, (*recorded.caches, *new), recorded, environ)])


def _may_hold_users_files(cache: Filled, environ: Mapping[str, str]) -> bool:
    """The driver's usual folders hold only its own."""
    path = expanded(cache.path, environ)
    return cache.kind != "bytecode" and path not in folders.spare_cache_paths(environ) and any(files_under(path))


def remove_blocks(
    wanted: Callable[[Edit], bool], unrecorded: Sequence[Target], environ: Mapping[str, str], *, dry_run: bool
) -> Removal:
    """`unrecorded` are searched too, in case the record was lost or the files came from another machine."""
    with rewriting.locked(home_of(environ)):
        recorded = record.read_record(environ)
        chosen = {
            rewriting.real(target.path): Edit(path=str(target.path), scope="shell", created=target.prefix is not None)
            for target in unrecorded
            if os.path.isfile(target.path) and os.access(target.path, os.R_OK)
        } | {_real(edit, environ): edit for edit in recorded.edits if wanted(edit) and not edit.variable}
        stored = [edit.variable for edit in recorded.edits if edit.variable and wanted(edit)]
        variables, warning = user_variables.to_restore(registry, stored) if registry else ([], None)
        if registry and not dry_run:
            user_variables.commit(registry, variables)
        rewrites = [_restored(edit, environ) for edit in chosen.values()]
        gone = [each.prefix for each in chosen.values() if each.prefix and not expanded(each.prefix, environ).exists()]
        moved = f"{listed(gone)} is gone. If you moved it, undo its fix with --undo --python." if gone else None
        kept = [edit for edit in recorded.edits if not wanted(edit)]
        # Any fix that stays may still use them.
        left, in_use = ((), recorded.caches) if kept else (recorded.caches, ())
        # The record goes last, so that a run that is killed can be repeated.
        _commit([*rewrites, _record_of(kept, in_use, recorded, environ)], dry_run)
        if not dry_run:
            makers: list[Edit | Filled | record.Record] = [recorded, *chosen.values(), *left]
            made = [folder for maker in makers for folder in maker.created_folders]
            rewriting.remove_if_empty([record_path(environ).parent, *(expanded(name, environ) for name in made)])
    changes = (user_variables.described(variables), *(_described(rewrite, environ) for rewrite in rewrites))
    return Removal(
        changes=tuple(change for change in changes if change.action != "keep"),
        settings=[setting for rewrite in rewrites for setting in block.settings_in(rewrite.before or b"")],
        partial=bool(kept),
        caches=left,
        variables=variables,
        warnings=tuple(filter(None, (warning, moved))),
    )


def _commit(rewrites: Sequence[Rewrite], dry_run: bool) -> None:
    if dry_run:
        for rewrite in rewrites:
            rewriting.check_writable(rewrite)
    else:
        rewriting.commit(rewrites)


def _edit(target: Target, before: bytes | None, environ: Mapping[str, str]) -> Edit:
    return Edit(
        path=abbreviated(target.path, environ),
        scope="env" if target.prefix else "shell",
        prefix=abbreviated(target.prefix, environ) if target.prefix else None,
        created=before is None or target.prefix is not None,
        created_folders=missing_folders(target.path, environ),
        added_newline=block.lacks_final_newline(before or b""),
    )


def _restored(edit: Edit, environ: Mapping[str, str]) -> Rewrite:
    path = expanded(edit.path, environ)
    before = rewriting.read_file(path)
    with _naming_damage(path):
        if before is None or not block.has_block(before):
            return Rewrite(path, before, before)
        after = block.without_block(before, added_newline=edit.added_newline)
    return Rewrite(path, before, None if edit.created and not after else after)


def _record_of(
    edits: Sequence[Edit], caches: tuple[Filled, ...], earlier: record.Record, environ: Mapping[str, str]
) -> Rewrite:
    path = record_path(environ)
    made = earlier.created_folders or missing_folders(path, environ)
    updated = record.Record(record.SCHEMA, tuple(edits), made, caches)
    return Rewrite(path, rewriting.read_file(path), record.encoded(updated) if edits or caches else None)


def missing_folders(path: Path, environ: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(abbreviated(folder, environ) for folder in rewriting.missing_folders(path))


def _real(edit: Edit, environ: Mapping[str, str]) -> Path:
    return rewriting.real(expanded(edit.path, environ))


@contextlib.contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except block.BrokenBlock as broken:
        raise DoctorError(
            f"{path}:{broken.line} is a wslgpu-doctor marker without its partner, so nothing was changed; "
            "delete what is left of that block"
        ) from None


def _described(rewrite: Rewrite, environ: Mapping[str, str]) -> FileChange:
    name = abbreviated(rewrite.path, environ)
    if rewrite.before == rewrite.after:
        return FileChange(path=name, action="keep")
    before, after = (
        [line.decode(errors="backslashreplace") for line in (content or b"").splitlines()]
        for content in (rewrite.before, rewrite.after)
    )
    old, new = ("/dev/null" if content is None else name for content in (rewrite.before, rewrite.after))
    return FileChange(
        path=name,
        action="create" if rewrite.before is None else "delete" if rewrite.after is None else "change",
        # Without context: the lines around the block may hold secrets, and people paste this.
        diff=tuple(difflib.unified_diff(before, after, old, new, n=0, lineterm="")),
    )

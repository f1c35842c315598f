"""Whether a cache is on, will last, and was filled."""

import contextlib
import getpass
import math
import os
import re
import time
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from string import Template
from typing import NamedTuple

from wslgpu_doctor.model import FileFacts, Host, PlaceKind, WorkCache
from wslgpu_doctor.model.cache_rule import CacheRule
from wslgpu_doctor.model.storage import WorkCacheState
from wslgpu_doctor.plumbing.files import files_under, matching
from wslgpu_doctor.system import native
from wslgpu_doctor.system.folders import expanded, home_of, is_writable, temporary_folder

_LONGEST_SEARCH_SECONDS = 0.3
# File times come from a coarser clock.
_CLOCK_SLACK_SECONDS = 0.05


class Storage(NamedTuple):
    host: Host
    # The variables that the program really has, and those that the user's shell gave it.
    environ: Mapping[str, str]
    given: Mapping[str, str]
    # By the wall clock; None when no program ran.
    started: float | None = None
    # The variables that the program's own code has set. A library, or a launcher, may only have filled in a default.
    assigned: Collection[str] = ()
    # What the program writes after this moment is no part of its start.
    ready: float = math.inf

    def caches(self, rules: Iterable[CacheRule]) -> list[WorkCache]:
        """Without those whose folder is not known."""
        known = (rule for rule in rules if not rule.reported_as or rule.reported_as in self.environ)
        return [self.cache(rule) for rule in known if folder_of(rule, self.environ) or not rule.defaults]

    def cache(self, rule: CacheRule) -> WorkCache:
        path = folder_of(rule, self.environ)
        if rule.reported_as and not path:
            return WorkCache(name=rule.name, state="off")
        wanted = {name: on for name, on in rule.switches if _is_true(self.environ.get(name) or on) != _is_true(on)}
        filled = self.has_new_result(path, rule) if path and not rule.holds_data else None
        # Files that only this setting makes show that the program has turned it on in code.
        if not (filled and rule.suffix):
            wanted |= {name: value for name, value in rule.needs if self.environ.get(name) != value}
        place = self.place(path)[1] if path else "local"
        state = self.state(path, place)
        spare = home_of(self.given) / ".cache" / rule.name
        replaced = rule.variable in self.given and self.given[rule.variable] != self.environ.get(rule.variable)
        overruled = replaced or rule.variable in self.assigned
        if state in ("off", "unwritable", "temporary"):
            # No other setting is of use while the folder cannot be moved.
            movable = not overruled and self.state(spare, "local") == "lasting"
            wanted = {rule.variable: rule.setting(str(spare), self.given)} | wanted if movable else {}
        if wanted and state in ("lasting", "container") and not filled:
            state = "off"
        if rule.moves and state in ("lasting", "container") and rule.variable not in self.given and not overruled:
            state, wanted = "moving", {rule.variable: str(folder_of(rule, self.given))}
        return WorkCache(
            name=rule.name, path=str(path) if path else None, state=state, place=place, filled=filled, wanted=wanted
        )

    def locks(self, rule: CacheRule) -> list[FileFacts]:
        path = folder_of(rule, self.environ)
        found = matching(path, *rule.locks.split()) if path else []
        return [self.file(str(lock), holder=native.access.lock_holder(str(lock))) for lock in found]

    def file(self, path: str, holder: str | None = None) -> FileFacts:
        file_system, place = self.place(Path(path))
        size = os.path.getsize(path) if os.path.isfile(path) else 0
        return FileFacts(path=path, size=size, file_system=file_system, place=place, holder=holder)

    def place(self, path: Path) -> tuple[str, PlaceKind]:
        on_wsl, in_container = self.host.is_wsl, self.host.container is not None
        return native.host.place_kind(path, on_wsl=on_wsl, in_container=in_container)

    def is_new(self, file: os.stat_result) -> bool:
        """Whether it was written during the start."""
        return self.started is not None and self.started - _CLOCK_SLACK_SECONDS <= file.st_mtime <= self.ready

    def state(self, path: Path | None, place: PlaceKind | None = None) -> WorkCacheState:
        if path is None or not is_writable(path):
            return "unwritable" if path else "off"
        # A home folder may itself lie there, and then no better place can be had.
        if path.is_relative_to(temporary_folder(self.given)) and not path.is_relative_to(home_of(self.given)):
            return "temporary"
        if (place or self.place(path)[1]) != "ephemeral":
            return "lasting"
        return "container" if self.host.container else "temporary"

    def has_new_result(self, path: Path, rule: CacheRule, *, patient: bool = False) -> bool | None:
        """None if no program ran or, unless `patient`, the cache is too large to tell."""
        if self.started is None:
            return None
        deadline = time.monotonic() + _LONGEST_SEARCH_SECONDS
        for file in files_under(path):
            with contextlib.suppress(OSError):
                status = file.stat()
                # Locks and logs are touched by a start that finds everything cached too.
                is_result = status.st_size and not file.name.startswith(".") and file.name.endswith(rule.suffix)
                if is_result and re.search(rule.results, str(file)) and self.is_new(status):
                    return True
            if time.monotonic() > deadline and not patient:
                return None
        return False


def folder_of(rule: CacheRule, environ: Mapping[str, str]) -> Path | None:
    chosen = environ.get(rule.reported_as, rule.folder_in(environ.get(rule.variable, "")))
    known = {name: value for name, value in environ.items() if value}
    known |= {"HOME": str(home_of(environ)), "TMPDIR": temporary_folder(environ), "USER": _user_name(environ)}
    for default in rule.defaults:
        with contextlib.suppress(KeyError):
            chosen = chosen or Template(default).substitute(known)
    # The hubs expand ~ in their variables. The compilers do not.
    folder = expanded(chosen, environ) if rule.holds_data else Path(chosen)
    return folder.absolute() / rule.inside if chosen else None


def _is_true(value: str) -> bool:
    return value.lower() in ("1", "true", "t", "yes", "y", "on")


def _user_name(environ: Mapping[str, str]) -> str:
    """As PyTorch finds it, and makes it fit for a folder's name."""
    with contextlib.suppress(KeyError, OSError):
        return re.sub(r'[\\/:*?"<>|]', "_", environ.get("LOGNAME") or environ.get("USER") or getpass.getuser())
    return f"uid_{os.getuid()}"

"""The caches that keep a program's work from one start to the next, and the files that it waited for."""

from typing import Literal

from msgspec import Struct

from wslgpu_doctor.model.timeline import Size

PlaceKind = Literal["local", "windows-drive", "network", "ephemeral"]
# "temporary" is in the temporary folder or in memory, and "container" is deleted with this container. "moving" is in
# one folder at the first start, and in another from then on.
WorkCacheState = Literal["lasting", "off", "unwritable", "temporary", "container", "moving"]
# Why a cache is missed at every start, wherever it lies.
CacheMiss = Literal["in-memory", "disabled", "unhashable", "new-fingerprint"]

# The holder of a lock that may well be held, by a process that cannot be seen from here.
UNSEEN_HOLDER = "unknown"


class WorkCache(Struct, frozen=True, kw_only=True):
    # As its cause names it, such as "triton".
    name: str
    # None when there is none.
    path: str | None = None
    state: WorkCacheState
    place: PlaceKind = "local"
    # Whether the program wrote to it; None when no program ran, or it is too large to tell.
    filled: bool | None = None
    # The variables that would make it complete and lasting. None are listed where the program overrules them.
    wanted: dict[str, str] = {}
    # For bytecode, which lies beside the source: the packages that lack it.
    folders: tuple[str, ...] = ()
    missed: CacheMiss | None = None


class FileFacts(Struct, frozen=True, kw_only=True):
    """A model file or a lock."""

    path: str
    size: Size = 0
    file_system: str = ""
    place: PlaceKind = "local"
    # For a lock, the process that holds it, such as "4242 (python)". Empty when it has none.
    holder: str | None = None

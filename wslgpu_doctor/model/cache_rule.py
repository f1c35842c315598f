"""Where a package keeps work from one start to the next."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from wslgpu_doctor.model.capability import version_numbers
from wslgpu_doctor.model.evidence import Evidence
from wslgpu_doctor.model.software import Framework


class CacheRule(NamedTuple):
    """A package's cache: its folder, and the variables that turn it on."""

    # Also its folder's name, when a cure moves it.
    name: str
    title: str
    package: str
    variable: str
    # The first whose variables are all set is where it lies by default. Without any, it is off by default.
    defaults: tuple[str, ...] = ()
    # It serves only the stalls with this subject.
    subject: str = ""
    # What these variables must be; and switches, each with the value that leaves the cache on.
    needs: tuple[tuple[str, str], ...] = ()
    switches: tuple[tuple[str, str], ...] = ()
    # What turning it on can break, which makes that a trade-off; and what it can where machines share the folder.
    risk: str = ""
    risk_if_shared: str = ""
    # Where its entries suit one set-up alone: that set-up's own folder within the cache.
    own_folder: Callable[[Evidence], str] | None = None
    # For this folder and the user's variables: the settings without which its entries suit one home folder alone.
    for_any_home: Callable[[Path, Mapping[str, str]], dict[str, str]] = lambda *_: {}
    # What the package appends to the variable.
    inside: str = ""
    # The rule holds only on Windows, or only elsewhere.
    windows: bool | None = None
    # The cache that it stands in for, wherever this package is used.
    replaces: str = ""
    # Unless its variable is set, the first start fills another folder than the later ones read.
    moves: bool = False
    # The ending of its files, where it shares its folder with others.
    suffix: str = ""
    # A pattern for the files that only new work writes, where a start that finds all cached rewrites others.
    results: str = ""
    # Where the variable holds flags, the one that takes the folder.
    flag: str = ""
    # The first release of the package that has this cache.
    since: tuple[int, ...] = ()
    # Patterns for its lock files, within its folder.
    locks: str = ""
    # It holds what the cause reads, rather than its result, so only where it lies matters.
    holds_data: bool = False
    # It keeps only what the program's code asks it to. The hook reports its folder under this name.
    reported_as: str = ""

    def folder_in(self, value: str) -> str:
        return "".join(re.findall(rf"{self.flag}=(\S+)", value)[-1:]) if self.flag else value

    def setting(self, folder: str, environ: Mapping[str, str]) -> str:
        """The variable's value for that folder. The user's other flags stay."""
        others = [word for word in environ.get(self.variable, "").split() if not word.startswith(f"{self.flag}=")]
        return " ".join([*others, f"{self.flag}={folder}"]) if self.flag else folder

    def is_known_to(self, frameworks: Sequence[Framework]) -> bool:
        versions = (version_numbers(each.version or "") for each in frameworks if each.name == self.package)
        return not self.since or any(version >= self.since for version in versions)


# Triton's kernels and its tuning lie in one folder, which applications use too.
TRITON = CacheRule(
    "triton",
    "Triton's cache",
    "triton",
    "TRITON_CACHE_DIR",
    ("$TRITON_HOME/.triton/cache", "$HOME/.triton/cache"),
    subject="Triton",
    switches=(("TRITON_ALWAYS_COMPILE", "0"),),
)

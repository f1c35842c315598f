"""The user's lasting variables, where the system has one place for them."""

import sys
from collections.abc import Mapping
from typing import Protocol

from wslgpu_doctor.model import RegistryValue


class Registry(Protocol):
    def read(self, name: str) -> RegistryValue | None: ...
    def write(self, values: Mapping[str, RegistryValue | None]) -> None: ...
    def fresh_variables(self) -> dict[str, str]: ...


registry: Registry | None
if sys.platform == "win32":
    from wslgpu_doctor.system.windows import environment_key

    registry = environment_key
else:
    # Variables last by the shell's start-up files.
    registry = None

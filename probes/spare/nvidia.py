"""The state of NVIDIA's libraries in this process. It loads none that the program has not."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

NVML = "libnvidia-ml.so.1"
_NOT_INITIALIZED = 3


def loaded(name: str) -> Any:
    """None unless the program has loaded both that library and ctypes."""
    if sys.platform != "linux":
        return None
    try:
        return sys.modules["ctypes"].CDLL(name, os.RTLD_NOLOAD)
    except (KeyError, OSError):
        return None


def has_started_cuda() -> bool:
    count_devices = getattr(loaded("libcuda.so.1"), "cuDeviceGetCount", None)
    return count_devices is not None and count_devices((sys.modules["ctypes"].c_int * 1)()) != _NOT_INITIALIZED


class Nvml:
    """PyTorch counts the GPUs through NVML and leaves it open. NVML counts its users, and can be put down."""

    def __init__(self) -> None:
        self._library: Any = None
        self._users = 0

    def put_down(self) -> None:
        self._library = self._library or loaded(NVML)
        while self._library and self._library.nvmlShutdown() == 0:
            self._users += 1

    def take_up(self) -> None:
        users, self._users = self._users, 0
        if any(self._library.nvmlInit_v2() for _ in range(users)):
            raise OSError("NVML does not start")

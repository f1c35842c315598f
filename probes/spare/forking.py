"""Has `vllm serve` fork its engine, which then need not import everything a second time.

Forking is vLLM's default as a library, and it goes back to spawning by itself where it knows that to be unsafe
(vllm/utils/system_utils.py). Its command line spawns always, unless the variable is set.
"""

from __future__ import annotations

import os
import sys

from . import nvidia

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

METHOD = "VLLM_WORKER_MULTIPROC_METHOD"


def suits(arguments: list[str]) -> bool:
    """NVML does not survive a fork under WSL, which only newer releases of vLLM know."""
    if sys.platform != "linux":
        return False
    is_vllm = os.path.basename(arguments[0]) == "vllm" and arguments[1:2] == ["serve"]
    return is_vllm and METHOD not in os.environ and "microsoft" not in os.uname().release.lower()


def prefer_fork() -> None:
    os.environ[METHOD] = "fork"
    multiprocessing = __import__("multiprocessing")
    real = multiprocessing.get_context

    def get_context(method: str | None = None) -> Any:
        # vLLM sees only whether PyTorch has started CUDA, and other makers' GPUs may not bear a fork at all.
        is_engine = method == "fork" and sys._getframe(1).f_code.co_name == "get_mp_context"
        if is_engine and (nvidia.has_started_cuda() or not nvidia.loaded(nvidia.NVML)):
            method = os.environ[METHOD] = "spawn"
        return real(method)

    multiprocessing.get_context = get_context  # type: ignore[attr-defined]

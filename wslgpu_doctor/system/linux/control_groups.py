"""The cores and memory that may really be used, which a container can limit."""

import math
import os
from pathlib import Path

import psutil

from wslgpu_doctor.plumbing.files import read_text


def usable_cores(root: Path = Path("/")) -> int:
    limits = [len(os.sched_getaffinity(0))]
    for group in _control_groups(root, "cpu"):
        words = "".join(read_text(group / name) for name in ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"))
        quota, period, *_ = (*words.split(), "", "")
        if quota.isdecimal() and period.isdecimal():
            limits.append(math.ceil(int(quota) / int(period)))
    return min(limits)


def available_memory(root: Path = Path("/")) -> int:
    limits = [psutil.virtual_memory().available]
    for group in _control_groups(root, "memory"):
        limit = (read_text(group / "memory.max") or read_text(group / "memory.limit_in_bytes")).strip()
        statistics = dict(line.split()[:2] for line in read_text(group / "memory.stat").splitlines())
        if limit.isdecimal():
            # The page cache counts as use too, but gives way.
            limits.append(int(limit) - int(statistics.get("anon") or statistics.get("total_rss") or 0))
    return max(min(limits), 0)


def _control_groups(root: Path, controller: str) -> list[Path]:
    """This process's group and those above it, in version 2 and, as a container sees it, in version 1."""
    top = root / "sys/fs/cgroup"
    own = [Path(line[4:]) for line in read_text(root / "proc/self/cgroup").splitlines() if line.startswith("0::/")]
    return [top, top / controller, *(top / group for path in own for group in (path, *path.parents))]

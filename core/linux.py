"""The calls that only Linux has. Elsewhere each does nothing."""

import ctypes
import os
import platform
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
_PR_SET_CHILD_SUBREAPER = 36  # from linux/prctl.h


def cpu_limits(root: Path = Path("/")) -> list[float]:
    """Every limit on this process's cores: its affinity, and the quotas of its cgroups."""
    limits = [float(len(os.sched_getaffinity(0)))] if sys.platform == "linux" else []
    quotas = [text.split() for text in _cgroup_values(root, "", "cpu.max")]
    v1_quotas = _cgroup_values(root, "cpu", "cpu.cfs_quota_us")
    v1_periods = _cgroup_values(root, "cpu", "cpu.cfs_period_us")
    quotas += map(list, zip(v1_quotas, v1_periods, strict=True))
    return limits + [int(quota) / int(period) for quota, period in quotas if quota.isdigit()]


def memory_limits_bytes(root: Path = Path("/")) -> list[int]:
    limits = [
        *_cgroup_values(root, "", "memory.max"),
        *_cgroup_values(root, "memory", "memory.limit_in_bytes"),
    ]
    return [int(limit) for limit in limits if limit.isdigit()]


def own_memory_bytes() -> int:
    """What this process holds, without the libraries and buffers that it shares with others."""
    memory = psutil.Process().memory_info()
    return memory.rss - (memory.shared if sys.platform == "linux" else 0)


def _cgroup_values(root: Path, controller: str, name: str) -> Iterator[str]:
    """A file's text in this process's cgroup and in each above it. Version 2 has no controller."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            for level in (group, *group.parents):
                file = root / "sys/fs/cgroup" / controller / level / name
                if file.exists():
                    yield file.read_text().strip()


def keep_freed_memory() -> None:
    """Have glibc reuse large buffers. Otherwise every batch faults its pages in afresh."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)  # the most that glibc takes
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)


def adopt_orphans() -> None:
    """A descendant whose parent ends becomes this process's child, and not init's."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

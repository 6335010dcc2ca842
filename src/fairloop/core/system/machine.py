"""The memory and the cores that this process may use, under a container's or a batch job's limits."""

import ctypes
import math
import os
import platform
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _cgroups(controller: str) -> Iterator[Path]:
    """This process's own group, where SLURM puts its limits, and each one above it."""
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)  # in version 2, no controller is named
            if not controllers or controller in controllers.split(","):
                relative = PurePosixPath(path.lstrip("/"))
                yield from (_CGROUPS / controllers / group for group in (relative, *relative.parents))


def _numbers(folder: Path, *files: str) -> list[int]:
    """None at all where the files are missing, or say `max`."""
    try:
        return [int(word) for file in files for word in (folder / file).read_text().split()]
    except OSError, ValueError:
        return []


def machine_bytes() -> int:
    import psutil

    limits = [psutil.virtual_memory().total]
    for group in _cgroups("memory"):
        limits += _numbers(group, "memory.max") + _numbers(group, "memory.limit_in_bytes")
    return min(limits)


@cache
def _quota_of_cores() -> float:
    quotas = (
        _numbers(group, "cpu.max") or _numbers(group, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        for group in _cgroups("cpu")
    )
    return min((quota / period for quota, period in filter(None, quotas) if quota > 0), default=math.inf)


def cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(allowed, _quota_of_cores()))


def keep_freed_memory() -> None:
    """Blocks and models take and free the same memory again and again, which glibc would hand back each time."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)
        ctypes.CDLL(None).mallopt(trim_threshold, 128 << 20)
        ctypes.CDLL(None).mallopt(top_pad, 64 << 20)  # a whole heap of a thread, which is then kept

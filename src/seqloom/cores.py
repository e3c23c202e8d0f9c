"""The cores and the memory allocator of this process. This module does not import torch."""

import contextlib
import ctypes
import math
import os
import sys
from collections.abc import Callable
from pathlib import Path

from seqloom.errors import check_range

_CGROUP = Path("/sys/fs/cgroup")


def count_available_cores() -> int:
    """Return the number of cores that this process may use, given its affinity and cgroup quota."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):  # no such cgroup version, or no quota
            quota, period = map(int, " ".join((_CGROUP / f).read_text() for f in files).split())
            if quota > 0:
                cores = min(cores, math.ceil(quota / period))
    return cores


def resolve_threads(threads: int | None) -> int:
    if threads is None:  # torchrun's processes on one machine share its cores
        return max(1, count_available_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", "1")))
    check_range("threads", threads, 1, 1_024)
    return threads


_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3  # from malloc.h


def keep_freed_memory() -> None:
    """Stop glibc from returning each step's tensors to the system and faulting them in again.

    The setting is process-wide and irreversible, so only a program's entry point may call this.
    """
    if mallopt := _find_glibc_function("mallopt"):
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)
        mallopt(_M_TOP_PAD, 64 << 20)
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)


def release_freed_memory() -> None:
    """Return free memory to the system, because one thread cannot reuse another's arena."""
    if malloc_trim := _find_glibc_function("malloc_trim"):
        malloc_trim(0)


def _find_glibc_function(name: str) -> Callable[..., int] | None:
    return getattr(ctypes.CDLL(None), name, None) if sys.platform == "linux" else None

"""Tuning of the allocator. It affects the whole process, so only commands ask for it."""

import ctypes
import platform


def keep_freed_memory() -> None:
    """glibc returns each large tensor to the kernel, and faulting it back in costs more than computing it."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, arena_max = -1, -3, -8
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 2**30)
        mallopt(mmap_threshold, 2**30)
        mallopt(arena_max, 1)  # so that threads reuse each other's memory

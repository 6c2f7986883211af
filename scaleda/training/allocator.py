"""Keeping the memory that one step frees for the next."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # as in malloc.h


def keep_freed_memory() -> None:
    """Tell glibc to keep up to 128 MB of freed memory, for the rest of the process.

    Otherwise it hands a step's arrays back to the kernel and faults them in again a moment later.
    The setting cannot be undone, so only commands and workers call this, and never `fit`.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_TRIM_THRESHOLD, 128 << 20)

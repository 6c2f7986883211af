"""How a command or a worker, which has its process to itself, manages memory."""

import atexit
import ctypes
import gc
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # as in malloc.h
_COLLECT_AFTER = 100_000  # new objects, in place of Python's 700


def keep_freed_memory() -> None:
    """Tell glibc to keep up to 128 MB of freed memory, for the rest of the process.

    Otherwise it hands a step's arrays back to the kernel and faults them in again a moment later.
    The setting cannot be undone, so only commands and workers call this, and never `fit`.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_TRIM_THRESHOLD, 128 << 20)


def collect_garbage_seldom() -> None:
    """Importing makes many objects and no garbage. Searching them takes a third of its time."""
    gc.set_threshold(_COLLECT_AFTER)
    atexit.register(gc.freeze)

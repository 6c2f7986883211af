"""Running a kernel over groups, on PyTorch's threads."""

import threading
from collections.abc import Callable

import numba
import numpy as np
import torch

from scaleda.arrays.dense import Array

_THREAD_WORK = 1 << 20  # multiply-adds; less is not worth a thread, nor compiling for threads
_POOL_LOCK = threading.Lock()  # Numba's portable thread pool takes one caller at a time
_Kernel = Callable[..., None]


def run_on_threads(
    plain: _Kernel, threaded: _Kernel, work: Array, inputs: object, *out: Array
) -> None:
    """Give each thread groups of about equal work. Small work takes one thread.

    `work` (G + 1,) is the multiply-adds before each group. `plain` takes a range of groups, and
    `threaded` the cuts between several.
    """
    wanted = torch.get_num_threads()
    threads = min(wanted, numba.config.NUMBA_NUM_THREADS, work[-1] // _THREAD_WORK)
    if threads < 2:
        plain(inputs, 0, len(work) - 1, *out)
        return
    cuts = work.searchsorted(np.arange(threads + 1) * work[-1] // threads)
    with _POOL_LOCK:
        before = numba.get_num_threads()
        numba.set_num_threads(threads)
        threaded(inputs, cuts, *out)
        numba.set_num_threads(before)
    if torch.get_num_threads() != wanted:  # they share OpenMP, whose count Numba sets on starting
        torch.set_num_threads(wanted)

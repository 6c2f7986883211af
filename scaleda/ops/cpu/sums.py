"""Weighted sums of a table's rows, as `nn.EmbeddingBag` gives them, without PyTorch."""

from typing import Any

import numba
import numpy as np

from scaleda.arrays.dense import Array
from scaleda.ops.cpu.matvec import add_multiple, prefetch_at, store, zeros
from scaleda.ops.cpu.special import compiled

_AHEAD = 12  # rows that are fetched before they are needed


@compiled
def weighted_sums(offsets: Array, ids: Array, weights: Array, first: Array, table: Array) -> Array:
    """For each list of `ids`, the weighted sum of those rows of `table`.

    The rows of `first` stand in for the first rows of the table.
    """
    width = table.shape[1]
    sums, starts = np.empty((len(offsets) - 1, width), np.float32), np.empty(len(ids), np.int64)
    # Every row is found by its distance from the table's start, which spares a branch for each.
    shift = (np.int64(first.ctypes.data) - np.int64(table.ctypes.data)) // table.itemsize
    for at in range(len(ids)):
        starts[at] = ids[at] * width + shift * (ids[at] < len(first))
    if width >= 64:
        _add_up(offsets, starts, weights, table, sums, zeros(64), 64)
    elif width >= 16:
        _add_up(offsets, starts, weights, table, sums, zeros(16), 16)
    elif width >= 4:
        _add_up(offsets, starts, weights, table, sums, zeros(4), 4)
    else:
        _add_up(offsets, starts, weights, table, sums, zeros(1), 1)
    return sums


@numba.njit(inline="always")
def _add_up(
    offsets: Array, starts: Array, weights: Array, table: Array, sums: Array, none: Any, lanes: int
) -> None:
    """So many columns at a time. The last of them overlap those before, to end with the row."""
    width, last = sums.shape[1], len(starts) - 1
    for n in range(len(sums)):
        for done in range(0, width, lanes):
            column, total = min(done, width - lanes), none
            for at in range(offsets[n], offsets[n + 1]):
                for soon in range(0, 0 if done else width + 15, 16):
                    prefetch_at(table, starts[np.uint64(min(at + _AHEAD, last))] + soon)
                total = add_multiple(total, table, starts[np.uint64(at)] + column, weights, at)
            store(total, sums, n * width + column)

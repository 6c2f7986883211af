"""Cutting a stream of validated rows into pieces of whole groups, with no shards on disk."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import IO

import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import Array, contiguous
from scaleda.arrays.hashing import hash_bytes, splitmix64
from scaleda.dataset import shard_writer
from scaleda.inputs.columns import Columns
from scaleda.storage.location import spill_file

_SORTED_KEYS = 1 << 21  # at once


class NeedsShardsError(Exception):
    """The rows cannot be taken as they come. Sharding either sorts them, or names their fault."""


def whole_groups(tables: Iterable[pa.Table], columns: Columns, size: int) -> Iterator[pa.Table]:
    """The rows in order, in pieces of about `size` bytes that share no group and no id.

    That they share none is certain only at the end, so `NeedsShardsError` may come at any time.
    """
    with _distinct() as groups, _distinct() as ids:
        for piece in _cut(tables, bool(columns.group), size):
            if columns.group:
                keys, sizes = np.unique(piece["key"].to_numpy(), return_counts=True)
                if sizes.max() * piece.nbytes > len(piece) * shard_writer.BLOCK_BYTES:
                    raise NeedsShardsError  # which read a very large group a block at a time
                groups.add(keys.view(np.uint64))
            if columns.id:
                ids.add(hash_bytes(contiguous(piece["item_id"])))
            yield piece


def _cut(tables: Iterable[pa.Table], has_groups: bool, size: int) -> Iterator[pa.Table]:
    held = None
    for table in filter(len, tables):
        if held is not None and not held.schema.equals(table.schema, check_metadata=True):
            raise NeedsShardsError  # only all the rows tell which type holds every value
        held = table if held is None else pa.concat_tables([held, table])
        rows = max(1, size * len(held) // held.nbytes)
        while len(held) > rows and (end := _next_group(held, rows) if has_groups else rows):
            yield held[:end]
            held = held[end:]
        if held.nbytes > size + shard_writer.BLOCK_BYTES:
            raise NeedsShardsError
    if held is None:
        raise NeedsShardsError
    yield held


def _next_group(rows: pa.Table, start: int) -> int:
    """The first row from `start` on at which a group begins; 0 if there is none."""
    keys = rows["key"][start - 1 :].to_numpy()
    first = int((keys != keys[0]).argmax())
    return first and start - 1 + first


class _Distinct:
    """Finds a repeat among any number of 64-bit keys, which wait in a temporary file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._ends, self._last = file, [0], np.zeros(0, np.uint64)

    def add(self, keys: Array) -> None:
        """Take more keys. Rows in no order already repeat some of the keys just before."""
        keys = np.sort(splitmix64(keys, 1))
        _refuse_repeats([self._last, keys])
        self._last = keys
        self._ends.append(self._ends[-1] + self._file.write(keys.data) // keys.itemsize)

    def check(self) -> None:
        """Look through all the keys, one range of values at a time."""
        if len(self._ends) > 3:
            self._file.flush()
            runs = np.split(np.memmap(self._file, np.uint64, "r"), self._ends[1:-1])
            count = self._ends[-1] // _SORTED_KEYS + 1
            bounds = np.arange(1, count, dtype=np.uint64) * np.uint64((2**64 - 1) // count)
            cuts = np.array([[0, *run.searchsorted(bounds), len(run)] for run in runs], np.int32)
            for starts, ends in pairwise(cuts.T):
                _refuse_repeats([run[a:b] for run, a, b in zip(runs, starts, ends, strict=True)])


@contextmanager
def _distinct() -> Iterator[_Distinct]:
    with spill_file() as file:
        yield (keys := _Distinct(file))
        keys.check()


def _refuse_repeats(runs: list[Array]) -> None:
    keys = np.sort(np.concatenate(runs))
    if (keys[1:] == keys[:-1]).any():
        raise NeedsShardsError

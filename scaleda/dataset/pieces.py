"""Cutting a stream of validated rows into pieces of whole groups, with no shards on disk."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, pairwise
from typing import IO

import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import Array, contiguous
from scaleda.arrays.hashing import hash_bytes, splitmix64
from scaleda.dataset import shard_writer
from scaleda.dataset.shuffle import LocalShuffle, pack, unpack
from scaleda.inputs.columns import Columns
from scaleda.storage.location import spill_file
from scaleda.threads import map_in_threads

SORTED_KEYS = 1 << 21  # at once
MOST_BUCKET_BYTES = 256 << 20


class NeedsShardsError(Exception):
    """The rows cannot be cut into pieces. Sharding either copes with them, or names their fault."""


class OutOfOrderError(Exception):
    """The rows of some group lie in several pieces."""


def in_order(tables: Iterable[pa.Table], columns: Columns, size: int) -> Iterator[pa.Table]:
    """The rows as they come, in pieces of about `size` bytes that share no group and no id.

    That they share none is certain only at the end, so either error may come at any time.
    """
    with _distinct(OutOfOrderError) as groups:
        for piece in _checked(_cut(_alike(tables), columns.has_groups, size), columns):
            if columns.group:
                groups.add(_key_counts(piece)[0])
            yield piece


def shuffled(tables: Iterable[pa.Table], columns: Columns, count: int) -> Iterator[pa.Table]:
    """The rows in at most `count` pieces that share no group and no id, once all have been read."""
    packed = map_in_threads(lambda rows: pack(rows, rows["key"].to_numpy(), count), _alike(tables))
    with spill_file() as file:
        shuffle = LocalShuffle(chain.from_iterable(packed), file)
        if max(shuffle.sizes.values()) > MOST_BUCKET_BYTES:
            raise NeedsShardsError
        pieces = (pa.concat_tables(map(unpack, shuffle.read(n))) for n in shuffle.sizes)
        yield from _checked(pieces, columns)


def _alike(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The tables that have rows. If their types differ, only all rows tell which one will do."""
    schema = None
    for table in filter(len, tables):
        if not table.schema.equals(schema := schema or table.schema, check_metadata=True):
            raise NeedsShardsError
        yield table
    if schema is None:
        raise NeedsShardsError


def _checked(pieces: Iterable[pa.Table], columns: Columns) -> Iterator[pa.Table]:
    with _distinct(NeedsShardsError) as ids:
        for piece in pieces:
            if columns.has_groups and piece.nbytes > shard_writer.BLOCK_BYTES:
                largest = _key_counts(piece)[1].max()
                if largest * piece.nbytes > len(piece) * shard_writer.BLOCK_BYTES:
                    raise NeedsShardsError  # which read a very large group a block at a time
            if columns.id:
                ids.add(hash_bytes(contiguous(piece["item_id"])))
            yield piece


def _key_counts(rows: pa.Table) -> tuple[Array, Array]:
    return np.unique(rows["key"].to_numpy().view(np.uint64), return_counts=True)


def _cut(tables: Iterable[pa.Table], has_groups: bool, size: int) -> Iterator[pa.Table]:
    held = None
    for table in tables:
        held = table if held is None else pa.concat_tables([held, table])
        rows = max(1, size * len(held) // held.nbytes)
        while len(held) > rows and (end := _next_group(held, rows) if has_groups else rows):
            yield held[:end]
            held = held[end:]
        if held.nbytes > size + shard_writer.BLOCK_BYTES:
            raise NeedsShardsError
    yield held


def _next_group(rows: pa.Table, start: int) -> int:
    """The first row from `start` on at which a group begins; 0 if there is none."""
    keys = rows["key"][start - 1 :].to_numpy()
    first = int((keys != keys[0]).argmax())
    return first and start - 1 + first


class _Distinct:
    """Finds a repeat among any number of 64-bit keys, which wait in a temporary file."""

    def __init__(self, file: IO[bytes], error: type[Exception]) -> None:
        self._file, self._error = file, error
        self._ends, self._last = [0], np.zeros(0, np.uint64)

    def add(self, keys: Array) -> None:
        """Take more keys. Rows in no order already repeat some of the keys just before."""
        keys = np.sort(splitmix64(keys, 1))
        self._refuse_repeats([self._last, keys])
        self._last = keys
        self._ends.append(self._ends[-1] + self._file.write(keys.data) // keys.itemsize)

    def check(self) -> None:
        """Look through all the keys, one range of values at a time."""
        if len(self._ends) > 3:
            self._file.flush()
            runs = np.split(np.memmap(self._file, np.uint64, "r"), self._ends[1:-1])
            count = self._ends[-1] // SORTED_KEYS + 1
            bounds = np.arange(1, count, dtype=np.uint64) * np.uint64((2**64 - 1) // count)
            cuts = np.array([[0, *run.searchsorted(bounds), len(run)] for run in runs], np.int32)
            for starts, ends in pairwise(cuts.T):
                self._refuse_repeats([r[a:b] for r, a, b in zip(runs, starts, ends, strict=True)])

    def _refuse_repeats(self, runs: list[Array]) -> None:
        keys = np.sort(np.concatenate(runs))
        if (keys[1:] == keys[:-1]).any():
            raise self._error


@contextmanager
def _distinct(error: type[Exception]) -> Iterator[_Distinct]:
    with spill_file() as file:
        yield (keys := _Distinct(file, error))
        keys.check()

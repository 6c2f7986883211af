"""Bringing together the rows that have equal keys, in buckets.

A shuffle block is opaque bytes, so an engine that moves it converts the type of no value.
"""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import Array
from scaleda.arrays.hashing import shard_of
from scaleda.arrays.ragged import counting_argsort, offsets_from_lengths

ShuffleBlock = tuple[int, bytes]  # a bucket's number, and some of its rows


def pack(table: pa.Table, keys: Array, buckets: int) -> list[ShuffleBlock]:
    """The rows as one block for each bucket that their 64-bit keys fall to, in their order."""
    owners, blocks = shard_of(keys.view(np.uint64), buckets), []
    offsets = offsets_from_lengths(np.bincount(owners, minlength=buckets))
    if buckets > 1:
        table = table.take(counting_argsort(owners, offsets))
    for bucket in np.flatnonzero(np.diff(offsets)):
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table[offsets[bucket] : offsets[bucket + 1]])
        blocks.append((int(bucket), sink.getvalue().to_pybytes()))
    return blocks


def unpack(block: bytes | memoryview) -> pa.Table:
    """The rows of a block, without a copy."""
    return pa.ipc.open_stream(pa.py_buffer(block)).read_all()


class LocalShuffle:
    """The shuffle of a single process. All blocks wait in a temporary `file`."""

    def __init__(self, blocks: Iterable[ShuffleBlock], file: IO[bytes]) -> None:
        self._file, self._lock = file, threading.Lock()
        self._places = defaultdict[int, list[tuple[int, int]]](list)
        for bucket, block in blocks:
            self._places[bucket].append((file.tell(), file.write(block)))

    @property
    def sizes(self) -> dict[int, int]:
        """The bytes of each bucket that has any, in the order of their numbers."""
        return {n: sum(size for _, size in self._places[n]) for n in sorted(self._places)}

    def read(self, bucket: int) -> Iterator[bytes]:
        """A bucket's blocks in the order in which they came. Any thread may ask."""
        for offset, size in self._places[bucket]:
            with self._lock:
                self._file.seek(offset)
                block = self._file.read(size)
            yield block

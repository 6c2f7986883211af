"""Stable hashes that decide a group's shard and split, and that stand in for random numbers.

These functions are part of the dataset format: changing one moves groups.
"""

from collections.abc import Iterable
from functools import reduce

import numba
import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import Array

_SHARD_SALT, _SPLIT_SALT = 1, 2
GAMMA, SHIFTS = np.uint64(0x9E3779B97F4A7C15), (np.uint64(30), np.uint64(27), np.uint64(31))
FACTORS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_LARGE = pa.large_string(), pa.large_binary()


@numba.njit(cache=True, nogil=True)
def fnv1a(data: Array, offsets: Array) -> Array:
    """`hash_bytes`, from the result of `buffers`."""
    keys = np.empty(len(offsets) - 1, np.uint64)
    for row in range(len(keys)):
        key = np.uint64(0xCBF29CE484222325)
        for byte in data[offsets[row] : offsets[row + 1]]:
            key = (key ^ np.uint64(byte)) * np.uint64(0x100000001B3)
        keys[row] = key
    return keys


def hash_bytes(values: pa.Array) -> Array:
    """The 64-bit FNV-1a hash of each text, byte string or vector. A null counts as empty."""
    keys: Array = fnv1a(*buffers(values))
    return keys


def hash_rows(columns: Iterable[pa.Array]) -> Array:
    """One 64-bit hash for each row of these columns. That of a single column is `hash_bytes`."""
    return reduce(splitmix64, map(hash_bytes, columns))


def buffers(values: pa.Array) -> tuple[Array, Array]:
    """The bytes of texts, byte strings or vectors, and where each one starts."""
    if pa.types.is_fixed_size_list(values.type):
        data = values.flatten().to_numpy().view(np.uint8)
        offsets = np.arange(len(values) + 1) * 4 * values.type.list_size
    else:
        if values.null_count or values.type not in _LARGE:
            values = values.cast(pa.large_binary()).fill_null(b"")
        _, bounds, content = values.buffers()
        offsets = np.frombuffer(bounds, np.int64)[values.offset :][: len(values) + 1]
        data = np.frombuffer(content or b"", np.uint8)
    data.flags.writeable = offsets.flags.writeable = False  # one signature to compile for
    return data, offsets


@numba.njit(inline="always")
def mix(key: np.uint64, salt: np.uint64) -> np.uint64:
    """`splitmix64` of one key, for kernels."""
    z = key + salt * GAMMA
    z = (z ^ (z >> SHIFTS[0])) * FACTORS[0]
    z = (z ^ (z >> SHIFTS[1])) * FACTORS[1]
    return z ^ (z >> SHIFTS[2])


def splitmix64(keys: Array, salt: int | Array) -> Array:
    """Output number `salt` of the SplitMix64 generator that each key seeds."""
    mixed: Array = mix.py_func(keys, np.array(salt, ndmin=1).astype(np.uint64))
    return mixed


def uniform(keys: Array, salt: int | Array) -> Array:
    """A number in [0, 1) for each key."""
    return (splitmix64(keys, salt) >> np.uint64(11)) * 2.0**-53


def shard_of(keys: Array, shards: int) -> Array:
    """The number of the shard that each group key belongs to."""
    return (splitmix64(keys, _SHARD_SALT) % np.uint64(shards)).astype(np.int64)


def split_position(keys: Array) -> Array:
    """Each group key as a number in [0, 1), which decides the group's `Split`."""
    return uniform(keys, _SPLIT_SALT)

"""What a model keeps to recognise the labelled rows that it learned from, and near copies of them.

It is hashes alone, from which no row can be read.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import safetensors.numpy

from scaleda.arrays.dense import UNKNOWN, Array
from scaleda.arrays.hashing import splitmix64
from scaleda.arrays.lookup import HashIndex
from scaleda.copies.search import Copies
from scaleda.copies.signatures import (
    MinHash,
    are_alike,
    band_keys,
    content_hashes,
    signature_width,
)
from scaleda.dataset.shard import Shard
from scaleda.dataset.splits import Split

_MOST_BYTES = 16 << 20  # of one training; beyond this, signatures get shorter
_EXACT_ROWS = 300_000
_MOST_TRAININGS = 4  # in a chain of retrainings; little is left of what earlier ones learned


@dataclass(frozen=True)
class SeenRows:
    """The signatures of each training's rows, the latest first, each with what made them."""

    trainings: tuple[tuple[MinHash, Array], ...] = ()
    exact: Array | None = None  # format 2 has only these hashes of the bytes of some rows

    @classmethod
    def of(cls, copies: Copies, split: Split, earlier: "SeenRows | None") -> Self:
        """The labelled rows of a training on a split, and those of an `earlier` model."""
        is_seen = copies.learned_in(split)
        width = signature_width(int(is_seen.sum()), _MOST_BYTES)
        signatures = np.ascontiguousarray(copies.signatures[is_seen, :width])
        keys = next(band_keys(signatures))
        own = copies.minhash, signatures[HashIndex(keys).find(keys) == np.arange(len(keys))]
        earlier = earlier or cls()
        return cls((own, *earlier.trainings)[:_MOST_TRAININGS], earlier.exact)

    @property
    def most_rows(self) -> float:
        """The size of a training up to which it recognises every row."""
        return math.inf if self.trainings else _EXACT_ROWS

    def finder(self, similarity: float) -> Callable[[Shard], Array]:
        """A function that marks the rows of a shard that are at least so like a seen row."""
        indexes = [[HashIndex(keys) for keys in band_keys(known)] for _, known in self.trainings]

        def marks(shard: Shard) -> Iterator[Array]:
            yield np.zeros(shard.info.rows, bool)
            if self.exact is not None:
                hashes = np.concatenate([content_hashes(rows) for rows in shard.blocks()])
                yield np.isin((splitmix64(hashes, 1) >> np.uint64(32)), self.exact)
            for (minhash, known), own in zip(self.trainings, indexes, strict=True):
                new = np.vstack([s for _, s in minhash.signatures(shard, known.shape[1])])
                for index, keys in zip(own, band_keys(new), strict=True):
                    is_found = (found := index.find(keys)) != UNKNOWN
                    is_found[is_found] = are_alike(
                        new[is_found], known[found[is_found]], similarity
                    )
                    yield is_found

        return lambda shard: np.any(list(marks(shard)), 0)

    def to_bytes(self) -> bytes:
        """The content of its safetensors file."""
        tensors = {} if self.exact is None else {"rows": self.exact}
        for n, (minhash, signatures) in enumerate(self.trainings):
            tensors[f"{n}.codes"], tensors[f"{n}.boilerplate"] = minhash.codes, minhash.boilerplate
            tensors[f"{n}.signatures"] = signatures
        return safetensors.numpy.save(tensors)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Read that file, of any format version."""
        tensors = safetensors.numpy.load(content)
        trainings = (
            (
                MinHash(tensors[f"{n}.codes"], tensors[f"{n}.boilerplate"]),
                tensors[f"{n}.signatures"],
            )
            for n in range(len(tensors) // 3)
        )
        return cls(tuple(trainings), tensors.get("rows"))

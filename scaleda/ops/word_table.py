"""An embedding table with a sparse gradient, so that a step touches only the words that it read."""

from collections.abc import Callable
from dataclasses import dataclass

import numba
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scaleda.arrays.dense import Array
from scaleda.arrays.ragged import Ragged, segment_ids
from scaleda.ops.tensors import to_tensor

_DIGIT_BITS = 9
Fetch = Callable[[Array], tuple[Tensor, Array]]  # some rows, and each word's place among them


@dataclass(frozen=True)
class TableGradient:
    """A word table's gradient as M terms, each of which adds to one word's row.

    Term m adds `weights[m] * rows[sources[m]]` to the row of `words[m]`. Where texts are sums of
    their words, `rows` are the gradients of the texts, which are far fewer than the terms.
    """

    words: Array
    sources: Array
    weights: Array
    rows: Tensor

    def take(self, terms: Array) -> "TableGradient":
        """The gradient that consists of only these terms."""
        return TableGradient(self.words[terms], self.sources[terms], self.weights[terms], self.rows)

    def by_word(self) -> tuple[Array, tuple[Array, Array, Array]]:
        """The distinct words, and the offsets, sources and weights of their terms."""
        terms = self.words.astype(np.int32), self.sources.astype(np.int32), self.weights.copy()
        words, offsets, sources, weights = _sort(*terms)
        return words, (offsets, sources, weights)

    def summed(self) -> tuple[Array, Tensor]:
        """The distinct words, and the gradient of each one's row."""
        words, (offsets, sources, weights) = self.by_word()
        return words, weighted_sums(self.rows, offsets, sources.astype(np.int64), weights)


class WordTable(nn.Module):
    """A trainable row of numbers for each word. A training step may read it only once."""

    weight: Tensor

    def __init__(self, words: int, width: int) -> None:
        super().__init__()
        # NumPy asks for huge pages, which make reading rows at random much faster.
        self.register_buffer("weight", torch.from_numpy(np.zeros((words, width), np.float32)))
        self._read: TableGradient | None = None  # with the rows in place of their gradient
        self.fetch: Fetch | None = None  # if other workers keep some of the rows in training

    def forward(self, words: Array) -> Tensor:
        """The rows of these distinct word ids."""
        table, places = self._rows(words)
        rows = table.index_select(0, to_tensor(places, table.device)).float()
        if torch.is_grad_enabled():
            ones = np.ones(len(words), np.float32)
            self._read = TableGradient(places, np.arange(len(words)), ones, rows.requires_grad_())
        return rows

    def sums(self, lists: Ragged, weights: Array) -> Tensor:
        """(N, D) the weighted sum of the rows of each list of ids."""
        table, places = self._rows(lists.values)
        rows = weighted_sums(table, lists.offsets, places, weights).float()
        if torch.is_grad_enabled():
            sources = segment_ids(lists.offsets)
            self._read = TableGradient(places, sources, weights, rows.requires_grad_())
        return rows

    def _rows(self, words: Array) -> tuple[Tensor, Array]:
        return self.fetch(words) if self.fetch and self.training else (self.weight, words)

    def pop_gradient(self) -> TableGradient:
        """The gradient of the latest read, after `backward`. The table then forgets it."""
        read, self._read = self._read, None
        if read is None or read.rows.grad is None:
            none = np.zeros(0, np.int64)
            return TableGradient(none, none, none.astype(np.float32), self.weight[:0].clone())
        return TableGradient(read.words, read.sources, read.weights, read.rows.grad)


def weighted_sums(rows: Tensor, offsets: Array, entries: Array, weights: Array) -> Tensor:
    """The weighted sum of `rows` for each list of `entries`, as `nn.EmbeddingBag` gives it."""
    places, starts, factors = (to_tensor(a, rows.device) for a in (entries, offsets, weights))
    factors = factors.to(rows.dtype)
    return functional.embedding_bag(
        places, rows, starts, mode="sum", per_sample_weights=factors, include_last_offset=True
    )


@numba.njit(cache=True, nogil=True)
def _sort(words: Array, sources: Array, weights: Array) -> tuple[Array, Array, Array, Array]:
    """A stable radix sort by word, whose time does not grow with the vocabulary."""
    shift, largest, last = 0, words.max() if len(words) else 0, (1 << _DIGIT_BITS) - 1
    while largest >> shift:
        places = np.zeros(last + 2, np.int64)
        for word in words:
            places[(word >> shift & last) + 1] += 1
        places = places.cumsum()
        moved = np.empty_like(words), np.empty_like(sources), np.empty_like(weights)
        for at, word in enumerate(words):
            to = places[word >> shift & last]
            places[word >> shift & last] = to + 1
            moved[0][to], moved[1][to], moved[2][to] = word, sources[at], weights[at]
        (words, sources, weights), shift = moved, shift + _DIGIT_BITS
    offsets, count = np.empty(len(words) + 1, np.int64), 0
    for at in range(len(words)):
        offsets[count] = at
        count += at == 0 or words[at] != words[at - 1]
    offsets[count] = len(words)
    return words[offsets[:count]].astype(np.int64), offsets[: count + 1], sources, weights

"""An embedding table with a sparse gradient, so that a step touches only the words that it read."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from scaleda.arrays.ragged import Ragged
from scaleda.ops.base import Values
from scaleda.ops.module import Module

Fetch = Callable[[Values], tuple[Values, Values]]  # some rows, and each word's place among them


@dataclass(frozen=True)
class TableGradient:
    """A word table's gradient as M terms, each of which adds to one word's row.

    Term m adds `weights[m] * rows[sources[m]]` to the row of `words[m]`. Where texts are sums of
    their words, `rows` are the gradients of the texts, which are far fewer than the terms.
    """

    words: Values
    sources: Values  # in rising order
    weights: Values
    rows: Values

    def take(self, terms: Values) -> "TableGradient":
        """The gradient that consists of only these terms."""
        return TableGradient(self.words[terms], self.sources[terms], self.weights[terms], self.rows)


class WordTable(Module):
    """A trainable row of numbers for each word. A training step may read it only once."""

    def __init__(self, words: int, width: int) -> None:
        # NumPy asks for huge pages, which make reading rows at random much faster.
        self.weight: Values = np.zeros((words, width), np.float32)
        self._read: TableGradient | None = None  # with the rows in place of their gradient
        self.fetch: Fetch | None = None  # if other workers keep some of the rows in training

    def __call__(self, words: Values) -> Values:
        """(U, D) the rows of these word ids."""
        alone = Ragged(self.ops.arange(len(words) + 1), words)
        return self.sums(alone, self.ops.full(words.shape, 1))

    def sums(self, lists: Ragged, weights: Values) -> Values:
        """(N, D) the weighted sum of the rows of each list of word ids."""
        table, places = self.weight, lists.values
        if self.fetch and self.training:
            table, places = self.fetch(places)
        rows = self.ops.bag(table, Ragged(lists.offsets, places), weights)
        if self.ops.records_gradients:
            sources = self.ops.owners(lists.offsets, len(places))
            self._read = TableGradient(places, sources, weights, rows.requires_grad_())
        return rows

    def pop_gradient(self) -> TableGradient:
        """The gradient of the latest read, after `backward`. The table then forgets it."""
        read, self._read = self._read, None
        if read is None or read.rows.grad is None:
            none = self.ops.arange(0)
            return TableGradient(none, none, self.ops.full((0,), 0), self.weight[:0].clone())
        return replace(read, rows=read.rows.grad)

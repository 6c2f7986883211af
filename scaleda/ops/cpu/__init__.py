"""The back end of NumPy arrays and Numba kernels, which scores on a CPU without PyTorch."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np

from scaleda.arrays.bags import BagsOfWords, number_distinct
from scaleda.arrays.dense import Array, sigmoid, writable
from scaleda.arrays.ragged import Ragged, segment_ids
from scaleda.ops.base import Groups, Ops, Tree, Values
from scaleda.ops.cpu import dirichlet, rows
from scaleda.ops.cpu.sums import weighted_sums


class NumpyOps(Ops):
    """Each operation takes one core, and its kernels let go of Python's lock."""

    xp, device, shares_cores, records_gradients = np, "cpu", True, False

    def __reduce__(self) -> str:
        return "CPU"

    def put(self, arrays: Tree, trainable: bool = False) -> Tree:
        return arrays

    def upload(self, arrays: Tree) -> Tree:
        return arrays

    def download(self, values: Tree) -> Tree:
        return values

    def no_grad(self) -> AbstractContextManager[None]:
        return nullcontext()

    def take(self, rows: Array, ids: Array) -> Array:
        return rows.take(ids, 0)

    def owners(self, offsets: Array, size: int) -> Array:
        return segment_ids(offsets)

    def distinct(self, ids: Array, vocabulary_size: int) -> tuple[Array, Array]:
        return number_distinct(ids)

    def choose_lists(self, lists: Ragged, ids: Array) -> tuple[Array, Ragged, Array]:
        chosen, places = number_distinct(ids)
        return chosen, lists.take(chosen), places

    def bincount(self, ids: Array, weights: Array, size: int) -> Array:
        return np.bincount(ids, weights, size).astype(np.float32)

    def tfidf(self, bags: BagsOfWords, idf: Array) -> Array:
        return bags.tfidf(idf)

    def bag(self, table: Array, lists: Ragged, weights: Array, first: Values = None) -> Array:
        ids = lists.values.astype(np.int64, copy=False)
        return weighted_sums(lists.offsets, ids, weights, table if first is None else first, table)

    def dense(self, x: Array, weight: Array, bias: Array) -> Array:
        y: Array = x @ weight.T
        y += bias
        return y

    def segment_sum(self, rows: Array, offsets: Array, weights: Array) -> Array:
        table = writable(rows, np.float32)
        return self.bag(table, Ragged(offsets, np.arange(len(rows))), weights.astype(np.float32))

    def softmax(self, logits: Array) -> Array:
        whole, none = np.array([0, len(logits)]), np.zeros((1, logits.shape[1]), np.float32)
        return self.shifted_softmax(logits, whole, none)

    def shifted_softmax(self, logits: Array, offsets: Array, shifts: Array) -> Array:
        return rows.shifted_softmax(np.ascontiguousarray(logits, np.float32), offsets, shifts)

    def sigmoid(self, logits: Array) -> Array:
        return sigmoid(logits)

    def digamma(self, a: Array) -> Array:
        return rows.polygamma(a, False)

    def update_groups(self, logits: Array, groups: Groups, iterations: int) -> Array:
        inputs = dirichlet.KernelInputs.of(logits, groups, iterations, np.zeros(0, np.int64))
        a = np.empty((len(groups.prior), 1, logits.shape[1]))
        dirichlet.forward(inputs, 0, len(a), a, np.zeros(0, np.float32))
        return a[:, 0].astype(np.float32)


CPU = NumpyOps()

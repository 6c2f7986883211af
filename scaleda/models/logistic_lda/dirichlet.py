"""Inference for a model whose groups have a Dirichlet over topics, given its items' logits.

`updates.py` has the equations, and the differentiable form of the same kernel for training.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from scaleda.arrays.dense import Array
from scaleda.arrays.ragged import segment_ids
from scaleda.batching.batch import Batch
from scaleda.models.scorer import Inference, Pieces, Scorer
from scaleda.ops import dirichlet_kernel
from scaleda.ops.bags import BagsOfWords
from scaleda.ops.rows import polygamma, shifted_softmax, softmax
from scaleda.ops.sums import group_sums

_Logits = TypeVar("_Logits")


@dataclass(frozen=True)
class Items(Generic[_Logits]):
    """The N items of a batch with their logits: its rows, or each document's distinct words."""

    logits: _Logits  # (N, K)
    offsets: Array  # (G + 1,)
    weights: Array  # (N,)
    labels: Array  # (N,)
    words: BagsOfWords | None = None


@dataclass(frozen=True)
class GroupConstants:
    """The constants of the updates, for G groups of N items."""

    offsets: Array  # (G + 1,)
    weights: Array  # (N,) w_n
    prior: Array  # (G, K) alpha, and whatever else in a_d does not change
    feedback: Array  # (G,) the factor of p_d in a_d
    label_weight: float  # lambda

    @classmethod
    def unlabelled(
        cls, offsets: Array, weights: Array, topics: int, alpha: float, label_weight: float
    ) -> "GroupConstants":
        """The constants of groups in which no label is held fixed."""
        count = len(offsets) - 1
        prior = np.full((count, topics), alpha, np.float32)
        feedback = np.full(count, label_weight, np.float32)
        return cls(offsets, weights.astype(np.float32), prior, feedback, float(label_weight))

    def clamp(self, labels: Array, item_labels: Array) -> "GroupConstants":
        """Hold p_d and p_dn at the given labels (-1 for none), as a part of the prior."""
        prior = self.prior.copy()
        groups, items = np.flatnonzero(labels >= 0), np.flatnonzero(item_labels >= 0)
        prior[groups, labels[groups]] += self.feedback[groups]
        np.add.at(prior, (self.owners[items], item_labels[items]), self.weights[items])
        weights, feedback = self.weights * (item_labels < 0), self.feedback * (labels < 0)
        return replace(self, weights=weights, prior=prior, feedback=feedback)

    @cached_property
    def owners(self) -> Array:
        """(N,) the group of each item."""
        return segment_ids(self.offsets)

    def kernel_inputs(
        self, logits: Array, iterations: int, labels: Array
    ) -> dirichlet_kernel.KernelInputs:
        """These constants and the other arguments, as the kernel takes them."""
        constants = self.weights, self.prior, self.feedback, self.label_weight
        return dirichlet_kernel.KernelInputs(self.offsets, logits, *constants, iterations, labels)


class DirichletScorer(Scorer):
    """Runs the updates of each group on the logits that a subclass gives."""

    LABELS_ARE_TOPICS = USES_GROUP_MEMORY = True

    @abstractmethod
    def item_logits(self, batch: Batch) -> Items[Array]:
        """The batch's items, with the logits of the trained encoder."""

    def row_outputs(self, batch: Batch) -> Array:
        return self.item_logits(batch).logits

    def infer(self, batch: Batch, items: bool) -> Inference:
        encoded = self.item_logits(batch)
        groups, own = self._groups(encoded), None
        if batch.memory is not None:
            own = _counts(encoded, _digamma(self._update(encoded, groups)))
            groups = replace(groups, prior=(groups.prior + batch.memory).astype(np.float32))
        return self._inference(self._update(encoded, groups), own, encoded, items)

    def infer_streaming(self, pieces: Pieces) -> Callable[[Batch], Inference]:
        def count(psi: Array) -> Array:
            counts = (_counts(self.item_logits(piece), psi) for piece in pieces())
            return sum(counts, np.zeros(psi.shape))

        def solve(memory: Array | float) -> Array:
            """The updates, with one pass over the group for each."""
            weight, psi = self.settings.label_weight, np.zeros((1, len(self.topics)), np.float32)
            for _ in range(self.settings.iterations):
                a: Array = (
                    count(psi) + self.settings.alpha + memory + weight * softmax(weight * psi)
                )
                psi = _digamma(a)
            return a.astype(np.float32)

        a, own = solve(0), None
        if (memory := next(iter(pieces())).memory) is not None:
            own = count(_digamma(a)).astype(np.float32)
            a = solve(memory) if memory.any() else a
        return lambda piece: self._inference(a, own, self.item_logits(piece), True)

    def _groups(self, items: Items[Any]) -> GroupConstants:
        alpha, label_weight = self.settings.alpha, self.settings.label_weight
        return GroupConstants.unlabelled(
            items.offsets, items.weights, len(self.topics), alpha, label_weight
        )

    def _update(self, items: Items[Array], groups: GroupConstants) -> Array:
        """(G, K) the last a_d."""
        inputs = groups.kernel_inputs(items.logits, self.settings.iterations, np.zeros(0, np.int64))
        a = np.empty((len(groups.prior), 1, len(self.topics)))
        dirichlet_kernel.forward(inputs, 0, len(a), a, np.zeros(0, np.float32))
        return a[:, 0].astype(np.float32)

    def _inference(
        self, a: Array, own: Array | None, encoded: Items[Array], items: bool
    ) -> Inference:
        psi, classes = _digamma(a), len(self.stats.classes)
        counts = np.maximum(a - np.float32(self.settings.alpha), np.float32(1e-12))
        shifts = pull(psi, self.settings.group_pull)
        return Inference(
            shares=counts / counts.sum(1, keepdims=True),
            labels=softmax(self.settings.label_weight * psi)[:, :classes] if classes else None,
            items=shifted_softmax(encoded.logits, encoded.offsets, shifts) if items else None,
            words=encoded.words,
            counts=own,
        )


def pull(logits: Array, most: float | None) -> Array:
    """What a group adds to its items' logits: its own, with none over `most` below the best."""
    return np.asarray(np.maximum(logits - logits.max(1, keepdims=True), -(most or np.inf)))


def _digamma(a: Array) -> Array:
    return np.asarray(polygamma(a.astype(np.float32, copy=False), False))


def _counts(items: Items[Array], psi: Array) -> Array:
    """(G, K) sum_n w_n p_dn"""
    p = shifted_softmax(items.logits, items.offsets, psi)
    return group_sums(p, items.offsets, items.weights)

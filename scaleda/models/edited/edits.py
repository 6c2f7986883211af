"""The edits. Each takes away some topics, and passes their probability on to others.

Edits apply to a model's answers and not to its logits. In the group updates a topic gains from its
own size, so one that was merged before them would take items from topics that nobody touched.

Shapes: G groups, N items, K topics before the edit, J topics after it, and R of those that receive.
"""

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Literal, NamedTuple

import numpy as np
import scipy
from pydantic import Field

from scaleda.arrays.bags import BagsOfWords
from scaleda.arrays.dense import UNKNOWN, Array, sigmoid
from scaleda.arrays.ragged import Ragged
from scaleda.batching.batch import Batch
from scaleda.models.scorer import Inference
from scaleda.ops.cpu import CPU
from scaleda.records import Record

_TINY = 1e-30
_PRIOR_ITEMS = 10  # a group must show about so many items before it sways those of a split topic


class Routes(NamedTuple):
    """Where an edit sends the probability of the topics that it removes."""

    items: Array  # (N, R) in proportions
    groups: Array  # (G, R) in items, so that the pieces of a group add up


class _Edit(Record):
    """The topics that stay keep their order, and any new ones follow them."""

    before: int  # K
    removed: tuple[int, ...]

    @cached_property
    def kept(self) -> Array:
        """The positions of the topics that stay."""
        return np.delete(np.arange(self.before), np.array(self.removed, int))

    @property
    def after(self) -> int:
        """J, the number of topics after the edit."""
        return len(self.kept)

    @property
    def origins(self) -> "scipy.sparse.csr_array":
        """(J, K) the share of each topic that lay in each of the topics before the edit."""
        return scipy.sparse.eye_array(self.before, dtype=np.float32, format="csr")[self.kept]

    @property
    def _receivers(self) -> slice:
        """The R topics that get the probability of the removed ones."""
        return slice(None)

    @abstractmethod
    def routes(self, batch: Batch, inference: Inference) -> Routes:
        """Where the probability of the removed topics goes, given the answers before the edit."""

    def apply(self, batch: Batch, inference: Inference, routes: Routes) -> Inference:
        """The answers after the edit. `batch.memory` counts the topics after it too."""
        by_group = _normalised(routes.groups)
        return self._moved(inference, by_group, by_group, routes.items)

    def _routes(self, batch: Batch, inference: Inference, items: Array, prior: Array) -> Routes:
        """Add up the items' routes by group. A group with no evidence follows the `prior`."""
        assert inference.items is not None
        rows = _rows(batch, inference)
        weights = batch.weights[rows] * (inference.words.counts if inference.words else 1)
        offsets = inference.words.offsets[batch.offsets] if inference.words else batch.offsets
        flows = self._removed(inference.items) * items
        return Routes(items, 1e-6 * prior + CPU.segment_sum(flows, offsets, weights))

    def _removed(self, values: Array) -> Array:
        return np.asarray(values[:, np.array(self.removed, int)].sum(1, keepdims=True))

    def _kept(self, values: Array) -> Array:
        return values.take(self.kept, 1)

    def _moved(self, old: Inference, shares: Array, counts: Array, items: Array) -> Inference:
        """The answers, with the removed topics' sum in each divided in these proportions."""

        def move(values: Array, proportions: Array) -> Array:
            moved = np.pad(self._kept(values), ((0, 0), (0, self.after - len(self.kept))))
            moved[:, self._receivers] += self._removed(values) * proportions
            return moved

        return replace(
            old,
            shares=move(old.shares, shares),
            counts=None if old.counts is None else move(old.counts, counts),
            items=None if old.items is None else move(old.items, items),
        )


class Merge(_Edit):
    """Adds the probabilities of the removed topics to that of the topic `into`."""

    kind: Literal["merge"] = "merge"
    into: int  # its position before the edit
    shares: tuple[float, ...]  # of the result: those of `into`, and then of the removed topics

    @property
    def origins(self) -> "scipy.sparse.csr_array":
        origins = super().origins.tolil()
        origins[self._receivers.start, [self.into, *self.removed]] = self.shares
        return origins.tocsr()

    @property
    def _receivers(self) -> slice:
        place = int(self.kept.searchsorted(self.into))
        return slice(place, place + 1)

    def routes(self, batch: Batch, inference: Inference) -> Routes:
        return Routes(*np.ones((2, 1, 1), np.float32))


class Drop(_Edit):
    """Gives each item's probability of the removed topics to its other topics, in proportion.

    Only models of earlier releases have it. Dropping a topic now merges it into `other`.
    """

    kind: Literal["drop"] = "drop"

    def routes(self, batch: Batch, inference: Inference) -> Routes:
        assert inference.items is not None
        items = _normalised(self._kept(inference.items))
        return self._routes(batch, inference, items, self._kept(inference.shares))


class Gate(Record):
    """A logistic regression on a row's TF-IDF and vector, which tells a split's two parts apart."""

    words: tuple[int, ...] = ()  # their ids, sorted
    idf: tuple[float, ...] = ()
    word_weights: tuple[float, ...] = ()
    vector_weights: tuple[float, ...] = ()
    bias: float = 0.0

    @cached_property
    def _arrays(self) -> tuple[Array, ...]:
        floats = self.idf, self.word_weights, self.vector_weights
        return np.array(self.words, np.int32), *(np.array(each, np.float32) for each in floats)

    def logits(self, batch: Batch) -> Array:
        """(rows,) the log odds of the second part."""
        words, idf, word_weights, vector_weights = self._arrays
        return np.asarray(
            tfidf(batch, words, idf) @ word_weights + batch.vectors @ vector_weights + self.bias
        )


class Split(_Edit):
    """Divides one topic into two new ones, by a gate on each row and by the rest of its group."""

    kind: Literal["split"] = "split"
    gate: Gate
    shares: tuple[float, float]  # of the two parts, in the rows that the gate learned from

    @property
    def after(self) -> int:
        return self.before + 1

    @property
    def origins(self) -> "scipy.sparse.csr_array":
        topics = scipy.sparse.eye_array(self.before, dtype=np.float32, format="csr")
        return topics[[*self.kept, *self.removed, *self.removed]]

    @property
    def _receivers(self) -> slice:
        return slice(-2, None)

    def routes(self, batch: Batch, inference: Inference) -> Routes:
        guess = np.log(self.shares[1] / self.shares[0])
        logits = np.where(batch.weights > 0, self.gate.logits(batch), guess)
        both = np.outer(logits[_rows(batch, inference)], [-1, 1]).astype(np.float32)
        return self._routes(batch, inference, sigmoid(both), np.array(self.shares, np.float32))

    def apply(self, batch: Batch, inference: Inference, routes: Routes) -> Inference:
        items, known = routes
        if batch.memory is not None:
            known = known + batch.memory[:, self._receivers]
        if inference.words is None:  # the words of a document share its one answer already
            sway = known / np.array(self.shares, np.float32) + _PRIOR_ITEMS
            items = _normalised(items * sway[batch.groups])
        return self._moved(inference, _normalised(known), _normalised(routes.groups), items)


Edit = Annotated[Merge | Drop | Split, Field(discriminator="kind")]


def tfidf(batch: Batch, words: Array, idf: Array) -> "scipy.sparse.csr_array":
    """(rows, words) the TF-IDF of only these sorted word ids, at length 1 in each row."""
    if not len(words):
        return scipy.sparse.csr_array((len(batch.keys), 0), dtype=np.float32)
    places = np.full(words[-1] + 2, UNKNOWN, np.int32)
    places[words] = np.arange(len(words))
    found = places.take(batch.words.values, mode="clip")
    bags = BagsOfWords.of(Ragged(batch.words.offsets, found).filter(found != UNKNOWN))
    return bags.matrix(bags.tfidf(idf), len(words))


def _rows(batch: Batch, inference: Inference) -> Array:
    """(N,) the row of each item."""
    return inference.words.rows if inference.words else np.arange(len(batch.keys))


def _normalised(values: Array) -> Array:
    return np.asarray((values + _TINY) / (values + _TINY).sum(1, keepdims=True))

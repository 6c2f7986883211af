"""The edits. Each takes away some topics, and passes their probability on to others.

Edits apply to a model's answers and not to its logits. In the group updates a topic gains from its
own size, so one that was merged before them would take items from topics that nobody touched.

Shapes: G groups, N items, K topics before the edit, J topics after it, and R of those that receive.
"""

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
import scipy.sparse
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from scaleda.arrays.dense import Array
from scaleda.batching.batch import Batch
from scaleda.models.base import Inference
from scaleda.ops.bags import BagsOfWords
from scaleda.ops.tensors import to_tensor
from scaleda.records import Record

_TINY = 1e-30
_PRIOR_ITEMS = 10  # a group must show about so many items before it sways those of a split topic


class _Edit(Record):
    """The topics that stay keep their order, and any new ones follow them."""

    before: int  # K
    removed: tuple[int, ...]

    @cached_property
    def kept(self) -> Array:
        """The positions of the topics that stay."""
        return np.delete(np.arange(self.before), self.removed)

    @property
    def after(self) -> int:
        """J, the number of topics after the edit."""
        return len(self.kept)

    @property
    def origins(self) -> scipy.sparse.csr_array:
        """(J, K) the share of each topic that lay in each of the topics before the edit."""
        return scipy.sparse.eye_array(self.before, dtype=np.float32, format="csr")[self.kept]

    @property
    def _receivers(self) -> slice:
        """The R topics that get the probability of the removed ones."""
        return slice(None)

    @abstractmethod
    def _destinations(self, batch: Batch, inference: Inference) -> Tensor:
        """(N, R) how each item divides the probability of the removed topics."""

    def flow(self, batch: Batch, inference: Inference) -> Tensor:
        """(G, R) how much of each group's items goes to each receiver. Pieces of a group add up."""
        assert inference.items is not None
        rows, device = _rows(batch, inference), inference.items.device
        weights = batch.weights[rows] * (inference.words.counts if inference.words else 1)
        moved = self._removed(inference.items) * to_tensor(weights[:, None], device)
        flows = moved * self._destinations(batch, inference)
        owners = to_tensor(batch.groups[rows], device)
        return flows.new_zeros(len(batch), flows.shape[1]).index_add_(0, owners, flows)

    @abstractmethod
    def apply(self, batch: Batch, inference: Inference, flow: Tensor) -> Inference:
        """The answers after the edit. `batch.memory` counts the topics after it too."""

    def _removed(self, values: Tensor) -> Tensor:
        return values[:, list(self.removed)].sum(1, keepdim=True)

    def _move(self, values: Tensor | None, destinations: Tensor | float) -> Tensor | None:
        """(X, J) from (X, K), with the sum of the removed columns divided by `destinations`."""
        if values is None:
            return None
        kept = values.index_select(1, to_tensor(self.kept, values.device))
        moved = functional.pad(kept, (0, self.after - len(self.kept)))
        moved[:, self._receivers] += self._removed(values) * destinations
        return moved

    def _moved(
        self, inference: Inference, shares: Tensor | float, counts: Tensor | float, items: Tensor
    ) -> Inference:
        moved = self._move(inference.shares, shares)
        assert moved is not None
        return replace(
            inference,
            shares=moved,
            counts=self._move(inference.counts, counts),
            items=self._move(inference.items, items),
        )


class Merge(_Edit):
    """Adds the probabilities of the removed topics to that of the topic `into`."""

    kind: Literal["merge"] = "merge"
    into: int  # its position before the edit
    shares: tuple[float, ...]  # of the result: those of `into`, and then of the removed topics

    @property
    def origins(self) -> scipy.sparse.csr_array:
        origins = super().origins.tolil()
        origins[self._receivers.start, [self.into, *self.removed]] = self.shares
        return origins.tocsr()

    @property
    def _receivers(self) -> slice:
        place = int(self.kept.searchsorted(self.into))
        return slice(place, place + 1)

    def _destinations(self, batch: Batch, inference: Inference) -> Tensor:
        return inference.shares.new_ones(1, 1)

    def apply(self, batch: Batch, inference: Inference, flow: Tensor) -> Inference:
        return self._moved(inference, 1.0, 1.0, self._destinations(batch, inference))


class Drop(_Edit):
    """Gives each item's probability of the removed topics to its other topics, in proportion."""

    kind: Literal["drop"] = "drop"

    def _destinations(self, batch: Batch, inference: Inference) -> Tensor:
        assert inference.items is not None
        return _normalised(inference.items[:, self.kept])

    def apply(self, batch: Batch, inference: Inference, flow: Tensor) -> Inference:
        by_group = _normalised(flow + 1e-6 * inference.shares[:, self.kept])
        return self._moved(inference, by_group, by_group, self._destinations(batch, inference))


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
    def origins(self) -> scipy.sparse.csr_array:
        topics = scipy.sparse.eye_array(self.before, dtype=np.float32, format="csr")
        return topics[[*self.kept, *self.removed, *self.removed]]

    @property
    def _receivers(self) -> slice:
        return slice(-2, None)

    def _destinations(self, batch: Batch, inference: Inference) -> Tensor:
        logits = np.where(
            batch.weights > 0, self.gate.logits(batch), np.log(self.shares[1] / self.shares[0])
        )
        both = np.outer(logits[_rows(batch, inference)], [-1, 1]).astype(np.float32)
        return to_tensor(both, inference.shares.device).sigmoid()

    def apply(self, batch: Batch, inference: Inference, flow: Tensor) -> Inference:
        prior, known = flow.new_tensor(self.shares), flow
        if batch.memory is not None:
            known = flow + to_tensor(batch.memory[:, self._receivers], flow.device)
        items = self._destinations(batch, inference)
        if inference.words is None:  # the words of a document share its one answer already
            sway = known / prior + _PRIOR_ITEMS
            items = _normalised(items * sway[to_tensor(batch.groups, flow.device)])
        shares, counts = (_normalised(each + 1e-6 * prior) for each in (known, flow))
        return self._moved(inference, shares, counts, items)


Edit = Annotated[Merge | Drop | Split, Field(discriminator="kind")]


def tfidf(batch: Batch, words: Array, idf: Array) -> scipy.sparse.csr_array:
    """(rows, words) the TF-IDF of only these sorted word ids, at length 1 in each row."""
    if not len(words):
        return scipy.sparse.csr_array((len(batch.keys), 0), dtype=np.float32)
    known = batch.words.filter(np.isin(batch.words.values, words))
    bags = BagsOfWords.of(replace(known, values=words.searchsorted(known.values)))
    return bags.matrix(bags.tfidf(idf), len(words))


def _rows(batch: Batch, inference: Inference) -> Array:
    """(N,) the row of each item."""
    return inference.words.rows if inference.words else np.arange(len(batch.keys))


def _normalised(values: Tensor) -> Tensor:
    return torch.div(values + _TINY, (values + _TINY).sum(1, keepdim=True))

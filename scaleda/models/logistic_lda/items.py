"""The paper's function f, which gives K logits to each row, or to each word of a document.

Shapes: G groups, N items, K topics, M entries of the rows' bags of words, U distinct words.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, cast

import numpy as np

from scaleda.arrays.bags import BagsOfWords
from scaleda.arrays.dense import UNKNOWN
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats
from scaleda.encoders.base import TextEncoder
from scaleda.encoders.network import ItemNetwork
from scaleda.encoders.registry import build_encoders
from scaleda.encoders.words import WordEncoder
from scaleda.models.logistic_lda.settings import Settings
from scaleda.models.novelty import OTHER, Novelty
from scaleda.models.scorer import AttentionWeights
from scaleda.ops.base import Values
from scaleda.ops.module import Module, copy_weights
from scaleda.ops.word_table import WordTable

if TYPE_CHECKING:
    from scaleda.models.base import IdMaps
    from scaleda.ops.torch.noise import Noise


@dataclass(frozen=True)
class Items:
    """The items of a batch with their logits: its rows, or each document's distinct words."""

    logits: Values  # (N, K)
    offsets: Values  # (G + 1,)
    weights: Values  # (N,)
    labels: Values  # (N,)
    words: BagsOfWords | None = None


class ItemEncoder(Module, ABC):
    """Gives the items of a batch their logits."""

    @abstractmethod
    def prepare(self, batch: Batch) -> Batch:
        """The batch with the inputs that a call needs, and no others."""

    @abstractmethod
    def __call__(self, batch: Batch, noise: "Noise | None") -> Items:
        """The items of a prepared batch. A training step passes its `noise`."""

    def shrink(self) -> None:
        """Trade the weights for smaller ones with the same answers, which cannot be trained."""

    def word_items(
        self, batch: Batch, bags: BagsOfWords, logits: Values, weights: Values, labels: Values
    ) -> Items:
        """The entries of `bags` as items, given the (M, K) logits, weights and labels of those."""
        ops = self.ops
        weights = weights * ops.take(batch.weights, ops.owners(bags.offsets, len(bags.ids)))
        return Items(logits, ops.take(bags.offsets, batch.offsets), weights, labels, bags)


class RowLogits(ItemEncoder):
    """Each row is an item: the encoders give it features, and a network maps those to logits."""

    def __init__(self, settings: Settings, stats: DatasetStats, topics: tuple[str, ...]) -> None:
        if settings.spread:  # which gives labels to any further topics too
            stats = stats.model_copy(update={"classes": topics})
        self.settings, self.stats, self.topics = settings, stats, topics
        self.discovers = len(topics) > len(stats.classes) and stats.task != "regression"
        self.novelty = Novelty.untrained(stats, len(topics)) if settings.other else None
        self.inputs = build_encoders(settings, stats)
        if settings.clustering:
            self.sizes: Values = np.ones(len(topics), np.float32)  # of the first clusters
        if "words" in self.inputs:  # the topic that each word is a seed of
            self.seeds: Values = np.full(stats.vocabulary_size, UNKNOWN, np.int32)
        if self.width:
            self.network = ItemNetwork(self.width, len(topics), settings, self.discovers)

    @property
    def width(self) -> int:
        """The number of the features of all encoders."""
        return sum(encoder.width for encoder in self.inputs.values())

    @property
    def words(self) -> WordEncoder:
        """The encoder of the words, which only a model of texts has."""
        return cast(WordEncoder, self.inputs["words"])

    @property
    def text(self) -> TextEncoder | None:
        """The encoder of the words or of the terms, if there is one."""
        first = next(iter(self.inputs.values()))
        return first if isinstance(first, TextEncoder) else None

    @property
    def target_sizes(self) -> Values:
        """The share of the items that training draws each topic towards."""
        return self.sizes if self.settings.clustering else 1 / len(self.topics)

    def prepare(self, batch: Batch) -> Batch:
        inputs = {name: encoder.read(batch) for name, encoder in self.inputs.items()}
        if self.novelty and not self.training:  # few training rows, or none, teach it `other`
            inputs[OTHER] = self.novelty.lead_of_other(batch, self.settings.spread)
        return batch.with_inputs(inputs)

    def __call__(self, batch: Batch, noise: "Noise | None") -> Items:
        xp, features = self.ops.xp, [encoder(batch, noise) for encoder in self.inputs.values()]
        logits = self.network(
            xp.hstack(features) if features[1:] else features[0], batch.keys, noise
        )
        if OTHER in batch.inputs:
            other, least = self.topics.index(OTHER), xp.amax(logits, 1) + batch.inputs[OTHER]
            logits[:, other] = xp.maximum(logits[:, other], least)
        labels = self.item_labels(batch, noise) if self.training else batch.item_labels
        return Items(logits, batch.offsets, batch.weights, labels)

    def word_logits(self, words: Values) -> Values:
        """(U, K) the logits of each of these word ids alone, as if any other input were blank."""
        assert self.text is not None
        blank = self.ops.full((len(words), self.width - self.text.width), 0)
        return self.network(self.ops.xp.hstack([self.text.word_features(words), blank]), None, None)

    def entry_logits(self, bags: BagsOfWords) -> Values:
        """(M, K) the `word_logits` of each entry of some bags."""
        words, places = self.ops.distinct(bags.ids, self.stats.vocabulary_size)
        return self.ops.take(self.word_logits(words), places)

    def attend(
        self, logits_of: Callable[[BagsOfWords], Values], bags: BagsOfWords, shares: Values
    ) -> AttentionWeights:
        """A word weighs as much as its logits favour its bag's `shares` over the other topics."""
        assert self.text is not None
        ops, logits = self.ops, logits_of(bags) * self.text.word_weights(bags)[:, None]
        shares = ops.take(shares, ops.owners(bags.offsets, len(bags.ids)))
        lead = ((logits - logits.mean(1)[:, None]) * shares).sum(1)
        return AttentionWeights(bags.lists, ops.softmax(logits), lead.clip(0))

    def item_labels(self, batch: Batch, noise: "Noise | None") -> Values:
        """(N,) each row's own label, or else the one topic that has the most seed words in it."""
        if not (self.settings.seed_words and "words" in self.inputs):
            return batch.item_labels
        ops, bags, shape = (
            self.ops,
            self.words.bags(batch, noise),
            (len(batch.keys), len(self.topics)),
        )
        seeds, rows = ops.take(self.seeds, bags.ids), ops.owners(bags.offsets, len(bags.ids))
        cells, counts = rows * shape[1] + seeds.clip(0), bags.counts * (seeds != UNKNOWN)
        votes = ops.bincount(cells, counts, shape[0] * shape[1]).reshape(shape)
        is_alone = (votes == ops.xp.amax(votes, 1)[:, None]).sum(1) == 1
        is_seeded = is_alone & (batch.item_labels == UNKNOWN)
        return ops.xp.where(is_seeded, votes.argmax(1), batch.item_labels)

    def shrink(self) -> None:
        """The map of a sum is the sum of the maps, so a word's logits may replace its vector."""
        count = len(self.topics)
        if "words" not in self.inputs or self.words.width <= count:
            return
        if (linear := self.network.linear) and not (self.network.layers or self.network.own):
            own, others = np.split(linear.weight, [self.words.width], 1)
            self.words.vectors.weight, self.words.width = self.words.vectors.weight @ own.T, count
            identity = np.eye(count, dtype=np.float32)
            linear.weight = np.hstack([identity, others]) if others.size else None

    def inherit(self, old: Self, maps: "IdMaps") -> None:
        """Take over an earlier model's weights, as far as they still mean the same."""
        if type(self) is not type(old) or self.inputs.keys() != old.inputs.keys():
            return
        for name, encoder in self.inputs.items():
            encoder.inherit(old.inputs[name], maps.words)
        if self.width and old.width:
            self.network.inherit(old.network, maps.topics)


class WordLogits(RowLogits):
    """Each word of a document is an item.

    Its logits come from a table, from a network over its vector, or from the sum of both.
    """

    def __init__(self, settings: Settings, stats: DatasetStats, topics: tuple[str, ...]) -> None:
        super().__init__(settings, stats, topics)
        if settings.word_logits:
            self.table = WordTable(stats.vocabulary_size, len(topics))

    def __call__(self, batch: Batch, noise: "Noise | None") -> Items:
        ops, bags = self.ops, self.words.bags(batch, noise)
        words, places = ops.distinct(bags.ids, self.stats.vocabulary_size)
        parts = [self.table(words)] if self.settings.word_logits else []
        if self.words.width:
            parts.append(self.network(self.words.word_features(words), words, noise))
        logits, weights = ops.take(sum(parts[1:], parts[0]), places), self.words.word_weights(bags)
        labels = ops.xp.asarray(ops.take(self.seeds, bags.ids), dtype=ops.xp.int64)
        return self.word_items(batch, bags, logits, weights, labels)

    def inherit(self, old: Self, maps: "IdMaps") -> None:
        super().inherit(old, maps)
        if type(old) is WordLogits and self.settings.word_logits and old.settings.word_logits:
            copy_weights(self.table.weight, old.table.weight, maps.words, maps.topics)

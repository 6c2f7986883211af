"""The function f, which gives each item K logits, for each kind of item."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from scaleda.arrays.dense import UNKNOWN, Array
from scaleda.arrays.hashing import splitmix64
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats
from scaleda.encoders.word_vectors import learn_word_vectors
from scaleda.models import initialisation
from scaleda.models.logistic_lda import seeds
from scaleda.models.logistic_lda.network import Network
from scaleda.models.logistic_lda.settings import Settings, topic_names
from scaleda.ops.bags import BagsOfWords
from scaleda.ops.layers import CachingModule, HostArray
from scaleda.ops.noise import KeyedNoise
from scaleda.ops.tensors import to_tensor
from scaleda.ops.word_table import WordTable, weighted_sums
from scaleda.text.vocabulary import Vocabulary

GUESS_DIMENSIONS = 100
_SMOOTHING, _TEMPERING = 0.01, 0.35  # of the naive Bayes start, which on its own is overconfident


@dataclass(frozen=True)
class Items:
    """The items of a batch: its rows or, for documents, each distinct word of each row."""

    logits: Tensor  # (N, K)
    offsets: Array  # (G + 1,)
    weights: Array  # (N,)
    labels: Array  # (N,)
    words: BagsOfWords | None = None


def build_encoder(settings: Settings, stats: DatasetStats, topics: int) -> "Encoder":
    words = DocumentEncoder if stats.kind == "document" else TextEncoder
    return (VectorEncoder if stats.vector_length else words)(settings, stats, topics)


class Encoder(CachingModule, ABC):
    network: Network

    def __init__(self, settings: Settings, stats: DatasetStats, topics: int) -> None:
        super().__init__()
        self._settings, self._topics = settings, topics
        self._discovers = topics > len(stats.classes)

    @abstractmethod
    def initialise(self, sample: Batch, vocabulary: Any, seed: int) -> None: ...

    @abstractmethod
    def forward(self, batch: Batch, seed: int | None) -> Items:
        """With a seed, under the noise of that training step."""

    def _start_network(self, features: Array, topics: Array) -> None:
        assert self.network.linear is not None
        weight, bias = initialisation.nearest_centre(features, topics, self._topics)
        self.network.linear.weight.copy_(torch.from_numpy(weight))
        self.network.linear.bias.copy_(torch.from_numpy(bias))


def row_labels(sample: Batch, item_labels: Array) -> Array:
    """(N,) each row's own label, or else its group's."""
    return np.where(item_labels != UNKNOWN, item_labels, sample.labels[sample.groups])


class _WordEncoder(Encoder):
    def __init__(self, settings: Settings, stats: DatasetStats, topics: int) -> None:
        super().__init__(settings, stats, topics)
        self.idf = HostArray(np.ones(stats.vocabulary_size, np.float32))
        self.seeds = HostArray(np.full(stats.vocabulary_size, UNKNOWN, np.int32))
        if settings.word_dimensions:
            self.vectors = WordTable(stats.vocabulary_size, settings.word_dimensions)
            self.network = Network(settings.word_dimensions, topics, settings, self._discovers)
        self._named = topic_names(stats, settings.topics, settings.seed_words)

    def _start_words(self, sample: Batch, vocabulary: Vocabulary, seed: int) -> Array:
        """Fill the tables of words, and return a topic, or a guess at one, for each row."""
        self.idf.values = vocabulary.idf
        self.seeds.values = seeds.seed_topics(self._settings.seed_words, self._named, vocabulary)
        bags = BagsOfWords.of(sample.words)
        topics = row_labels(sample, self._row_labels(sample, bags))
        width = self._settings.word_dimensions
        if not (width or self._discovers):
            return topics
        vectors = vocabulary.vectors
        if vectors is None:
            vectors = learn_word_vectors(sample, vocabulary, width or GUESS_DIMENSIONS, seed)
        if width:
            self.vectors.weight.copy_(torch.from_numpy(vectors))
        if self._discovers:
            features = bags.matrix(bags.tfidf(vocabulary.idf), len(vocabulary)) @ vectors
            topics = initialisation.guess_topics(sample, features, topics, self._topics, seed)
            if width:
                self._start_network(features, topics)
        return topics

    def _bags(self, batch: Batch, seed: int | None) -> tuple[BagsOfWords, Array]:
        bags = BagsOfWords.of(batch.words)
        if seed is not None and self._settings.word_dropout:
            bags = bags.drop(self._settings.word_dropout, splitmix64(batch.keys, seed))
        if self._settings.weighting == "tfidf":
            return bags, bags.tfidf(self.idf.values)
        return bags, bags.counts if self._settings.weighting == "counts" else bags.log_counts

    def _row_labels(self, batch: Batch, bags: BagsOfWords) -> Array:
        if not self._settings.seed_words:
            return batch.item_labels
        seeded = seeds.row_topics(bags, self.seeds.values, self._topics)
        return np.where(batch.item_labels != UNKNOWN, batch.item_labels, seeded)


class DocumentEncoder(_WordEncoder):
    """Words are the items: a table of logits, a network over word vectors, or their sum."""

    def __init__(self, settings: Settings, stats: DatasetStats, topics: int) -> None:
        super().__init__(settings, stats, topics)
        if settings.word_logits:
            self.table = WordTable(stats.vocabulary_size, topics)

    def initialise(self, sample: Batch, vocabulary: Vocabulary, seed: int) -> None:
        topics = self._start_words(sample, vocabulary, seed)
        if self._settings.word_logits:
            bags = BagsOfWords.of(sample.words)
            rows = bags.matrix(bags.tfidf(vocabulary.idf), len(vocabulary))
            logits = initialisation.naive_bayes(rows, topics, self._topics, _SMOOTHING)
            self.table.weight.copy_(torch.from_numpy(logits * _TEMPERING))

    def forward(self, batch: Batch, seed: int | None) -> Items:
        bags, weights = self._bags(batch, seed)
        parts = [self.table(bags.distinct)] if self._settings.word_logits else []
        if self._settings.word_dimensions:
            noise = None if seed is None else KeyedNoise(seed, bags.distinct.view(np.uint64))
            parts.append(self.network(self.vectors(bags.distinct), noise))
        logits = sum(parts[1:], parts[0])
        return Items(
            logits.index_select(0, to_tensor(bags.entries, logits.device)),
            bags.offsets[batch.offsets],
            weights * batch.weights[bags.rows],
            self.seeds.values[bags.ids].astype(np.int64),
            bags,
        )


class TextEncoder(_WordEncoder):
    """Short texts are the items: a network over the weighted sum of their words' vectors."""

    def initialise(self, sample: Batch, vocabulary: Vocabulary, seed: int) -> None:
        self._start_words(sample, vocabulary, seed)

    def forward(self, batch: Batch, seed: int | None) -> Items:
        bags, weights = self._bags(batch, seed)
        table, linear = self.vectors.weight, self.network.linear
        if (
            linear
            and self.network.is_linear
            and not self.training
            and self._topics <= table.shape[1]
        ):
            # The map of a sum is the sum of the maps, so each word's logits are worked out once.
            folded = self.cached(lambda: table @ linear.weight.detach().T, table.device)
            logits = weighted_sums(folded, bags.offsets, bags.ids, weights).add_(linear.bias)
        else:
            noise = None if seed is None else KeyedNoise(seed, batch.keys)
            logits = self.network(self.vectors.sums(bags, weights), noise)
        return Items(logits, batch.offsets, batch.weights, self._row_labels(batch, bags))


class VectorEncoder(Encoder):
    """Vectors are the items: a network over them, centred and scaled."""

    centre: Tensor
    scale: Tensor

    def __init__(self, settings: Settings, stats: DatasetStats, topics: int) -> None:
        super().__init__(settings, stats, topics)
        self.register_buffer("centre", torch.zeros(stats.vector_length))
        self.register_buffer("scale", torch.ones(stats.vector_length))
        self.network = Network(stats.vector_length, topics, settings, self._discovers)

    def initialise(self, sample: Batch, vocabulary: Vocabulary | None, seed: int) -> None:
        spread, centre = torch.std_mean(
            to_tensor(sample.vectors, self.centre.device), 0, correction=0
        )
        self.centre.copy_(centre)
        floor = spread.median() / 10  # a nearly constant feature is not blown up
        self.scale.copy_(torch.where(spread > 0, 1 / spread.maximum(floor), 0))
        if self._discovers:
            features, known = (
                self._features(sample).numpy(),
                row_labels(sample, sample.item_labels),
            )
            self._start_network(
                features, initialisation.guess_topics(sample, features, known, self._topics, seed)
            )

    def _features(self, batch: Batch) -> Tensor:
        vectors = to_tensor(batch.vectors, self.centre.device)
        return torch.addcmul(-self.centre * self.scale, vectors, self.scale)

    def forward(self, batch: Batch, seed: int | None) -> Items:
        logits = self.network(
            self._features(batch), None if seed is None else KeyedNoise(seed, batch.keys)
        )
        return Items(logits, batch.offsets, batch.weights, batch.item_labels)

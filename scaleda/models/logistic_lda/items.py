"""The paper's function f, which gives K logits to each row, or to each word of a document."""

from typing import Any, Self, cast

import numpy as np
import torch
from torch import Tensor, nn

from scaleda.arrays.dense import UNKNOWN, Array, one_hot
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats
from scaleda.encoders.network import ItemNetwork
from scaleda.encoders.registry import build_encoders
from scaleda.encoders.words import WordEncoder
from scaleda.models.base import IdMaps
from scaleda.models.discovery.centroids import Centroids
from scaleda.models.discovery.sample import cluster_groups, item_points, sizes_of_groups
from scaleda.models.discovery.search import find_clusters
from scaleda.models.initialisation import guess_topics, naive_bayes, nearest_centre, row_labels
from scaleda.models.logistic_lda import seeds
from scaleda.models.logistic_lda.dirichlet import Items
from scaleda.models.logistic_lda.settings import Settings
from scaleda.models.novelty import OTHER, Novelty
from scaleda.ops.bags import BagsOfWords
from scaleda.ops.layers import HostArray, HostArrays
from scaleda.ops.noise import KeyedNoise
from scaleda.ops.tensors import to_tensor
from scaleda.ops.weights import copy_weights
from scaleda.ops.word_table import WordTable
from scaleda.tasks import build_task
from scaleda.text.vocabulary import Vocabulary

_SMOOTHING, _TEMPERING = 0.01, 0.35  # of the naive Bayes start, which on its own is overconfident


class RowLogits(nn.Module):
    """Each row is an item: the encoders give it features, and a network maps those to logits."""

    sizes: Tensor  # (K,) the shares of the first clusters, if `clustering` is set

    def __init__(self, settings: Settings, stats: DatasetStats, topics: tuple[str, ...]) -> None:
        super().__init__()
        self._settings, self._topics = settings, topics
        if settings.spread:  # which gives labels to any further topics too
            stats = stats.model_copy(update={"classes": topics})
        self._task = build_task(stats)
        self._discovers = len(topics) > len(stats.classes) and stats.task != "regression"
        self.novelty = (
            HostArrays(vars(Novelty.untrained(stats, len(topics)))) if settings.other else None
        )
        self.inputs = build_encoders(settings, stats)
        if settings.clustering:
            self.register_buffer("sizes", torch.ones(len(topics)))
        if "words" in self.inputs:
            self.seeds = HostArray(np.full(stats.vocabulary_size, UNKNOWN, np.int32))
        if width := sum(self.inputs.widths):
            self.network = ItemNetwork(width, len(topics), settings, self._discovers)
        if stats.terms and (layer := self.network.linear):
            # The table starts at 0 and learns through this layer, in which vectors start at 0.
            terms = nn.init.zeros_(layer.weight)[:, : self.inputs.widths[0]].detach()
            start = nn.init.eye_ if terms.shape[1] == len(topics) else nn.init.orthogonal_
            terms.copy_(start(torch.empty(terms.shape)))
            nn.init.zeros_(layer.bias)

    @property
    def words(self) -> WordEncoder:
        """The encoder of the words, which only a model of texts has."""
        return cast(WordEncoder, self.inputs["words"])

    @property
    def target_sizes(self) -> Tensor | float:
        """The share of the items that training draws each topic towards."""
        return self.sizes if self._settings.clustering else 1 / len(self._topics)

    def initialise(self, sample: Batch, vocabulary: Any, seed: int) -> None:
        """Set the first weights: from the rows' labels, and from clusters for the other topics."""
        if self._settings.seed_words:
            self.seeds.values = seeds.seed_topics(
                self._settings.seed_words, self._topics, vocabulary
            )
        for encoder in self.inputs.encoders:
            encoder.initialise(sample, vocabulary, seed)
            encoder.weigh_features(sample, self._memberships(sample))
        if self._settings.clustering == "items":
            self._start_from_items(sample, vocabulary, seed)
            return
        topics, count = row_labels(sample, self._item_labels(sample, None)), len(self._topics)
        if self.novelty:
            known = np.where(topics == self._topics.index(OTHER), UNKNOWN, topics)
            (novelty := Novelty(**self.novelty.arrays())).fit(sample, known, vocabulary)
            self.novelty = HostArrays(vars(novelty))
        if self._discovers:
            parts = [e.clustering_features(sample, vocabulary, seed) for e in self.inputs.encoders]
            features = np.hstack(parts) if len(parts) > 1 else parts[0]
            if self._settings.clustering:
                topics = cluster_groups(sample, vocabulary, features, count, seed)
                self.sizes.copy_(torch.from_numpy(sizes_of_groups(topics, count)))
            else:
                topics = guess_topics(sample, features, topics, count, seed)
            if sum(self.inputs.widths):
                self._set_linear(*nearest_centre(features, topics, count))
        self._start_from_topics(sample, vocabulary, topics)

    def _start_from_topics(self, sample: Batch, vocabulary: Vocabulary, topics: Array) -> None:
        """Set any further weights, given each row's label or a guess at its topic."""

    def _start_from_items(self, sample: Batch, vocabulary: Any, seed: int) -> Centroids:
        """Make the network answer as the clusters of the sample's rows do, and return those."""
        count, has_words = len(self._topics), "words" in self.inputs
        vectors = self.inputs["vector"](sample, None) if "vector" in self.inputs else sample.vectors
        points = item_points(sample, vocabulary if has_words else None, np.asarray(vectors))
        topics = find_clusters(points, count, sample.parent_topics, seed)
        centroids = Centroids.of(points, one_hot(topics, count))
        self.sizes.copy_(torch.from_numpy(centroids.sizes))
        if not has_words or (self.words.width == count and vocabulary.vectors is None):
            words, vectors, bias = centroids.classifier(points)
            if has_words:  # each word's vector is its logits
                words *= points.word_weights[:, None]
                self.words.vectors.weight.copy_(torch.from_numpy(words))
            self._set_linear(np.hstack([np.eye(count, count * has_words), vectors.T]), bias)
        elif sum(self.inputs.widths):
            self._set_linear(*nearest_centre(self.inputs(sample, None).numpy(), topics, count))
        return centroids

    def _set_linear(self, weight: Array, bias: Array) -> None:
        values = {"weight": torch.from_numpy(weight), "bias": torch.from_numpy(bias)}
        self.network.get_submodule("linear").load_state_dict(values)

    def _memberships(self, sample: Batch) -> Any:
        """(N, classes) each row's own label, or else those of its group, as a sparse matrix."""
        known = np.flatnonzero(sample.labels != UNKNOWN)
        places = np.full(len(sample), UNKNOWN)
        places[known] = np.arange(len(known))
        owners = np.where(sample.item_labels == UNKNOWN, places[sample.groups], UNKNOWN)
        inherited = one_hot(owners, len(known)) @ self._task.memberships(sample.targets[known])
        return inherited + one_hot(sample.item_labels, inherited.shape[1])

    def inherit(self, old: Self, maps: IdMaps) -> None:
        """Take over an earlier model's weights, as far as they still mean the same."""
        if type(self) is not type(old) or self.inputs.keys() != old.inputs.keys():
            return
        for new, earlier in zip(self.inputs.encoders, old.inputs.encoders, strict=True):
            new.inherit(earlier, maps.words)
        if sum(self.inputs.widths) and sum(old.inputs.widths):
            self.network.inherit(old.network, maps.topics)

    def forward(self, batch: Batch, seed: int | None) -> Items[Tensor]:
        """The batch's items with their logits. A training step passes the `seed` of its dropout."""
        noise = None if seed is None else KeyedNoise(seed, batch.keys)
        logits = self.network(self.inputs(batch, seed), noise)
        if self.novelty and not self.training:  # few training rows, or none, teach it `other`
            lead = Novelty(**self.novelty.arrays()).lead_of_other(batch, self._settings.spread)
            other = logits[:, self._topics.index(OTHER)]
            other.copy_(other.maximum(logits.amax(1) + to_tensor(lead, logits.device)))
        return Items(logits, batch.offsets, batch.weights, self._item_labels(batch, seed))

    def _item_labels(self, batch: Batch, seed: int | None) -> Array:
        """A row that has no label of its own takes the topic of its seed words."""
        if not (self._settings.seed_words and "words" in self.inputs):
            return batch.item_labels
        bags, _ = self.words.weigh(batch, seed)
        seeded = seeds.row_topics(bags, self.seeds.values, len(self._topics))
        return np.where(batch.item_labels != UNKNOWN, batch.item_labels, seeded)


class WordLogits(RowLogits):
    """Each word of a document is an item.

    Its logits come from a table, from a network over its vector, or from the sum of both.
    """

    def __init__(self, settings: Settings, stats: DatasetStats, topics: tuple[str, ...]) -> None:
        super().__init__(settings, stats, topics)
        if settings.word_logits:
            self.table = WordTable(stats.vocabulary_size, len(topics))

    def _start_from_topics(self, sample: Batch, vocabulary: Vocabulary, topics: Array) -> None:
        if self._settings.word_logits:
            bags = BagsOfWords.of(sample.words)
            rows = bags.matrix(bags.tfidf(vocabulary.idf), len(vocabulary))
            naive_bayes(rows, topics, _SMOOTHING, out=self.table.weight.numpy())
            self.table.weight *= _TEMPERING

    def _start_from_items(self, sample: Batch, vocabulary: Any, seed: int) -> Centroids:
        centroids = super()._start_from_items(sample, vocabulary, seed)
        if self._settings.word_logits:
            self.table.weight.copy_(torch.from_numpy(centroids.word_logits(sample.words.values)))
        return centroids

    def inherit(self, old: Self, maps: IdMaps) -> None:
        super().inherit(old, maps)
        if type(old) is WordLogits and self._settings.word_logits and old._settings.word_logits:
            copy_weights(self.table.weight, old.table.weight, maps.words, maps.topics)

    def forward(self, batch: Batch, seed: int | None) -> Items[Tensor]:
        bags, weights = self.words.weigh(batch, seed)
        parts = [self.table(bags.distinct)] if self._settings.word_logits else []
        if self.words.width:
            noise = None if seed is None else KeyedNoise(seed, bags.distinct.view(np.uint64))
            parts.append(self.network(self.words.vectors(bags.distinct), noise))
        logits = sum(parts[1:], parts[0])
        return Items(
            logits.index_select(0, to_tensor(bags.entries, logits.device)),
            bags.offsets[batch.offsets],
            weights * batch.weights[bags.rows],
            self.seeds.values[bags.ids].astype(np.int64),
            bags,
        )

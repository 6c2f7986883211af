"""Classic LDA: logistic LDA with g(x) = log beta[:, x] and a Dirichlet(eta) prior on beta's rows.

`scorer.py` says how beta is held.
"""

from typing import Any, Self

import numpy as np
from torch import Tensor

from scaleda.arrays.bags import BagsOfWords
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats
from scaleda.encoders.word_vectors import (
    CLUSTERING_DIMENSIONS,
    learn_word_vectors,
    sum_word_vectors,
)
from scaleda.errors import ScaledaError
from scaleda.models.base import IdMaps, ModelSpec, StepContext
from scaleda.models.initialisation import guess_topics, naive_bayes, row_labels
from scaleda.models.lda.scorer import LogBeta, Settings
from scaleda.models.logistic_lda.base import DirichletModel
from scaleda.models.logistic_lda.settings import DirichletSettings, check_topics, vocabulary_limit
from scaleda.ops.module import copy_weights
from scaleda.text.vocabulary import Vocabulary


class LDA(DirichletModel):
    """Classic LDA, trained with the same per-group updates as logistic LDA."""

    encoder: LogBeta

    def __init__(self, settings: Settings, stats: DatasetStats) -> None:
        super().__init__(settings, stats, LogBeta)

    def initialise(self, sample: Batch, vocabulary: Vocabulary | None, seed: int) -> None:
        assert vocabulary is not None
        bags, count = BagsOfWords.of(sample.words), len(self.topics)
        topics = row_labels(sample, sample.item_labels)
        if count > len(self.stats.classes):
            vectors = learn_word_vectors(sample, vocabulary, CLUSTERING_DIMENSIONS, seed)
            features = sum_word_vectors(sample.words, vocabulary, vectors)
            topics = guess_topics(sample, features, topics, count, seed)
        words = bags.matrix(bags.counts, len(vocabulary))
        naive_bayes(words, topics, self.settings.eta, out=(theta := self.encoder.theta.weight))
        theta -= np.log(np.exp(theta).mean(1, keepdims=True))
        counts = np.maximum(words.sum(0) * self.stats.groups / len(sample), vocabulary.rows)
        self.encoder.counts[:] = counts

    def inherit(self, old: Self, maps: IdMaps) -> None:
        copy_weights(self.encoder.theta.weight, old.encoder.theta.weight, maps.words, maps.topics)

    def loss(self, batch: Any, context: StepContext) -> Tensor:
        """-sum_dn w_n p_dn . g(x_dn) - eta sum_kw log beta_kw, for each word of the batch."""
        ops, bags = self.ops, batch.inputs["words"]
        ids, places = ops.distinct(bags.ids, self.stats.vocabulary_size)
        theta, rows = self.encoder.theta(ids), ops.owners(bags.offsets, len(places))
        counts = ops.bincount(places, bags.counts * ops.take(batch.weights, rows), len(ids))
        mass = (counts[:, None] * theta.exp()).sum(0)
        words = context.all_reduce_sum(counts.sum()).clamp(min=1)
        z = context.all_reduce_sum(mass).clamp(min=1e-30)
        g = theta - (z / words).log()
        items = self.encoder.items(batch, g, places)
        targets = self._targets(items, batch.labels) * items.weights[:, None]
        # The prior's pseudo-counts of a word are spread over its occurrences in the corpus.
        prior = self.settings.eta * counts / ops.take(self.encoder.counts, ids)
        fit = (targets * items.logits).sum() + (prior[:, None] * g).sum()
        # Z spans all workers, so it entered as a constant. This term is 0, and has its gradient.
        if not items.words:
            targets = targets * ops.bincount(rows, bags.counts, len(targets))[:, None]
        assigned = targets.sum(0) + prior.sum()
        through_z = (context.all_reduce_sum(assigned) * (mass - mass.detach()) / z).sum()
        loss: Tensor = (through_z - fit) / words
        return loss

    def _regulariser(self, usage: Tensor) -> float:
        return 0.0

    def _log_g(self, logits: Tensor) -> Tensor:
        return logits


def defaults(stats: DatasetStats, asked: DirichletSettings) -> dict[str, Any]:
    """The settings that suit a dataset, given those that the user `asked` for."""
    if stats.vector_length:
        raise ScaledaError(
            "LDA counts words. For vectors, images or an embedder, use logistic-lda."
        )
    return vocabulary_limit(check_topics(stats, asked)) | {
        "alpha": 0.1,
        "label_weight": 3.0 if stats.classes else 0.0,
        "iterations": 20 if stats.words_are_items else 5,
        "word_learning_rate": 0.3,
        "min_count": 2 if stats.rows > 2000 else 1,
    }


SPEC = ModelSpec(
    Settings=Settings, build=LDA, defaults=defaults, tasks=("multiclass",), labels_are_topics=True
)

"""Classic LDA: logistic LDA with g(x) = log beta[:, x] and a Dirichlet(eta) prior on beta's rows.

The words of a short text share one topic, so its g is their sum. To keep steps sparse, beta is
written as beta_kw = f_w exp(theta_wk) / Z_k, with f the corpus's word frequencies. Then
Z_k = E_f[exp(theta_wk)], which a batch estimates from its own words, and no other row is touched.
"""

from typing import Any, Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from scaleda.arrays.dense import UNKNOWN
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats
from scaleda.encoders.word_vectors import (
    CLUSTERING_DIMENSIONS,
    learn_word_vectors,
    sum_word_vectors,
)
from scaleda.errors import ScaledaError
from scaleda.models.base import IdMaps, StepContext
from scaleda.models.initialisation import guess_topics, naive_bayes, row_labels
from scaleda.models.logistic_lda.base import DirichletModel
from scaleda.models.logistic_lda.dirichlet import Items
from scaleda.models.logistic_lda.settings import (
    DirichletSettings,
    check_topics,
    topic_names,
    vocabulary_limit,
)
from scaleda.ops.bags import BagsOfWords
from scaleda.ops.layers import CachingModule
from scaleda.ops.tensors import to_tensor
from scaleda.ops.weights import copy_weights
from scaleda.ops.word_table import WordTable, weighted_sums
from scaleda.text.vocabulary import Vocabulary


class Settings(DirichletSettings):
    """The settings of classic LDA."""

    eta: float = Field(0.05, gt=0)
    """The Dirichlet prior on a topic's words. Smaller values give sharper topics."""


class _LogBeta(CachingModule):
    """g, less log f_w, which is the same for every topic."""

    counts: Tensor  # (V,) of each word in the corpus

    def __init__(self, stats: DatasetStats, topics: int) -> None:
        super().__init__()
        self._is_document = stats.words_are_items
        self.theta = WordTable(stats.vocabulary_size, topics)
        self.register_buffer("counts", torch.ones(stats.vocabulary_size))

    def forward(self, batch: Batch, seed: None) -> Items[Tensor]:
        bags, log_z = BagsOfWords.of(batch.words), self.cached(self._log_z, self.counts.device)
        return self.items(batch, bags, self.theta(bags.distinct) - log_z)

    def _log_z(self) -> Tensor:
        log_f = (self.counts / self.counts.sum()).log()
        return (self.theta.weight + log_f[:, None]).double().logsumexp(0).float()

    def items(self, batch: Batch, bags: BagsOfWords, g: Tensor) -> Items[Tensor]:
        """From g (U, K) of the batch's distinct words."""
        if not self._is_document:
            return Items(
                weighted_sums(g, bags.offsets, bags.entries, bags.counts),
                batch.offsets,
                batch.weights,
                batch.item_labels,
            )
        logits = g.index_select(0, to_tensor(bags.entries, g.device))
        weights = bags.counts * batch.weights[bags.rows]
        return Items(
            logits, bags.offsets[batch.offsets], weights, np.full(len(weights), UNKNOWN), bags
        )


class LDA(DirichletModel):
    """Classic LDA, trained with the same per-group updates as logistic LDA."""

    Settings = Settings
    encoder: _LogBeta

    def __init__(self, settings: DirichletSettings, stats: DatasetStats) -> None:
        super().__init__(settings, stats)
        self.topics = topic_names(stats, settings.topics)
        self.named = len(stats.classes)
        self.encoder = _LogBeta(stats, len(self.topics))

    @classmethod
    def defaults(cls, stats: DatasetStats, asked: DirichletSettings) -> dict[str, Any]:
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

    def initialise(self, sample: Batch, vocabulary: Vocabulary | None, seed: int) -> None:
        assert vocabulary is not None
        bags, count = BagsOfWords.of(sample.words), len(self.topics)
        topics = row_labels(sample, sample.item_labels)
        if count > len(self.stats.classes):
            vectors = learn_word_vectors(sample, vocabulary, CLUSTERING_DIMENSIONS, seed)
            features = sum_word_vectors(sample.words, vocabulary, vectors)
            topics = guess_topics(sample, features, topics, count, seed)
        words = bags.matrix(bags.counts, len(vocabulary))
        naive_bayes(
            words, topics, self.settings.eta, out=(theta := self.encoder.theta.weight.numpy())
        )
        theta -= np.log(np.exp(theta).mean(1, keepdims=True))
        counts = np.maximum(words.sum(0) * self.stats.groups / len(sample), vocabulary.rows)
        self.encoder.counts.copy_(torch.from_numpy(counts))

    def inherit(self, old: Self, maps: IdMaps) -> None:
        copy_weights(self.encoder.theta.weight, old.encoder.theta.weight, maps.words, maps.topics)

    def loss(self, batch: Batch, context: StepContext) -> Tensor:
        """-sum_dn w_n p_dn . g(x_dn) - eta sum_kw log beta_kw, for each word of the batch."""
        bags = BagsOfWords.of(batch.words)
        theta = self.encoder.theta(bags.distinct)
        seen = np.bincount(bags.entries, bags.counts * batch.weights[bags.rows], len(bags.distinct))
        counts = to_tensor(seen.astype(np.float32), theta.device)
        mass = (counts[:, None] * theta.exp()).sum(0)
        words = context.all_reduce_sum(counts.sum()).clamp(min=1)
        z = context.all_reduce_sum(mass).clamp(min=1e-30)
        g = theta - (z / words).log()
        items = self.encoder.items(batch, bags, g)
        targets = self._targets(items, batch.labels) * to_tensor(items.weights, g.device)[:, None]
        # The prior's pseudo-counts of a word are spread over its occurrences in the corpus.
        prior = self.settings.eta * counts / self.encoder.counts[to_tensor(bags.distinct, g.device)]
        fit = (targets * items.logits).sum() + (prior[:, None] * g).sum()
        # Z spans all workers, so it entered as a constant. This term is 0, and has its gradient.
        lengths = np.ones(len(targets)) if items.words else batch.words.lengths
        assigned = (to_tensor(lengths.astype(np.float32), g.device)[:, None] * targets).sum(
            0
        ) + prior.sum()
        through_z = (context.all_reduce_sum(assigned) * (mass - mass.detach()) / z).sum()
        loss: Tensor = (through_z - fit) / words
        return loss

    def _regulariser(self, usage: Tensor) -> float:
        return 0.0

    def _log_g(self, logits: Tensor) -> Tensor:
        return logits

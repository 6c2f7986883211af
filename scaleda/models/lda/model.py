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

from scaleda.data.batch import UNKNOWN, Batch
from scaleda.data.survey import Shape
from scaleda.data.vocabulary import Vocabulary
from scaleda.errors import ScaledaError
from scaleda.models import start
from scaleda.models.bags import Bags
from scaleda.models.layers import Caching
from scaleda.models.logistic_lda.base import DirichletModel
from scaleda.models.logistic_lda.encoders import (
    GUESS_DIMENSIONS,
    Items,
    known_topics,
)
from scaleda.models.logistic_lda.settings import DirichletSettings, check_topics, topic_names
from scaleda.models.protocol import Axes, Context, Kinship
from scaleda.models.tensors import to_tensor
from scaleda.models.word_table import WordTable, weighted_sums
from scaleda.models.word_vectors import learn_word_vectors


class Settings(DirichletSettings):
    eta: float = Field(0.05, gt=0, description="The Dirichlet prior on a topic's words.")


class _LogBeta(Caching):
    """g, less log f_w, which is the same for every topic."""

    counts: Tensor  # (V,) of each word in the corpus

    def __init__(self, shape: Shape, topics: int) -> None:
        super().__init__()
        self._is_document = shape.kind == "document"
        self.theta = WordTable(shape.vocabulary_size, topics)
        self.register_buffer("counts", torch.ones(shape.vocabulary_size))

    def forward(self, batch: Batch, seed: None) -> Items:
        bags, log_z = Bags.of(batch.words), self.cached(self._log_z, self.counts.device)
        return self.items(batch, bags, self.theta(bags.distinct) - log_z)

    def _log_z(self) -> Tensor:
        log_f = (self.counts / self.counts.sum()).log()
        return (self.theta.weight + log_f[:, None]).double().logsumexp(0).float()

    def items(self, batch: Batch, bags: Bags, g: Tensor) -> Items:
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
    Settings = Settings
    encoder: _LogBeta

    def __init__(self, settings: DirichletSettings, shape: Shape) -> None:
        super().__init__(settings, shape)
        self.topics = topic_names(shape, settings.topics)
        self.named = len(shape.classes)
        self.encoder = _LogBeta(shape, len(self.topics))

    @classmethod
    def defaults(cls, shape: Shape, asked: DirichletSettings) -> dict[str, Any]:
        if shape.vector_length:
            raise ScaledaError(
                "LDA counts words. For vectors, images or an embedder, use logistic-lda."
            )
        check_topics(shape, asked)
        return {
            "alpha": 0.1,
            "label_weight": 3.0 if shape.classes else 0.0,
            "iterations": 20 if shape.kind == "document" else 5,
            "word_learning_rate": 0.3,
            "min_count": 2 if shape.rows > 2000 else 1,
        }

    def initialise(self, sample: Batch, vocabulary: Vocabulary | None, seed: int) -> None:
        assert vocabulary is not None
        bags, count = Bags.of(sample.words), len(self.topics)
        topics = known_topics(sample, sample.item_labels)
        if count > len(self.shape.classes):
            vectors = learn_word_vectors(sample, vocabulary, GUESS_DIMENSIONS, seed)
            features = bags.matrix(bags.tfidf(vocabulary.idf), len(vocabulary)) @ vectors
            topics = start.guess_topics(sample, features, topics, count, seed)
        words = bags.matrix(bags.counts, len(vocabulary))
        theta = start.naive_bayes(words, topics, count, self.settings.eta)
        self.encoder.theta.weight.copy_(
            torch.from_numpy(theta - np.log(np.exp(theta).mean(1, keepdims=True)))
        )
        counts = np.maximum(words.sum(0) * self.shape.groups / len(sample), vocabulary.rows)
        self.encoder.counts.copy_(torch.from_numpy(counts))

    def axes(self, earlier: Self, kinship: Kinship) -> Axes:
        return {"encoder.theta.weight": (kinship.words, kinship.topics), "encoder.counts": None}

    def loss(self, batch: Batch, context: Context) -> Tensor:
        """-sum_dn w_n p_dn . g(x_dn) - eta sum_kw log beta_kw, for each word of the batch."""
        bags = Bags.of(batch.words)
        theta = self.encoder.theta(bags.distinct)
        seen = np.bincount(bags.entries, bags.counts * batch.weights[bags.rows], len(bags.distinct))
        counts = to_tensor(seen.astype(np.float32), theta.device)
        mass = (counts[:, None] * theta.exp()).sum(0)
        words, z = context.total(counts.sum()).clamp(min=1), context.total(mass).clamp(min=1e-30)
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
        through_z = (context.total(assigned) * (mass - mass.detach()) / z).sum()
        loss: Tensor = (through_z - fit) / words
        return loss

    def _regulariser(self, usage: Tensor) -> float:
        return 0.0

    def _log_g(self, logits: Tensor) -> Tensor:
        return logits

"""Training logistic LDA without per-group updates. `pooling.py` describes the model."""

from typing import Any, Self

import numpy as np
from torch import Tensor

from scaleda.arrays.dense import UNKNOWN
from scaleda.batching.batch import Batch
from scaleda.dataset.parents import topic_parents
from scaleda.dataset.stats import DatasetStats
from scaleda.models.base import (
    IdMaps,
    StepContext,
    TopicModel,
    group_importance,
    log_prior,
    parent_losses,
    weighted_mean,
)
from scaleda.models.logistic_lda.pooling import PooledScorer
from scaleda.models.logistic_lda.pools import AnyPool
from scaleda.models.logistic_lda.settings import Settings
from scaleda.models.logistic_lda.start import start
from scaleda.ops.module import copy_weights
from scaleda.ops.torch.noise import Noise
from scaleda.text.vocabulary import Vocabulary


class PooledModel(PooledScorer, TopicModel):
    """An encoder and a task's output layer, which learn from the pooled logits of each group.

    If most labels are of items, each row learns as it would without its group.
    """

    def __init__(self, settings: Settings, stats: DatasetStats) -> None:
        super().__init__(settings, stats)
        self._log_prior: Any = log_prior(stats, len(self.encoder.topics))
        self._above: Any = topic_parents(stats.parents, len(self.encoder.topics))
        self.PREPARES_ROWS = settings.group_label != "joined"

    def initialise(self, sample: Batch, vocabulary: Vocabulary | None, seed: int) -> None:
        settings, stats = self.settings, self.stats
        start(
            self.encoder,
            sample.joined() if settings.group_label == "joined" else sample,
            vocabulary,
            seed,
        )
        self.head.initialise(sample.targets[sample.labels != UNKNOWN])
        if isinstance(self.pool, AnyPool) and not stats.items_lead:  # as rare as in the labels
            odds = self.head.bias + log_prior(stats, len(self.topics))
            is_rare = np.arange(len(odds)) != self.pool.background
            self.head.bias[:] = self._temperature * (
                odds - is_rare * np.log(stats.rows / stats.groups)
            )

    def inherit(self, old: Self, maps: IdMaps) -> None:
        outputs = maps.topics if self.stats.classes else np.zeros(1, np.int64)
        self.encoder.inherit(old.encoder, IdMaps(maps.words, outputs, outputs))
        if isinstance(old, PooledModel):
            copy_weights(self.head.bias, old.head.bias, outputs)

    def loss(self, batch: Any, context: StepContext) -> Tensor:
        outputs, targets, weights = self._examples(batch, self.ops.noise(context.seed))
        if self.settings.balance_classes:
            outputs = outputs + self._temperature * self._log_prior
        margin = self.settings.margin
        losses = self.head.losses(self.head.with_margin(outputs, targets, margin), targets)
        if self.stats.parents:
            parents, importance = batch.parents, batch.importance
            if not self.stats.items_lead:
                parents = self.ops.take(parents, batch.offsets[:-1])
                importance = group_importance(self.ops, batch)
            is_broad = (parents != UNKNOWN) & (targets == UNKNOWN)
            losses = losses.where(~is_broad, parent_losses(outputs, self._above, parents, margin))
            weights = weights + importance * is_broad
        return weighted_mean(losses, weights, context)

    def validation_sums(self, batch: Any) -> dict[str, Tensor]:
        return self.head.validation_sums(*self._examples(batch, None))

    def validation_metrics(self, totals: dict[str, Tensor]) -> dict[str, float]:
        score = self.task.metric({name: float(total) for name, total in totals.items()})
        return dict.fromkeys((self.task.METRIC, "score"), float(score))

    def _examples(self, batch: Any, noise: Noise | None) -> tuple[Tensor, Tensor, Tensor]:
        """The logits before the temperature, the targets and the weights of groups or of items."""
        if self.stats.items_lead:
            outputs = self.head(self.encoder(batch, noise).logits)
            return outputs, batch.item_labels, batch.importance * (batch.item_labels != UNKNOWN)
        weights = group_importance(self.ops, batch) * (batch.labels != UNKNOWN)
        return self._temperature * self.group_logits(batch, noise), batch.targets, weights

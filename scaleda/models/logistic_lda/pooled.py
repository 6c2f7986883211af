"""Training logistic LDA without per-group updates. `pooling.py` describes the model."""

from typing import Any, Self

import numpy as np
from torch import Tensor

from scaleda.arrays.dense import UNKNOWN
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats
from scaleda.models.base import IdMaps, StepContext, TopicModel, log_prior, weighted_mean
from scaleda.models.logistic_lda.pooling import PooledScorer
from scaleda.models.logistic_lda.settings import Settings
from scaleda.models.logistic_lda.start import start
from scaleda.ops.module import copy_weights
from scaleda.ops.torch.noise import Noise
from scaleda.text.vocabulary import Vocabulary


class PooledModel(PooledScorer, TopicModel):
    """An encoder and a task's output layer, which learn from the mean logits of each group."""

    PREPARES_ROWS = True

    def __init__(self, settings: Settings, stats: DatasetStats) -> None:
        super().__init__(settings, stats)
        self._log_prior: Any = log_prior(stats, len(self.encoder.topics))

    def initialise(self, sample: Batch, vocabulary: Vocabulary | None, seed: int) -> None:
        start(self.encoder, sample, vocabulary, seed)
        self.head.initialise(sample.targets[sample.labels != UNKNOWN])

    def inherit(self, old: Self, maps: IdMaps) -> None:
        outputs = maps.topics if self.stats.classes else np.zeros(1, np.int64)
        self.encoder.inherit(old.encoder, IdMaps(maps.words, outputs, outputs))
        if isinstance(old, PooledModel):
            copy_weights(self.head.bias, old.head.bias, outputs)

    def prepare(self, batch: Batch, seed: int | None) -> Batch:
        return self.encoder.prepare(batch)

    def loss(self, batch: Any, context: StepContext) -> Tensor:
        outputs = self._outputs(batch, self.ops.noise(context.seed))
        if self.settings.balance_classes:
            outputs = outputs + self._temperature * self._log_prior
        outputs = self.head.with_margin(outputs, batch.targets, self.settings.margin)
        losses = self.head.losses(outputs, batch.targets)
        return weighted_mean(losses, (batch.labels != UNKNOWN).float(), context)

    def validation_sums(self, batch: Any) -> dict[str, Tensor]:
        outputs, known = self._outputs(batch, None), batch.labels != UNKNOWN
        return self.head.validation_sums(outputs, batch.targets, known)

    def validation_metrics(self, totals: dict[str, Tensor]) -> dict[str, float]:
        score = self.task.metric({name: float(total) for name, total in totals.items()})
        return dict.fromkeys((self.task.METRIC, "score"), float(score))

    def _outputs(self, batch: Batch, noise: Noise | None) -> Tensor:
        """(G, outputs) each group's logits, before the temperature."""
        outputs: Tensor = self._means(self.head(self.encoder(batch, noise).logits), batch)
        return outputs

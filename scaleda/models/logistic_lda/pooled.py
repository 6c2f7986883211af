"""Training logistic LDA without per-group updates. `pooling.py` describes the model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from scaleda.arrays.dense import UNKNOWN, Array
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats
from scaleda.models.base import IdMaps, StepContext, TopicModel, log_prior
from scaleda.models.logistic_lda.defaults import defaults
from scaleda.models.logistic_lda.items import RowLogits
from scaleda.models.logistic_lda.pooling import PooledScorer, mean_weights
from scaleda.models.logistic_lda.settings import Settings
from scaleda.ops.bags import BagsOfWords
from scaleda.ops.tensors import to_array, to_tensor
from scaleda.ops.weights import copy_weights
from scaleda.tasks.heads import build_head
from scaleda.text.vocabulary import Vocabulary


class PooledModel(PooledScorer, TopicModel):
    """An encoder and a task's output layer, which learn from the mean logits of each group."""

    def __init__(self, settings: Settings, stats: DatasetStats) -> None:
        super().__init__(settings, stats)
        self.encoder = RowLogits(settings, stats, self.outputs)
        self.head = build_head(replace(self.task, classes=self.topics))

    @classmethod
    def defaults(cls, stats: DatasetStats, asked: Settings) -> dict[str, Any]:
        return defaults(stats, asked)

    def initialise(self, sample: Batch, vocabulary: Vocabulary | None, seed: int) -> None:
        self.encoder.initialise(sample, vocabulary, seed)
        self.head.initialise(sample.targets[sample.labels != UNKNOWN])

    def inherit(self, old: Self, maps: IdMaps) -> None:
        outputs = maps.topics if self.stats.classes else np.zeros(1, np.int64)
        self.encoder.inherit(old.encoder, IdMaps(maps.words, outputs, outputs))
        if isinstance(old, PooledModel):
            copy_weights(self.head.bias, old.head.bias, outputs)

    def loss(self, batch: Batch, context: StepContext) -> Tensor:
        outputs, targets = self._labelled(batch, context.seed)
        count = context.all_reduce_sum(outputs.new_full((), len(outputs))).clamp(min=1)
        if self.settings.balance_classes:
            outputs = outputs + self._temperature * log_prior(self.stats, outputs)
        losses = self.head.losses(
            self.head.with_margin(outputs, targets, self.settings.margin), targets
        )
        return losses.sum() / count

    def validation_sums(self, batch: Batch) -> dict[str, Tensor]:
        return {"labels": self.head.validation_sums(*self._labelled(batch, None))}

    def validation_metrics(self, totals: dict[str, Tensor]) -> dict[str, float]:
        return dict.fromkeys(
            (self.task.METRIC, "score"), self.head.validation_score(totals["labels"])
        )

    def row_logits(self, batch: Batch, seed: int | None) -> Tensor:
        """(N, outputs) `row_outputs`, with a gradient and with the dropout of any `seed`."""
        return self._logits(batch, seed) / self._temperature

    def _logits(self, batch: Batch, seed: int | None) -> Tensor:
        logits: Tensor = self.head(self.encoder(batch, seed).logits)
        return logits

    def _labelled(self, batch: Batch, seed: int | None) -> tuple[Tensor, Tensor]:
        """The outputs and the targets of the groups that have a label."""
        outputs, known = self._logits(batch, seed), np.flatnonzero(batch.labels != UNKNOWN)
        if len(outputs) > len(batch):
            weighted = outputs * to_tensor(mean_weights(batch)[:, None], outputs.device)
            means = outputs.new_zeros(len(batch), outputs.shape[1])
            outputs = means.index_add(0, to_tensor(batch.groups, outputs.device), weighted)
        targets = to_tensor(batch.targets[known], outputs.device)
        return outputs.index_select(0, to_tensor(known, outputs.device)), targets

    @property
    def _head_arrays(self) -> Mapping[str, Array]:
        return {name: to_array(values) for name, values in self.head.state_dict().items()}

    @torch.no_grad()
    def _encode_rows(self, batch: Batch) -> Array:
        return to_array(self.encoder(batch, None).logits)

    @torch.no_grad()
    def _encode_words(self, words: Array) -> Array:
        features = self.encoder.inputs.encoders[0].word_features(words)
        features = functional.pad(features, (0, self.stats.vector_length))  # as if it were blank
        return to_array(self.encoder.network(features, None))

    def _word_weights(self, bags: BagsOfWords) -> Array | None:
        has_words = self.encoder.inputs.keys() & {"words", "terms"}
        return self.encoder.inputs.encoders[0].word_weights(bags) if has_words else None

"""Logistic LDA without per-group updates: a group's logits are the mean of those of its rows.

For a group of one row this is the model's own posterior as alpha goes to 0, since the label is then
the item's topic. Tags and numbers use it too, as no Dirichlet over topics describes them.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from scaleda.arrays.dense import UNKNOWN, Array
from scaleda.arrays.ragged import Ragged, sums
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats
from scaleda.models.base import (
    AttentionWeights,
    IdMaps,
    Inference,
    StepContext,
    TopicModel,
    log_prior,
)
from scaleda.models.logistic_lda.defaults import defaults
from scaleda.models.logistic_lda.items import RowLogits
from scaleda.models.logistic_lda.settings import Settings, topic_names
from scaleda.models.logistic_lda.updates import item_probabilities
from scaleda.ops.bags import BagsOfWords
from scaleda.ops.tensors import to_tensor
from scaleda.ops.weights import copy_weights
from scaleda.text.vocabulary import Vocabulary

_ENDS = ("low", "high")  # the topics of a model of numbers
_MARGIN_PER_DEGREE = 4  # a margin stretches the logits, so scoring divides them by a temperature


class PooledModel(TopicModel):
    """Its topics are the classes or tags, and any further ones that spreading has found.

    A number is a mix of the two topics `low` and `high`.
    """

    LABELS_ARE_TOPICS = True
    settings: Settings

    def __init__(self, settings: Settings, stats: DatasetStats) -> None:
        super().__init__(settings, stats)
        self.topics = topic_names(stats, settings.topics) if stats.classes else _ENDS
        self.named = len(stats.classes or _ENDS)
        self.encoder = RowLogits(settings, stats, self.topics if stats.classes else _ENDS[1:])
        self.items_are_answers = (
            settings.pooling and stats.rows_are_groups and stats.task == "multiclass"
        )
        self.head = replace(self.task, classes=self.topics).head(None, None)
        self._temperature = 1 + settings.margin / _MARGIN_PER_DEGREE if stats.classes else 1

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

    def infer(self, batch: Batch, items: bool) -> Inference:
        logits = self._logits(batch, None)
        return self._inference(batch, _means(logits, batch), logits if items else None)

    def infer_streaming(
        self, pieces: Callable[[], Iterable[Batch]]
    ) -> Callable[[Batch], Inference]:
        means = [(_means(self._logits(p, None), p), float(_votes(p).sum())) for p in pieces()]
        total = torch.stack([mean.double() * weight for mean, weight in means]).sum(0)
        outputs = (total / sum(weight for _, weight in means)).float()
        return lambda piece: self._inference(piece, outputs, self._logits(piece, None))

    @torch.no_grad()
    def attend(self, batch: Batch) -> AttentionWeights:
        """A word weighs as much as its own logits favour its group's topics over the others."""
        if not self.encoder.inputs.keys() & {"words", "terms"}:
            return super().attend(batch)
        bags, shares = BagsOfWords.of(batch.group_words), self.infer(batch, False).shares
        weights = self.encoder.inputs.encoders[0].word_weights(bags)
        logits = self._word_logits(bags) * to_tensor(weights[:, None], shares.device)
        lead = (logits - logits.mean(1, keepdim=True)) * shares[to_tensor(bags.rows, shares.device)]
        words = Ragged(bags.offsets, bags.ids)
        return AttentionWeights(words, logits.softmax(1).cpu(), lead.sum(1).clamp(min=0).cpu())

    def row_logits(self, batch: Batch, seed: int | None) -> Tensor:
        return self._logits(batch, seed) / self._temperature

    def _logits(self, batch: Batch, seed: int | None) -> Tensor:
        logits: Tensor = self.head(self.encoder(batch, seed).logits)
        return logits

    def _labelled(self, batch: Batch, seed: int | None) -> tuple[Tensor, Tensor]:
        """The outputs and the targets of the groups that have a label."""
        outputs, known = (
            _means(self._logits(batch, seed), batch),
            np.flatnonzero(batch.labels != UNKNOWN),
        )
        targets = to_tensor(batch.targets[known], outputs.device)
        return outputs.index_select(0, to_tensor(known, outputs.device)), targets

    def _inference(self, batch: Batch, outputs: Tensor, rows: Tensor | None) -> Inference:
        topics = self._topic_logits(outputs)
        shares, labels = topics.softmax(1), self.head.predictions(outputs / self._temperature)
        labels = labels[:, : self.named]
        if rows is None:
            return Inference(shares, labels, None)
        if not self.stats.words_are_items:
            return Inference(shares, labels, self._topic_logits(rows).softmax(1))
        bags = BagsOfWords.of(batch.words)
        pull = (topics - topics.amax(1, keepdim=True)).clamp(
            min=-(self.settings.group_pull or torch.inf)
        )
        return Inference(
            shares, labels, item_probabilities(self._word_logits(bags), bags.offsets, pull), bags
        )

    def _topic_logits(self, outputs: Tensor) -> Tensor:
        return (
            outputs / self._temperature if self.stats.classes else torch.cat([-outputs, outputs], 1)
        )

    def _word_logits(self, bags: BagsOfWords) -> Tensor:
        """(M, K) the topic logits of each entry's word, as if it were a text of its own."""
        features = self.encoder.inputs.encoders[0].word_features(bags.distinct)
        features = functional.pad(features, (0, self.stats.vector_length))  # as if it were blank
        logits = self._topic_logits(self.encoder.network(features, None))
        return logits.index_select(0, to_tensor(bags.entries, logits.device))


def _votes(batch: Batch) -> Array:
    """A row with no evidence, such as "who are you", counts only if its group has no other."""
    return np.maximum(batch.weights, np.float32(1e-6))


def _means(logits: Tensor, batch: Batch) -> Tensor:
    """(G, C) the mean logits of each group's rows."""
    if len(logits) == len(batch):
        return logits
    weights = _votes(batch) / sums(_votes(batch), batch.offsets)[batch.groups]
    weighted = logits * to_tensor(weights.astype(np.float32)[:, None], logits.device)
    return logits.new_zeros(len(batch), logits.shape[1]).index_add(
        0, to_tensor(batch.groups, logits.device), weighted
    )

"""Logistic LDA (Korshunova, Xiong, Fedoryszak and Theis, 2019). docs/models.md has the maths."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from scaleda.data.batch import Batch
from scaleda.data.ragged import Array, sums
from scaleda.data.survey import Shape
from scaleda.data.vocabulary import Vocabulary
from scaleda.models.logistic_lda import settings
from scaleda.models.logistic_lda.encoders import ENCODERS, Items
from scaleda.models.logistic_lda.updates import Groups, update
from scaleda.models.protocol import Context, Inference, TopicModel
from scaleda.models.tensors import to_tensor
from scaleda.models.word_vectors import X


class LogisticLDA(TopicModel):
    Settings = settings.Settings
    settings: settings.Settings

    def __init__(self, settings: settings.Settings, shape: Shape) -> None:
        super().__init__(settings, shape)
        self.topics = shape.classes
        self.encoder = ENCODERS[shape.kind](settings, shape, len(self.topics))

    @classmethod
    def defaults(cls, shape: Shape, given: dict[str, Any]) -> dict[str, Any]:
        return settings.defaults(shape, given)

    def initialise(self, sample: Batch, vocabulary: Vocabulary | None, seed: int) -> None:
        self.encoder.initialise(sample, vocabulary, seed)

    def _groups(self, items: Items) -> Groups:
        s = self.settings
        return Groups.free(items.offsets, items.weights, len(self.topics), s.alpha, s.label_weight)

    def loss(self, batch: Batch, context: Context) -> Tensor:
        items = self.encoder(batch, context.seed)
        groups = self._groups(items)
        psi = update(items.logits, groups, self.settings.iterations).digamma()
        loss = self._cross_entropy(self.settings.label_weight * psi, batch.labels, np.ones(len(batch), "f"), context)
        if self.settings.item_loss:
            labels = batch.labels[groups.owners]
            loss = loss + self.settings.item_loss * self._cross_entropy(items.logits, labels, items.weights, context)
        return loss

    def _cross_entropy(self, logits: Tensor, labels: Array, weights: Array, context: Context) -> Tensor:
        known = to_tensor(weights * (labels >= 0), logits.device)
        targets = to_tensor(np.maximum(labels, 0), logits.device)
        losses = torch.nn.functional.cross_entropy(logits, targets, reduction="none")
        return (losses * known).sum() / context.total(known.sum()).clamp(min=1e-9)

    def tally(self, batch: Batch) -> dict[str, Tensor]:
        result = self.infer(batch, items=self.shape.kind != "document")
        labels = to_tensor(batch.labels, self.device)
        assert result.labels is not None
        out = {"groups": (labels >= 0).sum(), "right": (result.labels.argmax(1) == labels).sum()}
        return out

    def judge(self, totals: dict[str, Tensor]) -> dict[str, float]:
        accuracy = float(totals["right"] / totals["groups"])
        return {"score": accuracy, "accuracy": accuracy}

    def infer(self, batch: Batch, items: bool) -> Inference:
        encoded = self.encoder(batch, None)
        groups = self._groups(encoded)
        a = update(encoded.logits, groups, self.settings.iterations)
        psi = a.digamma()
        counts = (a - self.settings.alpha).clamp(min=1e-12)
        beliefs = None
        if items:
            pull = psi - psi.amax(1, keepdim=True)
            if self.settings.group_pull:
                pull = pull.clamp(min=-self.settings.group_pull)
            beliefs = (encoded.logits + pull[to_tensor(groups.owners, a.device)]).softmax(1)
        labels = (self.settings.label_weight * psi).softmax(1)
        return Inference(counts / counts.sum(1, keepdim=True), labels, beliefs, encoded.words)

"""Logistic LDA (Korshunova, Xiong, Fedoryszak and Theis, 2019). docs/models.md has the maths."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from scaleda.data.batch import UNKNOWN, Batch
from scaleda.data.ragged import Array, owners_of
from scaleda.data.survey import Shape
from scaleda.data.vocabulary import Vocabulary
from scaleda.models.logistic_lda.defaults import defaults
from scaleda.models.logistic_lda.base import DirichletModel
from scaleda.models.logistic_lda.encoders import Items, build_encoder
from scaleda.models.logistic_lda.settings import Settings as _Settings, topic_names
from scaleda.models.logistic_lda.updates import update
from scaleda.models.protocol import Context
from scaleda.models.tensors import to_tensor
from scaleda.models.word_vectors import X


class LogisticLDA(DirichletModel):
    Settings = _Settings
    settings: _Settings

    def __init__(self, settings: _Settings, shape: Shape) -> None:
        super().__init__(settings, shape)
        self.topics = topic_names(shape, settings.topics, settings.seed_words)
        self.encoder = build_encoder(settings, shape, len(self.topics))

    @classmethod
    def defaults(cls, shape: Shape, asked: _Settings) -> dict[str, Any]:
        return defaults(shape, asked)

    def initialise(self, sample: Batch, vocabulary: Vocabulary | None, seed: int) -> None:
        self.encoder.initialise(sample, vocabulary, seed)

    def loss(self, batch: Batch, context: Context) -> Tensor:
        """Which terms there are follows from the dataset, so that all workers take the same."""
        s, shape = self.settings, self.shape
        items = self.encoder(batch, context.seed)
        if s.loss == "variational" or not shape.classes:
            return self._variational(batch, items, items.weights, context)
        loss = self._supervised(batch, items, context)
        if shape.labelled_groups < shape.groups and s.unlabelled_weight and context.progress >= s.warm_up:
            is_unlabelled = batch.labels[owners_of(items.offsets)] == UNKNOWN
            loss = loss + s.unlabelled_weight * self._variational(batch, items, items.weights * is_unlabelled, context)
        return loss

    def _supervised(self, batch: Batch, items: Items, context: Context) -> Tensor:
        """Cross-entropies, differentiated through the updates with no label held."""
        s, groups = self.settings, self._groups(items)
        psi = update(items.logits, groups, s.iterations).digamma()
        terms = [(1.0, s.label_weight * psi, batch.labels, np.ones(len(batch), np.float32))]
        if s.item_loss:
            labels = np.where(items.labels != UNKNOWN, items.labels, batch.labels[groups.owners])
            terms.append((s.item_loss, items.logits, labels, items.weights))
        if self.shape.labelled_items:
            terms.append((X.get("il", 1.0), self._posterior(items.logits, groups, psi), items.labels, items.weights))
        sums, counts = zip(*(_cross_entropy(*term[1:]) for term in terms), strict=True)
        means = torch.stack(sums) / context.total(torch.stack(counts)).clamp(min=1e-9)
        return sum((term[0] * mean for term, mean in zip(terms, means, strict=True)), means.new_zeros(()))

    def _variational(self, batch: Batch, items: Items, weights: Array, context: Context) -> Tensor:
        """-sum_dn w_n (p_dn + gamma r_dn) . g(x_dn), with p and r held constant."""
        g = self._log_g(items.logits)
        w = to_tensor(weights.astype(np.float32), g.device)[:, None]
        with torch.no_grad():
            teacher = self.encoder(batch, None) if X.get("clean") else items
            p, e = self._targets(teacher, batch.labels), g.exp()
            usage = context.total((w * e).sum(0)).clamp(min=1e-12)
            for _ in range(self.settings.balance):
                p = p / context.total((w * p).sum(0)).clamp(min=1e-12) ** X.get("bp", 1.0)
                p = p / p.sum(1, keepdim=True)
            r = e * (usage.mean() / usage)
        return -(w * (p + self.settings.gamma * r) * g).sum() / usage.sum()

    def _log_g(self, logits: Tensor) -> Tensor:
        return logits.log_softmax(1)

    def _regulariser(self, usage: Tensor) -> float:
        return self.settings.gamma * float((len(usage) * usage).clamp(min=1e-30).log().mean())


def _cross_entropy(logits: Tensor, labels: Array, weights: Array) -> tuple[Tensor, Tensor]:
    """The weighted sum over the rows that have a label, and the sum of their weights."""
    known = to_tensor((weights * (labels != UNKNOWN)).astype(np.float32), logits.device)
    targets = to_tensor(np.maximum(labels, 0), logits.device)
    return (known * functional.cross_entropy(logits, targets, reduction="none")).sum(), known.sum()

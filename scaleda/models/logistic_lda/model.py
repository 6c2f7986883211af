"""Logistic LDA (Korshunova, Xiong, Fedoryszak and Theis, 2019). docs/models.md has the maths."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from scaleda.arrays.dense import UNKNOWN, Array
from scaleda.arrays.ragged import segment_ids
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats
from scaleda.models.base import IdMaps, StepContext, TopicModel, log_prior
from scaleda.models.initialisation import MIN_UNLABELLED_SHARE
from scaleda.models.logistic_lda.base import DirichletModel
from scaleda.models.logistic_lda.candidates import candidates
from scaleda.models.logistic_lda.defaults import defaults
from scaleda.models.logistic_lda.dirichlet import Items
from scaleda.models.logistic_lda.items import RowLogits, WordLogits
from scaleda.models.logistic_lda.pooled import PooledModel
from scaleda.models.logistic_lda.settings import Settings as _Settings
from scaleda.models.logistic_lda.settings import is_pooled, topic_names, uses_unlabelled
from scaleda.models.logistic_lda.updates import cross_entropies, digamma, update_and_losses
from scaleda.ops.tensors import to_tensor
from scaleda.tasks import TASKS
from scaleda.text.vocabulary import Vocabulary


class LogisticLDA(DirichletModel):
    """A network gives each item topic logits, and its group's topic mix then adjusts them."""

    Settings = _Settings
    TASKS = tuple(TASKS)
    settings: _Settings
    encoder: RowLogits

    def __init__(self, settings: _Settings, stats: DatasetStats) -> None:
        super().__init__(settings, stats)
        self.topics = topic_names(stats, settings.topics, settings.seed_words)
        self.named = len({*stats.classes, *settings.seed_words})
        self.encoder = (WordLogits if stats.words_are_items else RowLogits)(
            settings, stats, self.topics
        )

    @classmethod
    def defaults(cls, stats: DatasetStats, asked: _Settings) -> dict[str, Any]:
        return defaults(stats, asked)

    @classmethod
    def candidates(cls, stats: DatasetStats, given: dict[str, Any]) -> list[dict[str, Any]]:
        return candidates(stats, given)

    @classmethod
    def build(cls, settings: _Settings, stats: DatasetStats) -> TopicModel:
        return (PooledModel if is_pooled(settings, stats) else cls)(settings, stats)

    @classmethod
    def uses_unlabelled(cls, settings: _Settings, stats: DatasetStats) -> bool:
        return uses_unlabelled(settings, stats)

    def initialise(self, sample: Batch, vocabulary: Vocabulary | None, seed: int) -> None:
        self.encoder.initialise(sample, vocabulary, seed)

    def inherit(self, old: Self, maps: IdMaps) -> None:
        self.encoder.inherit(old.encoder, maps)

    def row_logits(self, batch: Batch, seed: int | None) -> Tensor:
        """(N, K) `row_outputs`, with a gradient and with the dropout of any `seed`."""
        logits: Tensor = self.encoder(batch, seed).logits
        return logits

    def loss(self, batch: Batch, context: StepContext) -> Tensor:
        """Which terms there are follows from the dataset, so that all workers take the same."""
        settings, stats = self.settings, self.stats
        items = self.encoder(batch, context.seed)
        if settings.loss == "variational" or not stats.classes:
            return self._variational(batch, items, items.weights, context)
        loss = self._supervised(batch, items, context)
        if context.progress < settings.warm_up or not settings.unlabelled_weight:
            return loss
        if stats.labelled_groups < (1 - MIN_UNLABELLED_SHARE) * stats.groups:
            weights = items.weights * (batch.labels[segment_ids(items.offsets)] == UNKNOWN)
            loss += settings.unlabelled_weight * self._variational(batch, items, weights, context)
        elif len(self.topics) > len(stats.classes):  # new topics can only lie in labelled groups
            extra = self._variational(batch, items, items.weights, context, len(stats.classes))
            loss += settings.unlabelled_weight * extra
        return loss

    def _supervised(self, batch: Batch, items: Items[Tensor], context: StepContext) -> Tensor:
        """Cross-entropies, differentiated through the updates with no label held."""
        settings, groups = self.settings, self._groups(items)
        if settings.balance_classes:
            items = replace(items, logits=items.logits + log_prior(self.stats, items.logits))
        labels = np.where(items.labels != UNKNOWN, items.labels, batch.labels[groups.owners])
        taught = labels if settings.item_loss else None
        a, item_losses = update_and_losses(items.logits, groups, settings.iterations, taught)
        psi = digamma(a)
        terms = [_cross_entropy(settings.label_weight * psi, batch.labels, np.ones(len(batch)))]
        if settings.item_loss:
            terms.append(_over_labelled(settings.item_loss * item_losses, labels, items.weights))
        # `other` is large in every group, so the logits must learn to allow for its pull.
        if self.stats.labelled_items or (settings.other and settings.spread):
            pull = self._pull(psi).index_select(0, to_tensor(groups.owners, psi.device))
            terms.append(_cross_entropy(items.logits + pull, items.labels, items.weights))
        totals, counts = (torch.stack(column) for column in zip(*terms, strict=True))
        return (totals / context.all_reduce_sum(counts).clamp(min=1e-9)).sum()

    def _variational(
        self,
        batch: Batch,
        items: Items[Tensor],
        weights: Array,
        context: StepContext,
        first: int = 0,
    ) -> Tensor:
        """-sum_dn w_n (p_dn + gamma r_dn) . g(x_dn), with p and r held constant.

        r draws the topics from number `first` on towards their target sizes.
        """
        settings, sizes, logits = self.settings, self.encoder.target_sizes, items.logits
        if items.words and settings.clustering:  # else a large topic would count twice in a text
            logits = logits + self.encoder.sizes.log()
        g = self._log_g(logits)
        w = to_tensor(weights.astype(np.float32), g.device)[:, None]
        with torch.no_grad():
            # Targets that are free of dropout are better. A document's items are its kept words.
            is_noisy = (settings.dropout or settings.word_dropout) and items.words is None
            p = self._targets(self.encoder(batch, None) if is_noisy else items, batch.labels)
            for _ in range(settings.balance):
                p = p * sizes / context.all_reduce_sum((w * p).sum(0)).clamp(min=1e-12)
                p = p / p.sum(1, keepdim=True)
            usage = context.all_reduce_sum((w * g.exp()).sum(0)).clamp(min=1e-12)
            r = g.exp() * (sizes * usage.sum() / usage)
            r[:, :first] = 0
        return -(w * (p + settings.gamma * r) * g).sum() / usage.sum()

    def _log_g(self, logits: Tensor) -> Tensor:
        return logits.log_softmax(1)

    def _regulariser(self, usage: Tensor) -> float:
        sizes = torch.as_tensor(self.encoder.target_sizes).cpu()
        return self.settings.gamma * float((sizes * (usage / sizes).clamp(min=1e-30).log()).sum())


def _cross_entropy(logits: Tensor, labels: Array, weights: Array) -> tuple[Tensor, Tensor]:
    return _over_labelled(cross_entropies(logits, labels), labels, weights)


def _over_labelled(losses: Tensor, labels: Array, weights: Array) -> tuple[Tensor, Tensor]:
    """The weighted sum over the rows that have a label, and the sum of their weights."""
    known = to_tensor((weights * (labels != UNKNOWN)).astype(np.float32), losses.device)
    return (known * losses).sum(), known.sum()

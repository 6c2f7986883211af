"""Logistic LDA (Korshunova, Xiong, Fedoryszak and Theis, 2019). docs/models.md has the maths."""

from dataclasses import replace
from typing import Any, Self, cast

import torch
from torch import Tensor
from torch.nn import functional

from scaleda.arrays.dense import UNKNOWN
from scaleda.batching.batch import Batch
from scaleda.dataset.parents import topic_parents
from scaleda.dataset.stats import DatasetStats
from scaleda.models.base import (
    IdMaps,
    ModelSpec,
    StepContext,
    TopicModel,
    group_importance,
    log_prior,
    parent_losses,
)
from scaleda.models.initialisation import MIN_UNLABELLED_SHARE
from scaleda.models.logistic_lda.base import DirichletModel
from scaleda.models.logistic_lda.candidates import candidates
from scaleda.models.logistic_lda.defaults import defaults
from scaleda.models.logistic_lda.dirichlet import pull
from scaleda.models.logistic_lda.items import Items
from scaleda.models.logistic_lda.pooled import PooledModel
from scaleda.models.logistic_lda.scorer import LogisticScorer
from scaleda.models.logistic_lda.settings import Settings, is_pooled, uses_unlabelled
from scaleda.models.logistic_lda.start import start
from scaleda.tasks import TASKS
from scaleda.text.vocabulary import Vocabulary


class LogisticLDA(LogisticScorer, DirichletModel):
    """The losses of logistic LDA. `dirichlet.py` and `items.py` have its forward pass."""

    settings: Settings

    def __init__(self, settings: Settings, stats: DatasetStats) -> None:
        super().__init__(settings, stats)
        self._log_prior: Any = log_prior(stats, len(self.topics))
        self._above: Any = topic_parents(stats.parents, len(self.topics))

    def initialise(self, sample: Batch, vocabulary: Vocabulary | None, seed: int) -> None:
        start(self.encoder, sample, vocabulary, seed)

    def inherit(self, old: Self, maps: IdMaps) -> None:
        self.encoder.inherit(old.encoder, maps)

    def loss(self, batch: Any, context: StepContext) -> Tensor:
        """Which terms there are follows from the dataset, so that all workers take the same."""
        settings, stats = self.settings, self.stats
        items = self.encoder(batch, self.ops.noise(context.seed))
        if settings.loss == "variational" or not stats.classes:
            return self._variational(batch, items, items.weights, context)
        loss = self._supervised(batch, items, context)
        if context.progress < settings.warm_up or not settings.unlabelled_weight:
            return loss
        if stats.labelled_groups < (1 - MIN_UNLABELLED_SHARE) * stats.groups:
            owners = self.ops.owners(items.offsets, len(items.weights))
            weights = items.weights * (self.ops.take(batch.labels, owners) == UNKNOWN)
            loss += settings.unlabelled_weight * self._variational(batch, items, weights, context)
        elif len(self.topics) > len(stats.classes):  # new topics can only lie in labelled groups
            extra = self._variational(batch, items, items.weights, context, len(stats.classes))
            loss += settings.unlabelled_weight * extra
        return loss

    def _supervised(self, batch: Any, items: Items, context: StepContext) -> Tensor:
        """Cross-entropies, differentiated through the updates with no label held."""
        ops, settings, groups = self.ops, self.settings, self._groups(items.offsets, items.weights)
        if settings.balance_classes:
            items = replace(items, logits=items.logits + self._log_prior)
        owners, terms = ops.owners(items.offsets, len(items.weights)), []
        weights = items.weights * self._importance(batch, items)
        if settings.item_loss:
            labels = items.labels.where(items.labels != UNKNOWN, ops.take(batch.labels, owners))
            taught = labels.clamp(min=0)
            a, losses = ops.update_with_losses(items.logits, groups, settings.iterations, taught)
            terms.append(_over_labelled(settings.item_loss * losses, labels, weights))
        else:
            a = ops.update_groups(items.logits, groups, settings.iterations)
        psi = ops.digamma(a)
        of_groups = settings.label_weight * psi, batch.labels, group_importance(ops, batch)
        leading = ops.take(batch.parents, batch.offsets[:-1]) if self.stats.parents else None
        terms.append(self._cross_entropy(*of_groups, None if self.stats.items_lead else leading))
        # `other` is large in every group, so the logits must learn to allow for its pull.
        if self.stats.labelled_items or (settings.other and settings.spread):
            shifts = ops.take(pull(ops, psi, settings.group_pull), owners)
            own = batch.parents if self.stats.parents and self.stats.items_lead else None
            terms.append(self._cross_entropy(items.logits + shifts, items.labels, weights, own))
        totals, counts = (torch.stack(column) for column in zip(*terms, strict=True))
        return (totals / context.all_reduce_sum(counts).clamp(min=1e-9)).sum()

    def _cross_entropy(
        self, logits: Tensor, labels: Tensor, weights: Tensor, parents: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """A row that has no label, but one of the `parents`, is right with any class under it."""
        losses = functional.cross_entropy(logits, labels.clamp(min=0), reduction="none")
        if parents is not None:
            losses = losses.where(labels != UNKNOWN, parent_losses(logits, self._above, parents))
            labels = labels.maximum(parents)
        return _over_labelled(losses, labels, weights)

    def _variational(
        self, batch: Any, items: Items, weights: Tensor, context: StepContext, first: int = 0
    ) -> Tensor:
        """-sum_dn w_n (p_dn + gamma r_dn) . g(x_dn), with p and r held constant.

        r draws the topics from number `first` on towards their target sizes.
        """
        settings, sizes, logits = self.settings, self.encoder.target_sizes, items.logits
        if items.words and settings.clustering:  # else a large topic would count twice in a text
            logits = logits + self.encoder.sizes.log()
        g, w = self._log_g(logits), (weights * self._importance(batch, items))[:, None]
        with torch.no_grad():
            # Targets that are free of dropout are better. A document's items are its kept words.
            is_noisy = (settings.dropout or settings.word_dropout) and items.words is None
            p = self._targets(self.encoder(batch, None) if is_noisy else items, batch.labels)
            for _ in range(settings.balance):
                p = p * sizes / context.all_reduce_sum((w * p).sum(0)).clamp(min=1e-12)
                p = p / p.sum(1, keepdim=True)
            usage = context.all_reduce_sum((w * g.exp()).sum(0)).clamp(min=1e-12)
            r = g.exp() * (sizes * usage.sum() / usage)
            r[:, :first].zero_()
        loss: Tensor = -(w * (p + settings.gamma * r) * g).sum() / usage.sum()
        return loss

    def _importance(self, batch: Any, items: Items) -> Tensor:
        """(N,) the weight that the user gave to each item's row."""
        if not items.words:
            return cast(Tensor, batch.importance)
        offsets: Any = items.words.offsets
        return self.ops.take(batch.importance, self.ops.owners(offsets, len(items.weights)))

    def _log_g(self, logits: Tensor) -> Tensor:
        return logits.log_softmax(1)

    def _regulariser(self, usage: Tensor) -> float:
        sizes = torch.as_tensor(self.encoder.target_sizes).cpu()
        return self.settings.gamma * float((sizes * (usage / sizes).clamp(min=1e-30).log()).sum())


def _over_labelled(
    losses: Tensor, labels: Tensor, weights: Tensor | float
) -> tuple[Tensor, Tensor]:
    """The weighted sum over the rows that have a label, and the sum of their weights."""
    known = weights * (labels != UNKNOWN)
    return (known * losses).sum(), known.sum()


def build(settings: Settings, stats: DatasetStats) -> TopicModel:
    """A model with the per-group updates or, if the settings ask for none, without."""
    return (PooledModel if is_pooled(settings, stats) else LogisticLDA)(settings, stats)


SPEC = ModelSpec(
    Settings=Settings,
    build=build,
    defaults=defaults,
    candidates=candidates,
    uses_unlabelled=uses_unlabelled,
    tasks=tuple(TASKS),
    labels_are_topics=True,
    reads_other_columns=True,
)

"""What logistic and classic LDA share in training: the items' targets, and validation."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Dirichlet, kl_divergence

from scaleda.arrays.dense import UNKNOWN
from scaleda.batching.batch import Batch
from scaleda.models.base import TopicModel, group_importance
from scaleda.models.logistic_lda.dirichlet import DirichletScorer
from scaleda.models.logistic_lda.items import Items
from scaleda.ops.base import Groups, Ops


class DirichletModel(DirichletScorer, TopicModel):
    """A model whose groups have a Dirichlet over topics. Its `encoder` gives the items' logits."""

    PREPARES_ROWS = True

    def prepare(self, batch: Batch, seed: int | None) -> Batch:
        return self.encoder.prepare(batch)

    @torch.no_grad()
    def _targets(self, items: Items, labels: Tensor) -> Tensor:
        """(N, K) p_dn, with every known label held."""
        ops, groups = self.ops, self._groups(items.offsets, items.weights)
        groups = hold_labels(ops, groups, labels, items.labels)
        psi = ops.digamma(ops.update_groups(items.logits, groups, self.settings.iterations))
        is_held = (items.labels != UNKNOWN)[:, None]
        targets = ops.shifted_softmax(items.logits, items.offsets, psi).mul_(~is_held)
        return targets.scatter_add_(1, items.labels.clamp(min=0)[:, None], is_held.float())

    def validation_sums(self, batch: Any) -> dict[str, Tensor]:
        items = self.encoder(batch, None)
        groups = self._groups(items.offsets, items.weights)
        if not self.stats.classes:
            return self._bound(items, groups)
        a = self.ops.update_groups(items.logits, groups, self.settings.iterations)
        psi = self.ops.digamma(a)
        totals = {
            "accuracy": _hits(
                psi[:, : len(self.stats.classes)], batch.labels, group_importance(self.ops, batch)
            )
        }
        if self.stats.labelled_items:
            totals["item_accuracy"] = _hits(
                self._item_probabilities(items, psi), batch.item_labels, batch.importance
            )
        return totals

    def validation_metrics(self, totals: dict[str, Tensor]) -> dict[str, float]:
        if not self.stats.classes:
            weight = totals["weight"].clamp(min=1e-9)
            bound = float(totals["bound"] / weight) + self._regulariser(totals["usage"] / weight)
            return {"score": bound, "bound": bound}
        shares = {name: float(right / count) for name, (right, count) in totals.items() if count}
        return shares | {"score": sum(shares.values()) / max(1, len(shares))}

    @abstractmethod
    def _log_g(self, logits: Tensor) -> Tensor:
        """g, from the encoder's logits."""

    @abstractmethod
    def _regulariser(self, usage: Tensor) -> float:
        """The term of the bound, for each item, that follows from the topics' mean exp(g)."""

    def _bound(self, items: Items, groups: Groups) -> dict[str, Tensor]:
        """The variational bound. The loss alone is best for topics that have collapsed."""
        g, weights = self._log_g(items.logits), items.weights
        a = self.ops.update_groups(g, groups, self.settings.iterations).double()
        log_pi = a.digamma() - a.sum(1, keepdim=True).digamma()
        log_pi = self.ops.take(log_pi, self.ops.owners(items.offsets, len(g)))
        prior = Dirichlet(torch.full_like(a, self.settings.alpha), validate_args=False)
        divergence = kl_divergence(Dirichlet(a, validate_args=False), prior).sum()
        return {
            "bound": (weights * (g + log_pi).logsumexp(1)).sum() - divergence,
            "usage": weights @ g.softmax(1),
            "weight": weights.sum(),
        }


def hold_labels(ops: Ops, groups: Groups, labels: Tensor, item_labels: Tensor) -> Groups:
    """The groups with p_d and p_dn held at any known labels, as a part of the prior."""
    count, topics = groups.prior.shape
    owners = torch.cat([ops.arange(count), ops.owners(groups.offsets, len(item_labels))])
    known, weights = torch.cat([labels, item_labels]), torch.cat([groups.feedback, groups.weights])
    cells = owners * topics + known.clamp(min=0)
    held = ops.bincount(cells, weights * (known != UNKNOWN), count * topics)
    return replace(
        groups,
        prior=groups.prior + held.view(count, topics),
        weights=groups.weights * (item_labels == UNKNOWN),
        feedback=groups.feedback * (labels == UNKNOWN),
    )


def _hits(answers: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """The number of rows whose largest answer is their label, and of those that have a label."""
    return (torch.stack([answers.argmax(1) == labels, labels != UNKNOWN]) * weights).sum(1)

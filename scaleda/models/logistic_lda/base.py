"""What logistic and classic LDA share in training: the items' targets, and validation."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Dirichlet, kl_divergence

from scaleda.arrays.dense import UNKNOWN, Array
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import TaskName
from scaleda.models.base import TopicModel
from scaleda.models.logistic_lda.dirichlet import DirichletScorer, Items
from scaleda.models.logistic_lda.updates import digamma, item_probabilities, update
from scaleda.ops.tensors import to_array, to_tensor


class DirichletModel(DirichletScorer, TopicModel):
    """A model whose groups have a Dirichlet over topics. Its `encoder` gives the items' logits."""

    TASKS: ClassVar[tuple[TaskName, ...]] = ("multiclass",)
    encoder: nn.Module

    @torch.no_grad()
    def item_logits(self, batch: Batch) -> Items[Array]:
        items: Items[Any] = self.encoder(batch, None)
        return replace(items, logits=to_array(items.logits))

    def _pull(self, psi: Tensor) -> Tensor:
        """`dirichlet.pull`, with a gradient."""
        pull = psi - psi.amax(1, keepdim=True)
        return pull.clamp(min=-self.settings.group_pull) if self.settings.group_pull else pull

    @torch.no_grad()
    def _targets(self, items: Items[Tensor], labels: Array) -> Tensor:
        """(N, K) p_dn, with every known label held."""
        groups = self._groups(items).clamp(labels, items.labels)
        psi = digamma(update(items.logits, groups, self.settings.iterations))
        targets = item_probabilities(items.logits, items.offsets, psi)
        held = np.flatnonzero(items.labels != UNKNOWN)
        rows, topics = to_tensor(held, psi.device), to_tensor(items.labels[held], psi.device)
        return targets.index_fill_(0, rows, 0).index_put_((rows, topics), targets.new_ones(()))

    def validation_sums(self, batch: Batch) -> dict[str, Tensor]:
        items = self.encoder(batch, None)
        if not self.stats.classes:
            return self._bound(items)
        psi = digamma(update(items.logits, self._groups(items), self.settings.iterations))
        totals = {"accuracy": _hits(psi[:, : len(self.stats.classes)], batch.labels)}
        if self.stats.labelled_items:
            answers = item_probabilities(items.logits, items.offsets, self._pull(psi))
            totals["item_accuracy"] = _hits(answers, batch.item_labels)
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

    def _bound(self, items: Items[Tensor]) -> dict[str, Tensor]:
        """The variational bound. The loss alone is best for topics that have collapsed."""
        groups, g = self._groups(items), self._log_g(items.logits)
        a = update(g, groups, self.settings.iterations).double()
        log_pi = a.digamma() - a.sum(1, keepdim=True).digamma()
        weights, owners = to_tensor(groups.weights, a.device), to_tensor(groups.owners, a.device)
        prior = Dirichlet(torch.full_like(a, self.settings.alpha), validate_args=False)
        divergence = kl_divergence(Dirichlet(a, validate_args=False), prior).sum()
        return {
            "bound": (weights * (g + log_pi[owners]).logsumexp(1)).sum() - divergence,
            "usage": weights @ g.softmax(1),
            "weight": weights.sum(),
        }


def _hits(answers: Tensor, known: Array) -> Tensor:
    """The number of rows whose largest answer is their label, and of those that have a label."""
    labels = to_tensor(known, answers.device)
    return torch.stack([answers.argmax(1) == labels, labels != UNKNOWN]).sum(1)

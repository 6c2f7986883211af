"""What logistic and classic LDA share: inference and validation, given each item's logits."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Dirichlet, kl_divergence

from scaleda.arrays.dense import UNKNOWN, Array
from scaleda.arrays.ragged import segment_ids
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import TaskName
from scaleda.models.base import Inference, TopicModel
from scaleda.models.logistic_lda.items import Items
from scaleda.models.logistic_lda.updates import GroupConstants, digamma, item_probabilities, update
from scaleda.ops.tensors import to_tensor


class DirichletModel(TopicModel):
    """A model whose groups have a Dirichlet over topics. Its `encoder` gives the items' logits."""

    TASKS: ClassVar[tuple[TaskName, ...]] = ("multiclass",)
    LABELS_ARE_TOPICS = USES_GROUP_MEMORY = True
    encoder: nn.Module

    def _groups(self, items: Items) -> GroupConstants:
        alpha, label_weight = self.settings.alpha, self.settings.label_weight
        return GroupConstants.unlabelled(
            items.offsets, items.weights, len(self.topics), alpha, label_weight
        )

    def _pull(self, psi: Tensor) -> Tensor:
        """What a group adds to its items' logits. However large it is, at most `group_pull`."""
        pull = psi - psi.amax(1, keepdim=True)
        return pull.clamp(min=-self.settings.group_pull) if self.settings.group_pull else pull

    @torch.no_grad()
    def _targets(self, items: Items, labels: Array) -> Tensor:
        """(N, K) p_dn, with every known label held."""
        groups = self._groups(items).clamp(labels, items.labels)
        psi = digamma(update(items.logits, groups, self.settings.iterations))
        targets = item_probabilities(items.logits, items.offsets, psi)
        held = np.flatnonzero(items.labels != UNKNOWN)
        rows, topics = to_tensor(held, psi.device), to_tensor(items.labels[held], psi.device)
        return targets.index_fill_(0, rows, 0).index_put_((rows, topics), targets.new_ones(()))

    def infer(self, batch: Batch, items: bool) -> Inference:
        encoded = self.encoder(batch, None)
        groups, own = self._groups(encoded), None
        if batch.memory is not None:
            psi = digamma(update(encoded.logits, groups, self.settings.iterations))
            own = _counts(encoded, psi)
            groups = replace(groups, prior=groups.prior + batch.memory)
        a = update(encoded.logits, groups, self.settings.iterations)
        return self._inference(a, own, encoded, items)

    def infer_streaming(
        self, pieces: Callable[[], Iterable[Batch]]
    ) -> Callable[[Batch], Inference]:
        def count(psi: Tensor) -> Tensor:
            encoded = (self.encoder(piece, None) for piece in pieces())
            return sum((_counts(e, psi.float()).double() for e in encoded), torch.zeros_like(psi))

        def solve(memory: Tensor) -> Tensor:
            """The updates of `updates.py`, with one pass over the group for each."""
            weight, psi = self.settings.label_weight, torch.zeros_like(memory)
            for _ in range(self.settings.iterations):
                a: Tensor = self.settings.alpha + memory + weight * (weight * psi).softmax(1)
                psi = (a := a + count(psi)).digamma()
            return a

        first = next(iter(pieces()))
        none = self.encoder(first, None).logits.new_zeros(1, len(self.topics)).double()
        a, own = solve(none), None
        if first.memory is not None:
            own = count(a.digamma()).float()
            a = solve(none + to_tensor(first.memory, none.device)) if first.memory.any() else a
        return lambda piece: self._inference(a.float(), own, self.encoder(piece, None), True)

    def _inference(self, a: Tensor, own: Tensor | None, encoded: Items, items: bool) -> Inference:
        psi, classes = digamma(a), len(self.stats.classes)
        counts = (a - self.settings.alpha).clamp(min=1e-12)
        return Inference(
            shares=counts / counts.sum(1, keepdim=True),
            labels=(self.settings.label_weight * psi).softmax(1)[:, :classes] if classes else None,
            items=item_probabilities(encoded.logits, encoded.offsets, self._pull(psi))
            if items
            else None,
            words=encoded.words,
            counts=own,
        )

    def validation_sums(self, batch: Batch) -> dict[str, Tensor]:
        if not self.stats.classes:
            return self._bound(self.encoder(batch, None))
        result, totals = self.infer(batch, items=bool(self.stats.labelled_items)), {}
        for name, answers, known in (
            ("accuracy", result.labels, batch.labels),
            ("item_accuracy", result.items, batch.item_labels),
        ):
            if answers is not None:
                labels = to_tensor(known, answers.device)
                totals[name] = torch.stack([answers.argmax(1) == labels, labels != UNKNOWN]).sum(1)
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

    def _bound(self, items: Items) -> dict[str, Tensor]:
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


def _counts(items: Items, psi: Tensor) -> Tensor:
    """(G, K) sum_n w_n p_dn"""
    owners, weights = (
        to_tensor(a, psi.device) for a in (segment_ids(items.offsets), items.weights)
    )
    p = item_probabilities(items.logits, items.offsets, psi)
    return torch.zeros_like(psi).index_add_(0, owners, p.mul_(weights[:, None]))

"""One optimiser step: PyTorch's AdamW for dense weights, and row-wise Adagrad for word tables."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from scaleda.models.base import Trainable
from scaleda.ops.word_table import TableGradient, WordTable
from scaleda.training.buckets import GradientBuckets, pop_gradient
from scaleda.training.distributed import Communicator
from scaleda.training.settings import TrainingSettings
from scaleda.training.tables import table_exchange

_ADAMW: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    "amsgrad": False,
    "maximize": False,
}


@dataclass(frozen=True)
class Gradient:
    """The loss and gradient of a step's whole global batch."""

    loss: Tensor
    dense: list[Tensor]  # one for each parameter
    tables: list[TableGradient]  # only the terms that this worker applies
    table_sums: list[Tensor]  # of all workers' terms

    def is_finite(self) -> Tensor:
        """Whether all of it is finite, as a tensor, so that a GPU need not be waited for."""
        parts = self.loss, *self.dense, *self.table_sums
        return torch.stack([part.sum() for part in parts]).isfinite().all()


class Optimiser:
    """Sums gradients over the workers, and updates each of the model's parameter groups.

    It calls the functional form of `torch.optim.AdamW`. Constructing the class would import
    PyTorch's compiler, which adds 1.4 seconds to every command and every worker. That is a sixth of
    a training on 10,000 texts, and more of a smaller one.
    """

    def __init__(self, model: Trainable, settings: TrainingSettings, comm: Communicator) -> None:
        self._settings, self._comm = settings, comm
        defaults: dict[str, Any] = {
            "lr": settings.learning_rate,
            "weight_decay": settings.weight_decay,
            "warm_up": 0.0,
            "overlap": False,
        }
        self._groups = [defaults | group for group in model.parameter_groups() if group["params"]]
        self._parameters: list[Tensor] = [p for group in self._groups for p in group["params"]]
        large = [p for group in self._groups if group["overlap"] for p in group["params"]]
        self._buckets = GradientBuckets(large, comm)
        self._tables = [
            table_exchange(m, comm) for m in model.modules() if isinstance(m, WordTable)
        ]
        self._exp_avg = {p: torch.zeros_like(p) for p in self._parameters}
        self._exp_avg_sq = {p: torch.zeros_like(p) for p in self._parameters}

    @property
    def state(self) -> dict[str, Tensor]:
        """The tensors that a checkpoint must hold, and that resuming writes into."""
        kinds: dict[str, Iterable[Tensor]] = {
            "exp_avg": self._exp_avg.values(),
            "exp_avg_sq": self._exp_avg_sq.values(),
            "row_square": (each.squares for each in self._tables),
        }
        return {f"{kind}.{i}": t for kind, tensors in kinds.items() for i, t in enumerate(tensors)}

    def gradient(self, loss: Tensor) -> Gradient:
        """Backpropagate this worker's part of the loss, and sum the result over all workers."""
        summed = self._buckets.backward(loss)
        others = [p for p in self._parameters if p not in summed]
        own = [each.table.pop_gradient() for each in self._tables]
        coming = [each.send(terms) for each, terms in zip(self._tables, own, strict=True)]
        parts = [loss.detach(), *map(pop_gradient, others), *(terms.rows.sum() for terms in own)]
        total, *rest = self._comm.start_all_reduce(parts)()
        summed |= zip(others, rest, strict=False)
        dense = [summed[p] for p in self._parameters]
        return Gradient(total, dense, [wait() for wait in coming], rest[len(others) :])

    def synchronise(self) -> None:
        """Give every worker the whole of each word table and of its state."""
        for each in self._tables:
            each.synchronise()

    @torch.no_grad()
    def update(self, gradient: Gradient, step: int, scale: float) -> None:
        """Take step number `step`, counted from 1, with the share `scale` of training left."""
        dense = dict(zip(self._parameters, self._clipped(gradient.dense), strict=True))
        for group in self._groups:
            weights = group["params"]
            warmth = min(1, (1 - scale) / group["warm_up"]) if group["warm_up"] else 1
            adamw(
                weights,
                [dense[p] for p in weights],
                [self._exp_avg[p] for p in weights],
                [self._exp_avg_sq[p] for p in weights],
                max_exp_avg_sqs=[],
                state_steps=[torch.full((), step - 1.0, device=p.device) for p in weights],
                lr=warmth * scale * group["lr"],
                weight_decay=group["weight_decay"],
                fused=all(p.is_contiguous() and dense[p].is_contiguous() for p in weights),
                **_ADAMW,
            )
        rate, epsilon = scale * self._settings.word_learning_rate, self._settings.word_epsilon
        for each, terms in zip(self._tables, gradient.tables, strict=True):
            with each.updating():
                self._comm.ops.adagrad(each.table.weight, each.squares, terms, rate, epsilon)

    def _clipped(self, dense: list[Tensor]) -> list[Tensor]:
        if not (limit := self._settings.max_gradient_norm):
            return dense
        factor = (limit / nn.utils.get_total_norm(dense)).clamp(max=1)
        return [part * factor for part in dense]

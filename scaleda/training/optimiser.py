"""Gradients summed over the workers, and the update: AdamW, and row-wise Adagrad for words."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from scaleda.ops.rows import adagrad
from scaleda.ops.tensors import can_use_kernels, to_array, to_tensor
from scaleda.ops.word_table import TableGradient, WordTable
from scaleda.training.distributed import Communicator
from scaleda.training.settings import TrainingSettings

_BETAS, _EPSILON = (0.9, 0.999), 1e-8


@dataclass(frozen=True)
class Gradient:
    """Of the whole global batch, and the same on every worker."""

    loss: Tensor
    dense: list[Tensor]  # one for each parameter
    tables: list[TableGradient]

    def is_finite(self) -> Tensor:
        parts = self.loss, *self.dense, *(table.rows for table in self.tables)
        return torch.stack([part.sum() for part in parts]).isfinite().all()


class Optimiser:
    """Not `torch.optim`, which has no row-wise update and takes seconds to import."""

    def __init__(self, model: nn.Module, settings: TrainingSettings, comm: Communicator) -> None:
        self._settings, self._comm = settings, comm
        self._parameters: list[Tensor] = [p for p in model.parameters() if p.requires_grad]
        self._tables = [module for module in model.modules() if isinstance(module, WordTable)]
        self._means = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._row_squares = [
            comm.share_table(t.weight.new_zeros(len(t.weight))) for t in self._tables
        ]
        for table in self._tables:
            table.weight = comm.share_table(table.weight)

    @property
    def state(self) -> dict[str, Tensor]:
        kinds = {"mean": self._means, "square": self._squares, "row_square": self._row_squares}
        return {f"{kind}.{i}": t for kind, tensors in kinds.items() for i, t in enumerate(tensors)}

    def gradient(self, loss: Tensor) -> Gradient:
        loss.backward()  # type: ignore[no-untyped-call]
        dense = [torch.zeros_like(p) if p.grad is None else p.grad for p in self._parameters]
        for parameter in self._parameters:
            parameter.grad = None
        tables = [
            self._comm.all_gather_gradient(t.pop_gradient(), i) for i, t in enumerate(self._tables)
        ]
        total, *summed = self._comm.all_reduce_many([loss.detach(), *dense])
        return Gradient(total, summed, tables)

    @torch.no_grad()
    def update(self, gradient: Gradient, step: int, scale: float) -> None:
        """Take step number `step`, from 1, at `scale` times the learning rates."""
        if self._parameters:
            self._adamw(gradient.dense, step, scale * self._settings.learning_rate)
        for table, squares, terms in zip(
            self._tables, self._row_squares, gradient.tables, strict=True
        ):
            with self._comm.own_terms(terms) as mine:
                _adagrad(table, squares, mine, scale * self._settings.word_learning_rate)

    def _adamw(self, grads: list[Tensor], step: int, rate: float) -> None:
        first, second = _BETAS
        torch._foreach_lerp_(self._means, grads, 1 - first)
        torch._foreach_lerp_(self._squares, torch._foreach_mul(grads, grads), 1 - second)
        spreads = torch._foreach_sqrt(self._squares)
        torch._foreach_add_(spreads, _EPSILON)
        if self._settings.weight_decay:
            torch._foreach_mul_(self._parameters, 1 - rate * self._settings.weight_decay)
        corrected = rate * (1 - second**step) ** 0.5 / (1 - first**step)
        torch._foreach_addcdiv_(self._parameters, self._means, spreads, -corrected)


def _adagrad(table: WordTable, squares: Tensor, gradient: TableGradient, rate: float) -> None:
    if can_use_kernels(squares):
        state = table.weight.numpy(), squares.numpy()
        adagrad(*state, *gradient.by_word(), to_array(gradient.rows), rate, _EPSILON)
        return
    words, rows = gradient.summed()
    ids = to_tensor(words, rows.device)
    seen = squares[ids] + torch.linalg.vector_norm(rows, dim=1).square() / rows.shape[1]
    squares[ids] = seen
    table.weight.index_add_(0, ids, rows.mul_((-rate / (seen.sqrt() + _EPSILON))[:, None]))

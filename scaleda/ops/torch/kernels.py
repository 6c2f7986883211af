"""The operations on a CPU's tensors, through the Numba kernels wherever those are faster."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from scaleda.arrays.dense import Array
from scaleda.arrays.ragged import Ragged
from scaleda.ops.base import Groups, Tree, Values
from scaleda.ops.cpu import CPU, adagrad, dirichlet, rows
from scaleda.ops.torch import gru
from scaleda.ops.torch.noise import KernelNoise, Noise
from scaleda.ops.torch.tensors import TorchOps
from scaleda.ops.torch.threads import run_on_threads
from scaleda.ops.torch.transfer import as_array, as_tensor, map_leaves
from scaleda.ops.word_table import TableGradient

_GROUP_WORK = 40  # a group's digammas and exps take as long as this many items


class KernelOps(TorchOps):
    """Tensors and arrays share their memory here, so uploads and downloads copy nothing."""

    shares_cores = False

    def stage(self, arrays: Tree) -> Callable[[], Tree]:
        return lambda: cast(Tree, map_leaves(as_tensor, np.ndarray, arrays))

    def download(self, values: Tree) -> Tree:
        return cast(Tree, map_leaves(as_array, Tensor, values))

    def _on_arrays(self, operation: Callable[..., Any], *arguments: Any) -> Any:
        """One of the NumPy back end's operations, with no gradient."""
        return self.upload(operation(*self.download(arguments)))

    def owners(self, offsets: Tensor, size: int) -> Tensor:
        return as_tensor(CPU.owners(as_array(offsets), size))

    def distinct(self, ids: Tensor, vocabulary_size: int) -> tuple[Tensor, Tensor]:
        return self._on_arrays(CPU.distinct, ids, vocabulary_size)

    def choose_lists(self, lists: Values, ids: Tensor) -> tuple[Tensor, Ragged, Tensor]:
        return self._on_arrays(CPU.choose_lists, lists, ids)

    def tfidf(self, bags: Values, idf: Tensor) -> Tensor:
        return self._on_arrays(CPU.tfidf, bags, idf)

    def segment_sum(self, rows: Tensor, offsets: Tensor, weights: Tensor) -> Tensor:
        return self.bag(rows, Ragged(cast(Any, offsets), self.arange(len(rows))), weights)

    def shifted_softmax(self, logits: Tensor, offsets: Tensor, shifts: Tensor) -> Tensor:
        if self.records_gradients:
            return super().shifted_softmax(logits, offsets, shifts)
        return self._on_arrays(CPU.shifted_softmax, logits, offsets, shifts)

    def digamma(self, a: Tensor) -> Tensor:
        return _Digamma.apply(a)  # type: ignore[no-untyped-call]

    def update_groups(self, logits: Tensor, groups: Groups, iterations: int) -> Tensor:
        return self.update_with_losses(logits, groups, iterations, self.arange(0))[0]

    def update_with_losses(
        self, logits: Tensor, groups: Groups, iterations: int, labels: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The kernel computes the losses at almost no extra cost."""
        constants = self.download(groups), iterations, as_array(labels)
        inputs = dirichlet.KernelInputs.of(as_array(logits), *constants)
        keep_all = logits.requires_grad and self.records_gradients
        return _Updates.apply(logits, inputs, keep_all)  # type: ignore[no-untyped-call]

    def gru(self, layer: nn.GRU, vectors: Tensor, sequences: gru.Sequences) -> Tensor:
        return gru.fused(layer, vectors, sequences)

    def noise(self, seed: int) -> Noise:
        return KernelNoise(self, seed)

    def sum_by_word(self, gradient: TableGradient, vocabulary_size: int) -> tuple[Tensor, Tensor]:
        words, offsets, sources, weights = self.upload(_sorted(gradient))
        return words, self.bag(gradient.rows, Ragged(offsets, sources), weights)

    def adagrad(
        self, table: Tensor, squares: Tensor, gradient: TableGradient, rate: float, epsilon: float
    ) -> None:
        words, *terms = _sorted(gradient)
        state = table.numpy(), squares.numpy()
        adagrad.adagrad(*state, words, tuple(terms), as_array(gradient.rows), rate, epsilon)


def _sorted(gradient: TableGradient) -> tuple[Any, ...]:
    words, sources = (each.numpy().astype(np.int32) for each in (gradient.words, gradient.sources))
    return adagrad.sort_by_word(words, sources, as_array(gradient.weights))


class _Updates(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, logits: Tensor, inputs: dirichlet.KernelInputs, keep_all: bool
    ) -> tuple[Tensor, Tensor]:
        kept = inputs.iterations if keep_all else 1
        history = np.empty((len(inputs.prior), kept, logits.shape[1]))
        losses = np.empty(len(inputs.labels), np.float32)
        kernels = dirichlet.forward, dirichlet.forward_threaded
        run_on_threads(*kernels, _work(inputs), inputs, history, losses)
        ctx.saved = inputs, history
        return as_tensor(history[:, -1].astype(np.float32)), as_tensor(losses)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None, None]:
        inputs, history = ctx.saved
        grad_logits = np.empty_like(inputs.logits)
        kernels = dirichlet.backward, dirichlet.backward_threaded
        run_on_threads(*kernels, _work(inputs), inputs, history, *map(as_array, grads), grad_logits)
        return as_tensor(grad_logits), None, None


class _Digamma(torch.autograd.Function):
    """PyTorch's own takes as long as all iterations of the kernel."""

    @staticmethod
    def forward(ctx: Any, a: Tensor) -> Tensor:
        ctx.saved = as_array(a)
        return as_tensor(CPU.digamma(ctx.saved))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Tensor:
        return grads[0] * as_tensor(rows.polygamma(ctx.saved, True))


def _work(inputs: dirichlet.KernelInputs) -> Array:
    items: Array = inputs.offsets + _GROUP_WORK * np.arange(len(inputs.offsets))
    return items * int(inputs.logits.shape[1] * inputs.iterations)

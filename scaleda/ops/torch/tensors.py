"""The operations as plain PyTorch, for any device, and those that only training or TAM needs."""

import pkgutil
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scaleda.arrays.ragged import Ragged
from scaleda.ops.base import Groups, Ops, Tree, Values
from scaleda.ops.torch import gru
from scaleda.ops.torch.noise import Noise
from scaleda.ops.torch.transfer import Transfers, as_tensor, map_leaves
from scaleda.ops.word_table import TableGradient


class TorchOps(Ops):
    """No operation here copies to or from the host, or asks for a tensor's value."""

    xp, shares_cores = torch, True

    def __init__(self, device: str) -> None:
        self.device, self.has_bfloat16 = torch.device(device), False
        if self.device.type == "cuda":
            self.device = torch.empty(0, device=device).device  # with its number, for other threads
            self.has_bfloat16 = torch.cuda.get_device_capability(self.device) >= (8, 0)
        self._transfers = Transfers(self.device)

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name(f"{__package__}:torch_backend"), (str(self.device),)

    def put(self, arrays: Tree, trainable: bool = False) -> Tree:
        def put_one(array: Any) -> Tensor:
            return as_tensor(array).to(self.device).requires_grad_(trainable)

        return cast(Tree, map_leaves(put_one, np.ndarray, arrays))

    def stage(self, arrays: Tree) -> Callable[[], Tree]:
        """The host's half of `upload`, for any thread. Calling the result does the rest."""
        return self._transfers.stage(arrays)

    def upload(self, arrays: Tree) -> Tree:
        return self.stage(arrays)()

    def download(self, values: Tree) -> Tree:
        return cast(Tree, self._transfers.download(values))

    def no_grad(self) -> AbstractContextManager[Any]:
        return torch.no_grad()

    @property
    def records_gradients(self) -> bool:
        return torch.is_grad_enabled()

    def autocast(self) -> AbstractContextManager[Any]:
        """A block in which matrix products have 16 bits, on a GPU that is built for bfloat16."""
        if not self.has_bfloat16:
            return nullcontext()
        return torch.autocast(self.device.type, torch.bfloat16)

    def take(self, rows: Tensor, ids: Tensor) -> Tensor:
        return rows.index_select(0, ids)

    def owners(self, offsets: Tensor, size: int) -> Tensor:
        return torch.searchsorted(offsets[1:], self.arange(size), right=True)

    def distinct(self, ids: Tensor, vocabulary_size: int) -> tuple[Tensor, Tensor]:
        """Their number is not known on the host, so unused ids pad them to the most it can be."""
        is_absent = ids.new_ones(vocabulary_size, dtype=torch.uint8).index_fill_(0, ids.long(), 0)
        places = (1 - is_absent).cumsum(0).index_select(0, ids) - 1
        return is_absent.argsort(stable=True)[: len(ids)], places

    def choose_lists(self, lists: Values, ids: Tensor) -> tuple[Tensor, Ragged, Tensor]:
        """The length of fewer lists is not known on the host, so this takes them all."""
        return self.arange(len(lists)), lists, ids

    def bincount(self, ids: Tensor, weights: Tensor, size: int) -> Tensor:
        return weights.new_zeros(size).index_add(0, ids, weights)

    def tfidf(self, bags: Values, idf: Tensor) -> Tensor:
        weights: Tensor = self.log_counts(bags) * self.take(idf, bags.ids)
        owners = self.owners(bags.offsets, len(weights))
        lengths = self.bincount(owners, weights.square(), len(bags.lists)).sqrt()
        return weights / self.take(lengths.clamp(min=1e-30), owners)

    def bag(self, table: Tensor, lists: Values, weights: Tensor, first: Values = None) -> Tensor:
        if first is not None:
            table = torch.cat([first, table[len(first) :]])
        return functional.embedding_bag(
            lists.values.long(),
            table,
            lists.offsets,
            mode="sum",
            per_sample_weights=weights.to(table.dtype),
            include_last_offset=True,
        ).to(weights.dtype)

    def dense(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """Only a training step has 16 bits, so that answers agree with those of a CPU."""
        with self.autocast() if self.records_gradients else nullcontext():
            return functional.linear(x, weight, bias).to(bias.dtype)

    def segment_sum(self, rows: Tensor, offsets: Tensor, weights: Tensor) -> Tensor:
        """It adds in float64, since a sum over many thousands of rows would lose digits."""
        sums = rows.new_zeros(len(offsets) - 1, rows.shape[1], dtype=torch.float64)
        terms = rows * weights[:, None].double()
        return sums.index_add(0, self.owners(offsets, len(rows)), terms).to(rows.dtype)

    def softmax(self, logits: Tensor) -> Tensor:
        return logits.softmax(1)

    def shifted_softmax(self, logits: Tensor, offsets: Tensor, shifts: Tensor) -> Tensor:
        return (logits + self.take(shifts, self.owners(offsets, len(logits)))).softmax(1)

    def sigmoid(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def digamma(self, a: Tensor) -> Tensor:
        return a.digamma()

    def update_with_losses(
        self, logits: Tensor, groups: Groups, iterations: int, labels: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The result of `update_groups`, and each item's cross-entropy with its label."""
        losses = functional.cross_entropy(logits, labels, reduction="none")
        return self.update_groups(logits, groups, iterations), losses

    def gru(self, layer: nn.GRU, vectors: Tensor, sequences: gru.Sequences) -> Tensor:
        """(M, 2H) the states of a bidirectional GRU, given the vectors of the sequences' words."""
        return gru.packed(layer, vectors, sequences)

    def noise(self, seed: int) -> Noise:
        """The randomness of one training step."""
        return Noise(self, seed)

    def sum_by_word(self, gradient: TableGradient, vocabulary_size: int) -> tuple[Tensor, Tensor]:
        """The `distinct` words of a gradient, and the sum of each one's terms.

        This is the backward pass of `bag`, which divides a common word's terms among many threads.
        """
        words, places = self.distinct(gradient.words, vocabulary_size)
        rows = gradient.rows.new_zeros(len(words), gradient.rows.shape[1])
        if not len(words):
            return words, rows
        offsets = torch.searchsorted(gradient.sources, self.arange(len(gradient.rows) + 1))
        with torch.enable_grad():
            lists = Ragged(cast(Any, offsets), cast(Any, places))
            sums = self.bag(rows.requires_grad_(), lists, gradient.weights)
        return words, torch.autograd.grad(sums, rows, gradient.rows)[0]

    def adagrad(
        self, table: Tensor, squares: Tensor, gradient: TableGradient, rate: float, epsilon: float
    ) -> None:
        """Take a step of Adagrad in place, with one sum of `squares` for each row of the table."""
        words, rows = self.sum_by_word(gradient, len(table))
        squares.index_add_(0, words, torch.linalg.vector_norm(rows, dim=1) ** 2 / rows.shape[1])
        steps = -rate / (self.take(squares, words).sqrt() + epsilon)
        table.index_add_(0, words, rows.mul_(steps[:, None]))

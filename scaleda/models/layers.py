"""Layers whose training does not depend on how a batch is divided among workers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor, nn
from torch.nn import functional

from scaleda.data.hashing import mix, uniform
from scaleda.data.ragged import Array, Ragged
from scaleda.models.bags import Bags
from scaleda.models.tensors import to_tensor

_MASKS = 64


class WordTable(nn.Module):
    """A row per word. The trainer exchanges and updates only the rows that a step read."""

    weight: Tensor

    def __init__(self, words: int, width: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(words, width))
        self._read: tuple[Array, Tensor] | None = None

    def forward(self, distinct: Array) -> Tensor:
        """The rows of some distinct words. A training step may ask once."""
        rows = self.weight.index_select(0, to_tensor(distinct, self.weight.device))
        if torch.is_grad_enabled():
            self._read = distinct, rows.requires_grad_()
        return rows

    def pop_gradient(self) -> tuple[Array, Tensor]:
        """The words that the step read, and the gradient of their rows."""
        read, self._read = self._read, None
        if read is None or read[1].grad is None:
            return np.zeros(0, np.int64), self.weight[:0].clone()
        return read[0], read[1].grad


def weighted_sums(rows: Tensor, bags: Bags, weights: Array) -> Tensor:
    """(N, D) from the rows (U, D) of the distinct words, and a weight for each entry."""
    entries, offsets, factors = (
        to_tensor(a, rows.device) for a in (bags.entries, bags.offsets, weights)
    )
    return functional.embedding_bag(
        entries, rows, offsets, mode="sum", per_sample_weights=factors, include_last_offset=True
    )


@dataclass(frozen=True)
class Noise:
    """Randomness that follows from the step and each row's identity, not from its place."""

    seed: int
    keys: Array  # one for each row

    def dropout(self, x: Tensor, share: float, layer: int) -> Tensor:
        """Each row picks one of the step's masks, which is far faster than a draw per number."""
        if share == 0:
            return x
        masks = np.random.default_rng([self.seed, layer]).random((_MASKS, x.shape[1]), np.float32)
        scaled = to_tensor((masks >= share) / np.float32(1 - share), x.device).to(x.dtype)
        picks = mix(self.keys, self.seed + layer) % np.uint64(_MASKS)
        return x * scaled.index_select(0, to_tensor(picks.astype(np.int64), x.device))

    def uniform(self, width: int, layer: int) -> Array:
        """(rows, width) in [0, 1)."""
        return uniform(mix(self.keys, self.seed + layer)[:, None], np.arange(width))

    def normal(self, width: int, layer: int) -> Array:
        draws: Array = ndtri(self.uniform(width, layer).clip(min=1e-12)).astype(np.float32)
        return draws

    def thin(self, lists: Ragged, share: float | Array, layer: int) -> Ragged:
        """Delete a share of each row's list; the share may differ between rows."""
        keys = np.repeat(mix(self.keys, self.seed + layer), lists.lengths)
        shares = np.repeat(np.broadcast_to(share, len(lists)), lists.lengths)
        return lists.filter(uniform(keys, lists.positions) >= shares)


class BatchNorm(nn.Module):
    """Batch norm whose statistics, and their gradients, span all workers."""

    mean: Tensor
    variance: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("variance", torch.ones(width))

    def forward(self, x: Tensor, total: Callable[[Tensor], Tensor] | None) -> Tensor:
        """Without a `total` to sum over the workers, by the running statistics."""
        mean, variance = self.mean, self.variance
        if total:
            moments = torch.stack([torch.ones_like(x), x, x.square()]).sum(1)
            count, first, second = _Total.apply(moments, total)  # type: ignore[no-untyped-call]
            mean = first / count.clamp(min=1)
            variance = (second / count.clamp(min=1) - mean.square()).clamp(min=0)
            self.mean.lerp_(mean.detach(), 0.1)
            self.variance.lerp_(variance.detach(), 0.1)
        return (x - mean) * (variance + 1e-5).rsqrt() * self.weight + self.bias


class _Total(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, total: Callable[[Tensor], Tensor]) -> Tensor:
        ctx.total = total
        return total(x).clone()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        return ctx.total(grads[0].contiguous()), None


class HostArray(nn.Module):
    """Numbers that are saved with the weights, but stay on the host, where batches are prepared."""

    def __init__(self, values: Array) -> None:
        super().__init__()
        self.values = values

    def get_extra_state(self) -> Tensor:
        return torch.from_numpy(self.values)

    def set_extra_state(self, state: Tensor) -> None:
        self.values = state.cpu().numpy()

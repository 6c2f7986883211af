"""Layers whose training does not depend on how a batch is divided among workers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor, nn

from scaleda.data.hashing import mix, uniform
from scaleda.data.ragged import Array, Ragged
from scaleda.models.kernels import rows
from scaleda.models.tensors import has_kernels, to_array, to_tensor

_MASKS = 64


class Caching(nn.Module):
    """Keeps a tensor that follows from its weights, for as long as it is only evaluated."""

    def __init__(self) -> None:
        super().__init__()
        self._cache: list[Tensor] = []

    def cached(self, make: Callable[[], Tensor], device: torch.device) -> Tensor:
        if self.training or not self._cache:
            self._cache = [make()]
        self._cache = [self._cache[0].to(device)]
        return self._cache[0]

    def train(self, mode: bool = True) -> Self:
        self._cache = []
        return super().train(mode)

    def _load_from_state_dict(self, *arguments: Any) -> None:
        self._cache = []
        super()._load_from_state_dict(*arguments)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cache": []}


@dataclass(frozen=True)
class Noise:
    """Randomness that follows from the step and each row's identity, not from its place."""

    seed: int
    keys: Array  # one for each row

    def dropout(self, x: Tensor, share: float, layer: int, relu: bool = False) -> Tensor:
        """Each row picks one of the step's masks, which is far faster than a draw per number."""
        if share == 0:
            return x.relu() if relu else x
        draws = np.random.default_rng([self.seed, layer]).random((_MASKS, x.shape[1]), np.float32)
        masks = (draws >= share) / np.float32(1 - share)
        picks = (mix(self.keys, self.seed + layer) % np.uint64(_MASKS)).astype(np.int64)
        if has_kernels(x):
            return _Masked.apply(x, masks, picks, relu)  # type: ignore[no-untyped-call,no-any-return]
        factors = to_tensor(masks, x.device).to(x.dtype).index_select(0, to_tensor(picks, x.device))
        return (x.relu() if relu else x) * factors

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


class _Masked(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, masks: Array, picks: Array, relu: bool) -> Tensor:
        values = to_array(x)
        masked = rows.mask(values, values if relu else None, masks, picks)
        ctx.saved = masked if relu else None, masks, picks
        return torch.from_numpy(masked)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None, None, None]:
        return torch.from_numpy(rows.mask(to_array(grads[0]), *ctx.saved)), None, None, None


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

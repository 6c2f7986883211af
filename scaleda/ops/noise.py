"""Dropout and other randomness that does not depend on how a batch is divided among workers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor

from scaleda.arrays.dense import Array
from scaleda.arrays.hashing import splitmix64, uniform
from scaleda.arrays.ragged import Ragged
from scaleda.ops import rows
from scaleda.ops.tensors import can_use_kernels, to_array, to_tensor

_MASKS = 64


@dataclass(frozen=True)
class KeyedNoise:
    """Randomness that follows from the step and each row's identity, not from its place."""

    seed: int
    keys: Array  # one for each row

    def dropout(self, x: Tensor, share: float, layer: int, relu: bool = False) -> Tensor:
        """Apply dropout, after a ReLU if asked.

        Each row picks one of the step's masks, which is far faster than a draw for each number.
        """
        if share == 0:
            return x.relu() if relu else x
        draws = np.random.default_rng([self.seed, layer]).random((_MASKS, x.shape[1]), np.float32)
        masks = (draws >= share) / np.float32(1 - share)
        picks = (splitmix64(self.keys, self.seed + layer) % np.uint64(_MASKS)).astype(np.int64)
        if can_use_kernels(x):
            return _Masked.apply(x, masks, picks, relu)  # type: ignore[no-untyped-call]
        factors = to_tensor(masks, x.device).to(x.dtype).index_select(0, to_tensor(picks, x.device))
        return (x.relu() if relu else x) * factors

    def uniform(self, width: int, layer: int) -> Array:
        """(rows, width) numbers that are uniform in [0, 1)."""
        return uniform(splitmix64(self.keys, self.seed + layer)[:, None], np.arange(width))

    def normal(self, width: int, layer: int) -> Array:
        """(rows, width) standard normal numbers."""
        draws: Array = ndtri(self.uniform(width, layer).clip(min=1e-12)).astype(np.float32)
        return draws

    def drop_values(self, lists: Ragged, share: float | Array, layer: int) -> Ragged:
        """Delete a share of each row's list; the share may differ between rows."""
        keys = np.repeat(splitmix64(self.keys, self.seed + layer), lists.lengths)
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

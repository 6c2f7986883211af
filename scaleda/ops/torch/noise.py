"""The randomness of a training step, which follows from each row's key and not from its place.

So it does not depend on how a step is divided among the workers.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from scaleda.arrays import hashing
from scaleda.arrays.bags import BagsOfWords
from scaleda.arrays.dense import Array
from scaleda.ops.base import Ops
from scaleda.ops.cpu import rows
from scaleda.ops.torch.transfer import as_array, as_tensor

_MASKS = 64  # each row picks one, which is far faster than a draw for each number


@dataclass(frozen=True)
class Noise:
    """The noise of the step with this `seed`. Each use within a step has its own `layer`."""

    ops: Ops
    seed: int

    def drop_words(self, bags: BagsOfWords, keys: Any, share: float) -> BagsOfWords:
        """Leave out a share of each row's words. They may keep their place, with a count of 0."""
        owners = self.ops.owners(bags.offsets, len(bags.ids))
        draws = _uniform(_splitmix64(keys, self.seed).index_select(0, owners), bags.ids)
        return replace(bags, counts=bags.counts * (draws >= share))

    def dropout(self, x: Tensor, keys: Any, share: float, layer: int, relu: bool = False) -> Tensor:
        """Apply dropout to each row, after a ReLU if asked."""
        x = x.relu() if relu else x
        if not share:
            return x
        masks = self._draws(self.ops.arange(_MASKS), x.shape[1], layer) >= share
        picks = _splitmix64(keys, self.seed + layer) & (_MASKS - 1)
        return x * (masks / (1 - share)).index_select(0, picks)

    def normal(self, keys: Any, width: int, layer: int) -> Tensor:
        """(rows, width) standard normal numbers."""
        draws: Tensor = torch.special.ndtri(self._draws(keys, width, layer).clamp(min=1e-12))
        return draws.float()

    def _draws(self, keys: Tensor, width: int, layer: int) -> Tensor:
        return _uniform(_splitmix64(keys, self.seed + layer)[:, None], self.ops.arange(width))


class KernelNoise(Noise):
    """The faster form for a CPU, in which dropped words are gone and so cost nothing."""

    def drop_words(self, bags: BagsOfWords, keys: Any, share: float) -> BagsOfWords:
        own = self.ops.download(bags)
        return self.ops.upload(own.drop(share, hashing.splitmix64(_unsigned(keys), self.seed)))

    def dropout(self, x: Tensor, keys: Any, share: float, layer: int, relu: bool = False) -> Tensor:
        """The masks come from NumPy's generator, with which stored checkpoints were begun."""
        if not share:
            return super().dropout(x, keys, share, layer, relu)
        draws = np.random.default_rng([self.seed, layer]).random((_MASKS, x.shape[1]), np.float32)
        picks = hashing.splitmix64(_unsigned(keys), self.seed + layer).view(np.int64) & (_MASKS - 1)
        return _Masked.apply(x, (draws >= share) / np.float32(1 - share), picks, relu)  # type: ignore[no-untyped-call]


class _Masked(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, masks: Array, picks: Array, relu: bool) -> Tensor:
        values = as_array(x)
        masked = rows.mask(values, values if relu else None, masks, picks)
        ctx.saved = masked if relu else None, masks, picks
        return as_tensor(masked)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None, None, None]:
        return as_tensor(rows.mask(as_array(grads[0]), *ctx.saved)), None, None, None


def _unsigned(keys: Tensor) -> Array:
    return as_array(keys).view(np.uint64)


def _splitmix64(keys: Tensor, salt: Any) -> Tensor:
    """`hashing.splitmix64` in signed integers, whose sums and products have the same bits."""
    if isinstance(salt, int):
        z = keys + _signed(salt * int(hashing.GAMMA))
    else:
        z = keys + salt * _signed(int(hashing.GAMMA))
    for shift, factor in zip(hashing.SHIFTS, hashing.FACTORS, strict=False):
        z = (z ^ _shifted(z, int(shift))) * _signed(int(factor))
    return z ^ _shifted(z, int(hashing.SHIFTS[-1]))


def _uniform(keys: Tensor, salt: Any) -> Tensor:
    return _shifted(_splitmix64(keys, salt), 11).double() * 2.0**-53


def _shifted(z: Tensor, bits: int) -> Tensor:
    """Shifted to the right, with zeros and not the sign coming in."""
    return (z >> bits) & ((1 << 64 - bits) - 1)


def _signed(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63

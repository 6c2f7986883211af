"""Layers whose training does not depend on how a batch is divided among workers."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from scaleda.data.hashing import mix
from scaleda.data.ragged import Array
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


class HostArray(nn.Module):
    """Numbers that are saved with the weights, but stay on the host, where batches are prepared."""

    def __init__(self, values: Array) -> None:
        super().__init__()
        self.values = values

    def get_extra_state(self) -> Tensor:
        return torch.from_numpy(self.values)

    def set_extra_state(self, state: Tensor) -> None:
        self.values = state.cpu().numpy()

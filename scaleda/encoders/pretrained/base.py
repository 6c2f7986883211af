"""The interface of a pretrained network, which serves both embedding and fine-tuning."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from scaleda.arrays.dense import Array
from scaleda.arrays.ragged import Ragged
from scaleda.batching.plan import pack
from scaleda.ops.tensors import to_array, to_tensor

_GPU_CHUNKS = 8  # so many times as much goes through a GPU at once


class PretrainedNetwork(nn.Module, ABC):
    """Gives a vector to each text or picture, which it reads as one or several pieces.

    It always stays in evaluation mode. With no dropout and with fixed batch statistics, an item's
    vector and gradient depend neither on its batch nor on its worker.
    """

    EXAMPLES: ClassVar[int]  # about how many rows fine-tuning should meet, over all epochs
    CHUNK_COST: ClassVar[int]  # that goes through the network at once on a CPU
    HELD_COST: ClassVar[int]  # whose activations training may keep for the backward pass

    length: int  # of its vectors

    @abstractmethod
    def __init__(self, folder: Path) -> None:
        """Load what `export` or `save` wrote."""
        super().__init__()

    @classmethod
    def load(cls, folder: Path) -> Self:
        """The network in a folder. PyTorch's random numbers stay as they were."""
        with torch.random.fork_rng(devices=[]):
            return cls(folder)

    @staticmethod
    @abstractmethod
    def export(name: str, folder: Path, prompt: str | None) -> None:
        """Download a network, and save it in `folder` with all that it needs."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write the present weights over those in a copy of the folder that it was loaded from."""

    def quantise(self, folder: Path) -> None:
        """Add a form with 8-bit weights to a copy of its folder, if it has such a form."""

    @abstractmethod
    def pieces(self, items: list[bytes]) -> tuple[list[Any], Array, Array]:
        """The pieces to read, the item of each, and the cost of each, such as its tokens."""

    @abstractmethod
    def prepare(self, pieces: list[Any]) -> Any:
        """The input of `run` for some pieces, on the network's device."""

    @abstractmethod
    def run(self, prepared: Any) -> Tensor:
        """One vector for each piece."""

    @property
    def device(self) -> torch.device:
        """Where the weights are."""
        return next(self.parameters()).device

    def train(self, mode: bool = True) -> "PretrainedNetwork":
        return super().train(False)

    @torch.no_grad()
    def embed(self, items: Ragged, device: str) -> Array:
        """`forward` on a device, without TF32, so that a GPU's vectors agree with a CPU's."""
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return to_array(self.to(device)(items))

    def forward(self, items: Ragged) -> Tensor:
        """(N, length) the mean of each item's pieces, weighted by their cost; zeros if it has none.

        Pieces of similar cost go through the network together. Beyond `HELD_COST`, training keeps
        only their vectors, and computes their activations again during the backward pass, so that
        memory does not grow with the size of a group (gradient caching; Gao and others, 2021).
        """
        pieces, owners, costs = self.pieces(items.to_bytes())
        vectors = torch.zeros(len(items), self.length, device=self.device)
        if not pieces:
            return vectors
        budget = self.CHUNK_COST * (1 if vectors.is_cpu else _GPU_CHUNKS)
        order, parts = np.argsort(-costs, kind="stable"), []
        left = costs.sum() if torch.is_grad_enabled() else 0
        for chunk in np.split(order, pack(costs[order].clip(max=budget), budget)[1:-1]):
            prepared = self.prepare([pieces[i] for i in chunk])
            is_held, left = left <= self.HELD_COST, left - costs[chunk].sum()
            parts.append(
                self.run(prepared)
                if is_held
                else checkpoint(self.run, prepared, use_reentrant=False)
            )
        shares = (costs / np.bincount(owners, costs)[owners]).astype(np.float32)
        weighted = torch.cat(parts).float() * to_tensor(shares[order, None], self.device)
        return vectors.index_add(0, to_tensor(owners[order], self.device), weighted)

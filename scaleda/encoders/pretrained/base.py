"""The interface of a pretrained network, which serves both embedding and fine-tuning."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from scaleda.arrays.dense import Array
from scaleda.arrays.ragged import Ragged
from scaleda.ops.base import Values
from scaleda.ops.torch import torch_backend
from scaleda.ops.torch.precision import without_tf32
from scaleda.threads import ahead


@dataclass(frozen=True)
class Chunk:
    """Some pieces of similar cost, which go through the network together."""

    inputs: Any  # of `run`
    owners: Values  # the item of each piece
    shares: Values  # of each piece in its item's vector
    cost: int  # such as their tokens


class PretrainedNetwork(nn.Module, ABC):
    """Gives a vector to each text or picture, which it reads as one or several pieces.

    It always stays in evaluation mode. With no dropout and with fixed batch statistics, an item's
    vector and gradient depend neither on its batch nor on its worker.
    """

    EXAMPLES: ClassVar[int]  # about how many rows fine-tuning should meet, over all epochs
    CHUNK_COST: ClassVar[int]  # that goes through the network at once on a CPU
    GPU_CHUNK_COST: ClassVar[int]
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
    def cut(self, items: list[bytes], most: int) -> Iterator[Chunk]:
        """The pieces of the items as NumPy arrays, in chunks that cost about `most`."""

    @abstractmethod
    def run(self, inputs: Any) -> Tensor:
        """One vector for each piece."""

    @property
    def device(self) -> torch.device:
        """Where the weights are."""
        return next(self.parameters()).device

    def train(self, mode: bool = True) -> "PretrainedNetwork":
        return super().train(False)

    def chunks(self, items: Ragged) -> Iterator[Chunk]:
        """The items, cut into chunks that suit the network's device."""
        is_cpu = self.device.type == "cpu"
        return self.cut(items.to_bytes(), self.CHUNK_COST if is_cpu else self.GPU_CHUNK_COST)

    @torch.no_grad()
    def embed(self, items: Ragged, device: str, in_16_bits: bool = True) -> Array:
        """(N, length) the items' vectors. While a GPU works, the next chunks are being cut.

        Unless it may work `in_16_bits`, its vectors agree with those of a CPU.
        """
        ops = torch_backend(device)
        staged = map(ops.stage, self.to(ops.device).chunks(items))
        uploads = staged if device == "cpu" else ahead(staged)
        with ops.autocast() if in_16_bits else without_tf32():
            vectors: Array = ops.download(self((upload() for upload in uploads), len(items)))
        return vectors

    def forward(self, chunks: Iterable[Chunk], count: int) -> Tensor:
        """(count, length) the mean of each item's pieces; zeros if it has none.

        Beyond `HELD_COST`, training keeps only the pieces' vectors, and computes their activations
        again during the backward pass, so that memory does not grow with the size of a group
        (gradient caching; Gao and others, 2021).
        """
        vectors, held = torch.zeros(count, self.length, device=self.device), 0
        for chunk in chunks:
            if torch.is_grad_enabled() and (held := held + chunk.cost) > self.HELD_COST:
                found = checkpoint(self.run, chunk.inputs, use_reentrant=False)
            else:
                found = self.run(chunk.inputs)
            vectors.index_add_(0, chunk.owners, found.float() * chunk.shares[:, None])
        return vectors

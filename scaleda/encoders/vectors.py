"""The encoder of vectors, whether they come from the user or from a pretrained embedder."""

from typing import Any, Self

import torch
from torch import Tensor

from scaleda.arrays.dense import Array
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats
from scaleda.encoders.base import Encoder
from scaleda.ops.tensors import to_tensor


class VectorEncoder(Encoder):
    """Standardises each feature, by its mean and spread in the training data."""

    INPUT = "vector"
    centre: Tensor
    scale: Tensor

    def __init__(self, settings: Any, stats: DatasetStats) -> None:
        super().__init__(settings, stats)
        self.width = stats.vector_length
        self.register_buffer("centre", torch.zeros(self.width))
        self.register_buffer("scale", torch.ones(self.width))

    @staticmethod
    def is_used(stats: DatasetStats) -> bool:
        return stats.vector_length > 0

    def initialise(self, sample: Batch, vocabulary: Any, seed: int) -> None:
        spread, centre = torch.std_mean(torch.from_numpy(sample.vectors), 0, correction=0)
        self.centre.copy_(centre)
        floor = spread.median() / 10  # a nearly constant feature is not blown up
        self.scale.copy_(torch.where(spread > 0, 1 / spread.maximum(floor), 0))

    def inherit(self, old: Self, words: Array) -> None:
        self.load_state_dict(old.state_dict())

    def forward(self, batch: Batch, seed: int | None) -> Tensor:
        vectors = to_tensor(batch.vectors, self.centre.device)
        return torch.addcmul(-self.centre * self.scale, vectors, self.scale)

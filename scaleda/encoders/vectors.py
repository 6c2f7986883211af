"""The encoder of vectors, whether they come from the user or from a pretrained embedder."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from scaleda.arrays.dense import Array
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats
from scaleda.encoders.base import Encoder
from scaleda.encoders.settings import VectorSettings
from scaleda.ops.tensors import to_tensor


class VectorEncoder(Encoder):
    """Standardises each feature, by its mean and spread in the training data.

    A part of an item that is blank comes as zeros, and stays at zero, which is the mean.
    """

    INPUT = "vector"
    centre: Tensor
    scale: Tensor

    def __init__(self, settings: VectorSettings, stats: DatasetStats) -> None:
        super().__init__(settings, stats)
        self.width, self._weight = stats.vector_length, settings.vector_weight
        self._parts = list(stats.vector_parts.values()) or [self.width]
        self._may_be_blank = stats.has_text or len(self._parts) > 1
        self.register_buffer("centre", torch.zeros(self.width))
        self.register_buffer("scale", torch.ones(self.width))

    @staticmethod
    def is_used(settings: Any, stats: DatasetStats) -> bool:
        return stats.vector_length > 0

    def initialise(self, sample: Batch, vocabulary: Any, seed: int) -> None:
        tensors = torch.as_tensor(sample.vectors), self.centre, self.scale
        for part, centre, scale in zip(
            *(torch.split(t, self._parts, -1) for t in tensors), strict=True
        ):
            if len(known := part[part.any(1)] if self._may_be_blank else part):
                spread, centre[:] = torch.std_mean(known, 0, correction=0)
                floor = spread.median() / 10  # a nearly constant feature is not blown up
                gain = 1 if self._weight is None else self._weight / len(spread) ** 0.5
                scale[:] = torch.where(spread > 0, gain / spread.maximum(floor), 0)

    def inherit(self, old: Self, words: Array) -> None:
        self.load_state_dict(old.state_dict())

    def forward(self, batch: Batch, seed: int | None) -> Tensor:
        vectors = to_tensor(batch.vectors, self.centre.device)
        features = torch.addcmul(-self.centre * self.scale, vectors, self.scale)
        if not self._may_be_blank:
            return features
        parts = zip(*(torch.split(t, self._parts, 1) for t in (features, vectors)), strict=True)
        return torch.cat([each * part.any(1, keepdim=True) for each, part in parts], 1)


def standardised_vectors(sample: Batch, stats: DatasetStats) -> Array:
    """(N, D) the sample's vectors, standardised by their own mean and spread."""
    if not sample.vectors.size:
        return sample.vectors
    encoder = VectorEncoder(VectorSettings(), stats)
    encoder.initialise(sample, None, 0)
    return np.asarray(encoder(sample, None))

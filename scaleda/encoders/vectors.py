"""The encoder of vectors, whether they come from the user or from a pretrained embedder."""

from itertools import accumulate, pairwise, starmap
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from scaleda.arrays.dense import Array
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats
from scaleda.encoders.base import Encoder
from scaleda.encoders.settings import VectorSettings
from scaleda.ops.base import Values

if TYPE_CHECKING:
    from scaleda.ops.torch.noise import Noise


class VectorEncoder(Encoder):
    """Standardises each feature, by its mean and spread in the training data.

    A part of an item that is blank comes as zeros, and stays at zero, which is the mean.
    """

    INPUT = "vector"

    def __init__(self, settings: VectorSettings, stats: DatasetStats) -> None:
        self.width, self._weight = stats.vector_length, settings.vector_weight
        ends = accumulate(stats.vector_parts.values() or [self.width], initial=0)
        self._parts = tuple(starmap(slice, pairwise(ends)))
        self._is_for_scoring = stats.has_text or len(self._parts) > 1
        self.centre: Values = np.zeros(self.width, np.float32)
        self.scale: Values = np.ones(self.width, np.float32)

    @staticmethod
    def is_used(settings: Any, stats: DatasetStats) -> bool:
        return stats.vector_length > 0

    def read(self, batch: Batch) -> Array:
        return batch.vectors

    def __call__(self, batch: Batch, noise: "Noise | None") -> Values:
        vectors: Values = batch.inputs[self.INPUT]
        features = vectors - self.centre
        features *= self.scale
        for part in self._parts if self._is_for_scoring else ():
            features[:, part] *= vectors[:, part].any(1)[:, None]
        return features

    def initialise(self, sample: Batch, vocabulary: Any, seed: int) -> None:
        for part in self._parts:
            vectors = sample.vectors[:, part]
            if len(known := vectors[vectors.any(1)] if self._is_for_scoring else vectors):
                self.centre[part] = known.mean(0, float)
                centred = known - self.centre[part]
                spread = np.sqrt(np.einsum("nd,nd->d", centred, centred, dtype=float) / len(known))
                # A nearly constant feature is not blown up.
                floor = max(np.quantile(spread, 0.5, method="lower") / 10, 1e-30)
                gain = 1 if self._weight is None else self._weight / len(spread) ** 0.5
                self.scale[part] = np.where(spread > 0, gain / spread.clip(floor), 0)

    def inherit(self, old: Self, words: Array) -> None:
        self.load_state_dict(old.state_dict())


def standardised_vectors(sample: Batch, stats: DatasetStats) -> Array:
    """(N, D) the sample's vectors, standardised by their own mean and spread."""
    if not sample.vectors.size:
        return sample.vectors
    encoder = VectorEncoder(VectorSettings(), stats)
    encoder.initialise(sample, None, 0)
    return encoder.features_of(sample)

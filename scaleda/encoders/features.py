"""The encoder of the categories and numbers that stand beside a text."""

from typing import TYPE_CHECKING, Any, Self

from scaleda.arrays.dense import Array
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats
from scaleda.encoders.base import Encoder
from scaleda.encoders.settings import FeatureSettings
from scaleda.ops.base import Values

if TYPE_CHECKING:
    from scaleda.ops.torch.noise import Noise


class FeatureEncoder(Encoder):
    """Passes on the numbers that `FeatureCoding` makes of each row. It has no weights."""

    INPUT = "features"

    def __init__(self, settings: FeatureSettings, stats: DatasetStats) -> None:
        self._factor, self.width = settings.feature_weight, stats.feature_width

    @staticmethod
    def is_used(settings: Any, stats: DatasetStats) -> bool:
        return stats.feature_width > 0

    def read(self, batch: Batch) -> Array:
        features: Array = batch.inputs[self.INPUT]
        return features

    def __call__(self, batch: Batch, noise: "Noise | None") -> Values:
        return batch.inputs[self.INPUT] * self._factor

    def initialise(self, sample: Batch, vocabulary: Any, seed: int) -> None:
        pass

    def inherit(self, old: Self, words: Array) -> None:
        pass

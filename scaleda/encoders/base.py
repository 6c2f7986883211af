"""The interface of an encoder. Shapes: N rows, M entries of their bags of words."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, Self

from scaleda.arrays.bags import BagsOfWords
from scaleda.arrays.dense import Array
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats
from scaleda.encoders.settings import WordSettings
from scaleda.ops.base import Values
from scaleda.ops.module import Module

if TYPE_CHECKING:
    from scaleda.ops.torch.noise import Noise


class Encoder(Module, ABC):
    """Turns one named input of a batch into `width` features for each row.

    Its call is written in `self.ops`, and so runs on both back ends. It is initialised, and
    inherits, while its weights are still NumPy's.
    """

    INPUT: ClassVar[str]  # its key in the `inputs` of a prepared batch
    width: int

    @abstractmethod
    def __init__(self, settings: Any, stats: DatasetStats) -> None:
        """Make weights of the right shapes."""

    @staticmethod
    @abstractmethod
    def is_used(settings: Any, stats: DatasetStats) -> bool:
        """Whether a model with these settings and this dataset should have this encoder."""

    @abstractmethod
    def read(self, batch: Batch) -> Array | BagsOfWords:
        """Its input for each row, which the host makes and which no weight or step may change."""

    @abstractmethod
    def __call__(self, batch: Batch, noise: "Noise | None") -> Values:
        """(N, width) the features of a prepared batch. A training step passes its `noise`."""

    @abstractmethod
    def initialise(self, sample: Batch, vocabulary: Any, seed: int) -> None:
        """Set the first weights from a sample of the training data."""

    @abstractmethod
    def inherit(self, old: Self, words: Array) -> None:
        """Take over the weights of an earlier model's encoder, given the old id of each word."""

    def weigh_features(self, sample: Batch, memberships: Any) -> None:
        """Learn which features matter, from a sparse matrix (N, classes) of the rows' labels."""

    def features_of(self, sample: Batch) -> Array:
        """(N, width) the features of a sample that is not prepared, before training."""
        features: Array = self(sample.with_inputs({self.INPUT: self.read(sample)}), None)
        return features

    def clustering_features(self, sample: Batch, vocabulary: Any, seed: int) -> Array:
        """(N, any width) features in which to look for the first topics."""
        return self.features_of(sample)


class TextEncoder(Encoder):
    """An encoder whose features are a weighted sum over each row's bag of words."""

    def __init__(self, settings: WordSettings, stats: DatasetStats) -> None:
        self._word_dropout = settings.word_dropout

    @abstractmethod
    def word_weights(self, bags: BagsOfWords) -> Values:
        """(M,) how much each word counts in its text."""

    @abstractmethod
    def word_features(self, words: Values) -> Values:
        """(U, width) the features of each of these word ids alone."""

    def bags(self, batch: Batch, noise: "Noise | None") -> BagsOfWords:
        """The rows' bags of words, less those that the `noise` drops."""
        bags: Any = batch.inputs[self.INPUT]
        if noise and self._word_dropout:
            return noise.drop_words(bags, batch.keys, self._word_dropout)
        return bags  # type: ignore[no-any-return]

"""The interface of an encoder, and the concatenation of several. Shapes: N rows, K topics."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from scaleda.arrays.dense import Array
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats
from scaleda.ops.bags import BagsOfWords


class Encoder(nn.Module, ABC):
    """Turns one named input of a batch into `width` features for each row."""

    INPUT: ClassVar[str]  # the key of `Batch.inputs` that it reads
    width: int

    def __init__(self, settings: Any, stats: DatasetStats) -> None:
        super().__init__()

    @staticmethod
    @abstractmethod
    def is_used(settings: Any, stats: DatasetStats) -> bool:
        """Whether a model with these settings and this dataset should have this encoder."""

    @abstractmethod
    def initialise(self, sample: Batch, vocabulary: Any, seed: int) -> None:
        """Set the first weights from a sample of the training data."""

    @abstractmethod
    def inherit(self, old: Self, words: Array) -> None:
        """Take over the weights of an earlier model's encoder, given the old id of each word."""

    @abstractmethod
    def forward(self, batch: Batch, seed: int | None) -> Tensor:
        """(N, width) features. A training step passes the `seed` of its dropout."""

    def weigh_features(self, sample: Batch, memberships: Any) -> None:
        """Learn which features matter, from a sparse matrix (N, classes) of the rows' labels."""

    def word_features(self, words: Array) -> Tensor:
        """(U, width) the features of each of these word ids alone, for an encoder of texts."""
        raise NotImplementedError

    def word_weights(self, bags: BagsOfWords) -> Array:
        """(M,) how much each word counts in its text, for an encoder of texts."""
        raise NotImplementedError

    def clustering_features(self, sample: Batch, vocabulary: Any, seed: int) -> Array:
        """(N, any width) features in which to look for the first topics."""
        return np.asarray(self(sample, None))


class Concatenation(nn.ModuleDict):
    """Several encoders, by the name of their input, whose features stand side by side."""

    def __init__(self, encoders: list[Encoder]) -> None:
        super().__init__({encoder.INPUT: encoder for encoder in encoders})
        self.encoders = encoders
        self.widths = [encoder.width for encoder in encoders]

    def forward(self, batch: Batch, seed: int | None) -> Tensor:
        """(N, the sum of the widths) the features of all the encoders."""
        features: list[Tensor] = [encoder(batch, seed) for encoder in self.encoders]
        return torch.cat(features, 1) if len(features) > 1 else features[0]

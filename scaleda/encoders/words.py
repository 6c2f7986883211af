"""The encoder of texts: a weighted sum of trainable word vectors."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from scaleda.arrays.dense import Array
from scaleda.arrays.hashing import splitmix64
from scaleda.arrays.ragged import Ragged
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats
from scaleda.encoders.base import Encoder
from scaleda.encoders.settings import WordSettings
from scaleda.encoders.word_vectors import (
    CLUSTERING_DIMENSIONS,
    inherit_word_vectors,
    learn_word_vectors,
    sum_word_vectors,
)
from scaleda.ops.bags import BagsOfWords
from scaleda.ops.layers import HostArray
from scaleda.ops.word_table import WordTable
from scaleda.text.vocabulary import Vocabulary


class WordEncoder(Encoder):
    """Reads each row as a bag of words. With `word_dimensions=0` it can only weigh them."""

    INPUT = "words"

    def __init__(self, settings: WordSettings, stats: DatasetStats) -> None:
        super().__init__(settings, stats)
        self._settings, self.width = settings, settings.word_dimensions
        self.idf = HostArray(np.ones(stats.vocabulary_size, np.float32))
        if self.width:
            self.vectors = WordTable(stats.vocabulary_size, self.width)

    @staticmethod
    def is_used(settings: Any, stats: DatasetStats) -> bool:
        """N-grams take the place of the words. So did an embedder in models of format 1."""
        is_wanted = not stats.vector_length or (stats.vector_parts and settings.word_dimensions)
        return bool(stats.vocabulary_size and not stats.terms and is_wanted)

    def initialise(self, sample: Batch, vocabulary: Vocabulary, seed: int) -> None:
        self.idf.values = vocabulary.idf
        if self.width:
            vectors = vocabulary.vectors
            if vectors is None:
                vectors = learn_word_vectors(sample, vocabulary, self.width, seed)
            self.vectors.weight.copy_(torch.from_numpy(vectors))

    def inherit(self, old: Self, words: Array) -> None:
        if self.width and old.width:
            inherit_word_vectors(self.vectors.weight, old.vectors.weight, words)

    def weigh(self, batch: Batch, seed: int | None) -> tuple[BagsOfWords, Array]:
        """Each row's distinct words and their weights. With a `seed`, some are dropped."""
        bags = BagsOfWords.of(batch.words)
        if seed is not None and self._settings.word_dropout:
            bags = bags.drop(self._settings.word_dropout, splitmix64(batch.keys, seed))
        return bags, self.word_weights(bags)

    def word_weights(self, bags: BagsOfWords) -> Array:
        return bags.weights(self._settings.weighting, self.idf.values)

    def forward(self, batch: Batch, seed: int | None) -> Tensor:
        bags, weights = self.weigh(batch, seed)
        return self.vectors.sums(Ragged(bags.offsets, bags.ids), weights)

    def word_features(self, words: Array) -> Tensor:
        return self.vectors.forward(words)

    def clustering_features(self, sample: Batch, vocabulary: Vocabulary, seed: int) -> Array:
        if self.width:
            return sum_word_vectors(sample.words, vocabulary, self.vectors.weight.numpy())
        vectors = learn_word_vectors(sample, vocabulary, CLUSTERING_DIMENSIONS, seed)
        return sum_word_vectors(sample.words, vocabulary, vectors)

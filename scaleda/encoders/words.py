"""The encoder of texts: a weighted sum of trainable word vectors."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from scaleda.arrays.bags import BagsOfWords
from scaleda.arrays.dense import Array
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats
from scaleda.encoders.base import TextEncoder
from scaleda.encoders.settings import WordSettings
from scaleda.encoders.word_vectors import (
    CLUSTERING_DIMENSIONS,
    inherit_word_vectors,
    learn_word_vectors,
    sum_word_vectors,
)
from scaleda.ops.base import Values
from scaleda.ops.word_table import WordTable
from scaleda.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from scaleda.ops.torch.noise import Noise


class WordEncoder(TextEncoder):
    """Reads each row as a bag of words. With `word_dimensions=0` it can only weigh them."""

    INPUT = "words"

    def __init__(self, settings: WordSettings, stats: DatasetStats) -> None:
        super().__init__(settings, stats)
        self._weighting, self.width = settings.weighting, settings.word_dimensions
        self.idf: Values = np.ones(stats.vocabulary_size, np.float32)
        if self.width:
            self.vectors = WordTable(stats.vocabulary_size, self.width)

    @staticmethod
    def is_used(settings: Any, stats: DatasetStats) -> bool:
        """N-grams take the place of the words. So did an embedder in models of format 1."""
        is_wanted = not stats.vector_length or (stats.vector_parts and settings.word_dimensions)
        return bool(stats.vocabulary_size and not stats.terms and is_wanted)

    def read(self, batch: Batch) -> BagsOfWords:
        return BagsOfWords.of(batch.words)

    def __call__(self, batch: Batch, noise: "Noise | None") -> Values:
        bags = self.bags(batch, noise)
        return self.vectors.sums(bags.lists, self.word_weights(bags))

    def word_weights(self, bags: BagsOfWords) -> Values:
        if self._weighting == "tfidf":
            return self.ops.tfidf(bags, self.idf)
        return bags.counts if self._weighting == "counts" else self.ops.log_counts(bags)

    def word_features(self, words: Values) -> Values:
        return self.vectors(words)

    def initialise(self, sample: Batch, vocabulary: Vocabulary, seed: int) -> None:
        self.idf = vocabulary.idf
        if self.width:
            vectors = vocabulary.vectors
            if vectors is None:
                vectors = learn_word_vectors(sample, vocabulary, self.width, seed)
            self.vectors.weight[:] = vectors

    def inherit(self, old: Self, words: Array) -> None:
        if self.width and old.width:
            inherit_word_vectors(self.vectors.weight, old.vectors.weight, words)

    def clustering_features(self, sample: Batch, vocabulary: Vocabulary, seed: int) -> Array:
        if self.width:
            return sum_word_vectors(sample.words, vocabulary, self.vectors.weight)
        vectors = learn_word_vectors(sample, vocabulary, CLUSTERING_DIMENSIONS, seed)
        return sum_word_vectors(sample.words, vocabulary, vectors)

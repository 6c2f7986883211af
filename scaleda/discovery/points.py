"""The rows or groups of a sample, as the points among which topics are looked for."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow.compute as pc
import scipy.sparse

from scaleda.arrays.bags import BagsOfWords
from scaleda.arrays.dense import Array, one_hot, unit_rows
from scaleda.batching.batch import Batch
from scaleda.encoders.word_vectors import CLUSTERING_DIMENSIONS, right_vectors
from scaleda.text.vocabulary import Vocabulary

_SHARED, _SHARED_RANGE = 1 / 8, (2.5, 20)  # of the groups, and in groups: a word that many share
_STEM_LETTERS = 5


@dataclass(frozen=True)
class Points:
    """N points, each with words, a vector or both. A part that they lack has no columns."""

    words: scipy.sparse.csr_array  # (N, V) TF-IDF, of length 1 or 0
    vectors: Array  # (N, D) centred
    word_weights: Array  # (V,) the factors that `words` has besides IDF
    stems: Array | None = None  # (V,) a number that is equal for words which start alike

    @classmethod
    def of(cls, sample: Batch, vocabulary: Vocabulary | None, vectors: Array) -> Self:
        """The sample's rows. Stop words and words of a single row cannot link two of them."""
        if vocabulary is None:
            return cls(scipy.sparse.csr_array((len(vectors), 0), dtype="f"), vectors, np.zeros(0))
        bags = BagsOfWords.of(sample.words)
        words = bags.matrix(bags.tfidf(vocabulary.idf), len(vocabulary))
        weights = ~vocabulary.is_stop & (np.bincount(bags.ids, minlength=len(vocabulary)) > 1)
        starts = pc.utf8_slice_codeunits(vocabulary.words, 0, _STEM_LETTERS).dictionary_encode()
        return cls(unit_sparse_rows(words * weights), vectors, weights, starts.indices.to_numpy())

    def __len__(self) -> int:
        return len(self.vectors)

    def take(self, rows: Array) -> Self:
        """Only these points."""
        return replace(self, words=self.words[rows], vectors=self.vectors[rows])

    def choose(self, most: int, seed: int) -> Array:
        """The positions of at most so many random points that are not blank."""
        filled = np.flatnonzero((np.diff(self.words.indptr) > 0) | self.vectors.any(1))
        return np.sort(np.random.default_rng(seed).permutation(filled)[:most])

    def pooled(self, groups: Array) -> Self:
        """One point for each group, given the group of each of these."""
        members = one_hot(groups, groups[-1] + 1).T
        words, vectors = members @ self.words, members @ self.vectors
        return replace(self, words=unit_sparse_rows(words), vectors=unit_rows(vectors))

    def remove_author_style(self, groups: Array) -> Self:
        """The points with less weight on words that few groups use, such as an author's home town.

        A word loses weight if it has fewer groups than chance would give its rows, unless it has
        so many that it is nobody's own.
        """
        members = one_hot(groups, groups[-1] + 1).T
        counts = members @ (self.words > 0)
        rows = counts.sum(0).clip(1)
        used = rows**2 / (counts * counts).sum(0).clip(1)  # in effect, where they are uneven
        by_chance = rows / (1 + (rows - 1) * ((members.sum(1) / len(self)) ** 2).sum())
        enough = np.clip(members.shape[0] * _SHARED, *_SHARED_RANGE)
        spread = np.minimum(1, used / by_chance.clip(1, enough)) ** 2
        words = unit_sparse_rows(self.words * spread)
        return replace(self, words=words, word_weights=self.word_weights * spread)

    def dense(self, seed: int) -> Array:
        """(N, some) unit vectors for k-means: the points' own, or else their words' by LSA."""
        if self.vectors.shape[1]:
            return unit_rows(self.vectors)
        reduced = self.words @ right_vectors(self.words, CLUSTERING_DIMENSIONS, seed)
        return unit_rows(reduced - reduced.mean(0))


def unit_sparse_rows(matrix: scipy.sparse.sparray) -> scipy.sparse.csr_array:
    """The matrix with each row scaled to length 1. A row of zeros stays as it is."""
    lengths = np.sqrt((matrix * matrix).sum(1)).clip(1e-9)
    scaled = scipy.sparse.csr_array(matrix * (1 / lengths)[:, None], dtype=np.float32)
    scaled.eliminate_zeros()
    return scaled

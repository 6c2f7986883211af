"""The encoder of texts by their words, word pairs, character n-grams and punctuation marks.

Every term has a row in one table. A word's vector is the sum of its own row and those of its
character n-grams, as in fastText, so n-grams are summed only once for each distinct word.
"""

from typing import Any, Self

import numpy as np
import scipy.sparse
from torch import Tensor

from scaleda.arrays.dense import UNKNOWN, Array
from scaleda.arrays.hashing import splitmix64
from scaleda.arrays.ragged import Ragged, sums
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats
from scaleda.encoders.base import Encoder
from scaleda.encoders.frozen import weighted_parts
from scaleda.encoders.settings import NgramSettings
from scaleda.ops.bags import BagsOfWords
from scaleda.ops.layers import HostArray
from scaleda.ops.weights import copy_weights
from scaleda.ops.word_table import WordTable, weighted_sums
from scaleda.text.vocabulary import Vocabulary

_WIDEST, _MOST_CELLS, _MOST_NGRAMS = 256, 16_000_000, 600_000
_CHARACTER_WEIGHT, _PAIR_WEIGHT = 1.3, 0.7  # beside the words


def ngram_width(settings: Any, stats: DatasetStats) -> int:
    """The length of a term's vector: one number for each class or topic, up to a limit."""
    return min(
        max(1, len(stats.classes), (settings.topics or 0) * (stats.task != "regression")), _WIDEST
    )


def most_ngrams(settings: Any, stats: DatasetStats) -> int:
    """How many n-grams and pairs a model may know, so that their table stays under 64 MB."""
    return min(_MOST_NGRAMS, _MOST_CELLS // ngram_width(settings, stats))


class NgramEncoder(Encoder):
    """Reads each row as a bag of terms, weighted by TF-IDF and by what they say of the labels."""

    INPUT = "terms"

    def __init__(self, settings: NgramSettings, stats: DatasetStats) -> None:
        super().__init__(settings, stats)
        self._settings, self.width = settings, ngram_width(settings, stats)
        self.table = WordTable(stats.terms, self.width)
        self.offsets = HostArray(np.zeros(stats.terms + 1, np.int64))  # of `Ngrams.parts`
        self.parts = HostArray(np.zeros(stats.term_parts, np.int32))
        self.weights = HostArray(np.ones(stats.terms, np.float32))  # of each row of the table
        self.lengths = HostArray(np.ones(stats.terms, np.float32))  # the norm of a term's weights

    @staticmethod
    def is_used(settings: Any, stats: DatasetStats) -> bool:
        return stats.terms > 0

    def initialise(self, sample: Batch, vocabulary: Vocabulary, seed: int) -> None:
        assert vocabulary.ngrams is not None
        parts, self._starts = vocabulary.ngrams.parts, vocabulary.ngrams.starts
        self.offsets.values, self.parts.values = parts.offsets, parts.values

    def weigh_features(self, sample: Batch, memberships: Any) -> None:
        count, bags = len(self.table.weight), BagsOfWords.of(sample.terms)
        in_rows = bags.matrix(np.ones_like(bags.counts), count).T
        ones = np.ones(len(self.parts.values), np.float32)
        in_terms = scipy.sparse.csc_array(
            (ones, self.parts.values, self.offsets.values), (count, count)
        )
        rows = np.minimum(in_terms @ in_rows.sum(1), len(sample.keys))
        weights = np.log((1 + len(sample.keys)) / (1 + rows)) + 1
        # However long a language's words are, their n-grams get the same share of a text's norm.
        _, _, characters, pairs = np.split(weights, self._starts[1:-1])
        squares = np.split(rows * weights**2, self._starts[1:-1])
        characters *= _CHARACTER_WEIGHT * np.sqrt(squares[0].sum() / max(squares[2].sum(), 1))
        pairs *= _PAIR_WEIGHT
        counts, smoothing = in_terms @ (in_rows @ memberships), self._settings.focus_smoothing
        weights *= _divergences(counts, memberships.sum(0), smoothing) ** self._settings.label_focus
        # A term that training never meets must dilute the others no more than an unknown one.
        self._set_weights(np.where(rows > 0, weights, 1e-3))

    def _set_weights(self, weights: Array) -> None:
        squares = sums(weights[self.parts.values] ** 2, self.offsets.values)
        self.weights.values = weights.astype(np.float32)
        self.lengths.values = np.sqrt(squares).astype(np.float32)

    def inherit(self, old: Self, words: Array) -> None:
        if self.width == old.width:
            copy_weights(self.table.weight, old.table.weight, words)
            self._set_weights(
                np.where(words == UNKNOWN, self.weights.values, old.weights.values[words])
            )

    def forward(self, batch: Batch, seed: int | None) -> Tensor:
        bags = BagsOfWords.of(batch.terms)
        if seed is not None and self._settings.word_dropout:
            bags = bags.drop(self._settings.word_dropout, splitmix64(batch.keys, seed))
        vectors = self.word_features(bags.distinct)
        return weighted_sums(vectors, bags.offsets, bags.entries, self.word_weights(bags))

    def word_weights(self, bags: BagsOfWords) -> Array:
        return bags.tfidf(self.lengths.values)

    def word_features(self, words: Array) -> Tensor:
        parts = Ragged(self.offsets.values, self.parts.values)
        return self.table.sums(
            *weighted_parts(words, parts, self.weights.values, self.lengths.values)
        )

    def matrix(self, batch: Batch) -> scipy.sparse.csr_array:
        """(N, terms) the weight with which each row sums each row of the table."""
        bags, count = BagsOfWords.of(batch.terms), len(self.table.weight)
        parts = self.weights.values[self.parts.values], self.parts.values, self.offsets.values
        terms = bags.matrix(self.word_weights(bags) / self.lengths.values[bags.ids], count)
        return terms @ scipy.sparse.csr_array(parts, (count, count))


def _divergences(counts: Any, totals: Array, smoothing: float) -> Array:
    """The KL divergence of each term's classes from those of all rows, given sparse `counts`."""
    counts, prior = counts.tocoo(), totals / max(totals.sum(), 1)
    rows, size = counts.sum(1) + smoothing, counts.shape[0]
    p = (counts.data + smoothing * prior[counts.col]) / rows[counts.row]
    met = np.bincount(counts.row, p * np.log(p / prior[counts.col]), size)
    # For a class that a term never met, p over the prior is the same number.
    ratio, others = smoothing / rows, 1 - np.bincount(counts.row, prior[counts.col], size)
    return np.asarray(np.maximum(met + others * ratio * np.log(ratio), 1e-6))

"""The encoder of texts by their words, word pairs, character n-grams and punctuation marks.

Every term has a row in one table. A word's vector is the sum of its own row and those of its
character n-grams, as in fastText, so n-grams are summed only once for each distinct word.
"""

from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import scipy

from scaleda.arrays.bags import BagsOfWords
from scaleda.arrays.dense import UNKNOWN, Array
from scaleda.arrays.ragged import Ragged, sums
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats
from scaleda.encoders.base import TextEncoder
from scaleda.encoders.settings import NgramSettings
from scaleda.ops.base import Values
from scaleda.ops.module import copy_weights
from scaleda.ops.word_table import WordTable
from scaleda.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from scaleda.ops.torch.noise import Noise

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


class NgramEncoder(TextEncoder):
    """Reads each row as a bag of terms, weighted by TF-IDF and by what they say of the labels."""

    INPUT = "terms"

    def __init__(self, settings: NgramSettings, stats: DatasetStats) -> None:
        super().__init__(settings, stats)
        self._settings, self.width = settings, ngram_width(settings, stats)
        self._words, self.table = stats.vocabulary_size, WordTable(stats.terms, self.width)
        self.offsets: Values = np.zeros(stats.terms + 1, np.int64)  # of `Ngrams.parts`
        self.parts: Values = np.zeros(stats.term_parts, np.int32)
        self.weights: Values = np.ones(stats.terms, np.float32)  # of each row of the table
        self.lengths: Values = np.ones(stats.terms, np.float32)  # the norm of a term's weights

    @staticmethod
    def is_used(settings: Any, stats: DatasetStats) -> bool:
        return stats.terms > 0

    def read(self, batch: Batch) -> BagsOfWords:
        return BagsOfWords.of(batch.terms)

    def __call__(self, batch: Batch, noise: "Noise | None") -> Values:
        bags, ops = self.bags(batch, noise), self.ops
        weights = self.word_weights(bags)
        if not self.training:  # any term but a word has only its own row
            return ops.bag(self.table.weight, bags.lists, weights, self._word_vectors)
        terms, parts, places = ops.choose_lists(Ragged(self.offsets, self.parts), bags.ids)
        return ops.bag(self._term_vectors(terms, parts), Ragged(bags.offsets, places), weights)

    def word_weights(self, bags: BagsOfWords) -> Values:
        return self.ops.tfidf(bags, self.lengths)

    def word_features(self, words: Values) -> Values:
        return self.ops.take(self._word_vectors, words)

    def _term_vectors(self, terms: Values, parts: Ragged) -> Values:
        """The vectors of some terms, given the rows of the table that each one sums."""
        ops = self.ops
        lengths = ops.take(
            ops.take(self.lengths, terms), ops.owners(parts.offsets, len(parts.values))
        )
        return self.table.sums(parts, ops.take(self.weights, parts.values) / lengths)

    @cached_property
    def _word_vectors(self) -> Values:
        """(V, width) every word's vector, which outside training is summed only once."""
        end = len(self.parts) - (len(self.weights) - self._words)
        parts = Ragged(self.offsets[: self._words + 1], self.parts[:end])
        return self._term_vectors(self.ops.arange(self._words), parts)

    def initialise(self, sample: Batch, vocabulary: Vocabulary, seed: int) -> None:
        assert vocabulary.ngrams is not None
        parts, self._starts = vocabulary.ngrams.parts, vocabulary.ngrams.starts
        self.offsets, self.parts = parts.offsets, parts.values

    def weigh_features(self, sample: Batch, memberships: Any) -> None:
        count, bags = len(self.table.weight), BagsOfWords.of(sample.terms)
        in_rows = bags.matrix(np.ones_like(bags.counts), count).T
        ones = np.ones(len(self.parts), np.float32)
        in_terms = scipy.sparse.csc_array((ones, self.parts, self.offsets), (count, count))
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
        squares = sums(weights[self.parts] ** 2, self.offsets)
        self.weights = weights.astype(np.float32)
        self.lengths = np.sqrt(squares).astype(np.float32)

    def inherit(self, old: Self, words: Array) -> None:
        if self.width == old.width:
            copy_weights(self.table.weight, old.table.weight, words)
            self._set_weights(np.where(words == UNKNOWN, self.weights, old.weights[words]))

    def matrix(self, batch: Batch) -> "scipy.sparse.csr_array":
        """(N, terms) the weight with which each row sums each row of the table."""
        bags, count = BagsOfWords.of(batch.terms), len(self.table.weight)
        parts = self.weights[self.parts], self.parts, self.offsets
        terms = bags.matrix(self.word_weights(bags) / self.lengths[bags.ids], count)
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

"""How unlike every known topic a row is. Shapes: N rows, K topics, V words, D numbers.

A row fits a topic if its vector is near the topic's mean, and if its words are typical of the
topic. Nearness counts most along the directions in which topics differ, as in the relative
Mahalanobis distance of Ren and others (2021). This needs nothing of a model but the topics that
it gave to its training rows.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from scaleda.arrays.dense import UNKNOWN, Array, one_hot
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats
from scaleda.ops.cpu.matvec import prefer_wide
from scaleda.ops.cpu.special import compiled, largest
from scaleda.ops.module import Module
from scaleda.text.vocabulary import Vocabulary

OTHER = "other"  # the topic of the rows that fit none of the named ones
_MOST_CELLS, _LEVELS = 4_000_000, 255  # of the table of words, whose entries are bytes
_LIFT, _RARE = 3, 3  # a word is half typical at this lift, and half trusted at this count
_WORD_WEIGHT = 0.7  # beside the vector
_FOLDS, _LEAST_GROUPS = 5, 50
_NOVEL_SHARE, _MEDIAN_LOGIT = 0.05, 3.0  # of held-out rows, which fix the scale
_LEAST_SPREAD, _LEAST_GAP = 0.02, 0.5
_NEVER = -1e9
_RIDGE, _MOST_NUMBERS = 0.1, 1536  # of the mean variance; in a vector that gets a relative distance
_RELATIVE_WEIGHT = (10, 50), (0, 3)  # beside the plain distance, by the number of topics
_OTHER_LEAD = 2.0  # over the best topic, for each logit of novelty
_SPREAD_SLACK = 1.5  # spreading keeps only the surest rows, beside which too many others are novel


@dataclass
class Novelty(Module):
    """Gives each row a logit, which is above 0 for 1 in 20 new rows like the training rows."""

    ON_HOST = "typicality", "idf", "middle", "scale", "centres", "axes", "bias", "line"

    typicality: Array  # (V, K)
    idf: Array  # (V + 1,) the last is that of any other word
    middle: Array  # (D,)
    scale: Array  # (D,)
    centres: Array  # (D, K)
    axes: Array  # (D, K) along which a distance counts again
    bias: Array  # (K,)
    line: Array  # the factors of words and vector, and the intercept

    @classmethod
    def untrained(cls, stats: DatasetStats, topics: int) -> "Novelty":
        """One that `fit` can teach."""
        words, length = min(stats.vocabulary_size, _MOST_CELLS // topics), stats.vector_length
        return cls(
            typicality=np.zeros((words, topics), np.uint8),
            idf=np.ones(words + 1, np.float32),
            middle=np.zeros(length, np.float32),
            scale=np.ones(length, np.float32),
            centres=np.zeros((length, topics), np.float32),
            axes=np.zeros((length, topics), np.float32),
            bias=np.zeros(topics, np.float32),
            line=np.zeros(3, np.float32),
        )

    def fit(self, sample: Batch, topics: Array, vocabulary: Vocabulary | None) -> None:
        """Learn from a sample's rows and their `topics` (N,), which may be `UNKNOWN`."""
        if vocabulary:
            self.idf[:] = vocabulary.idf.max()
            self.idf[:-1] = vocabulary.idf[: len(self.typicality)]
        keys = sample.group_keys[sample.groups] if len(sample) >= _LEAST_GROUPS else sample.keys
        is_known = (topics != UNKNOWN) & (sample.weights > 0)
        if not is_known.any():
            return
        is_held = is_known & (keys % _FOLDS == 0)
        rest = is_known & ~is_held
        if not (is_held.any() and rest.any()):
            is_held = rest = is_known
        self._learn(sample, np.where(rest, topics, UNKNOWN))
        self._calibrate(sample.apart().take(np.flatnonzero(is_held)))
        self._learn(sample, np.where(is_known, topics, UNKNOWN), keeps_scale=True)

    def __call__(self, batch: Batch) -> Array:
        """(N,) the logits."""
        words, vector, intercept = self.line
        return np.asarray(intercept - self._fits(batch, words, vector))

    def lead_of_other(self, batch: Batch, is_spread: bool) -> Array:
        """(N,) the least by which the logit of the topic `other` must lead each row's best."""
        return np.asarray(_OTHER_LEAD * self.relaxed(is_spread)(batch))

    def relaxed(self, is_spread: bool) -> "Novelty":
        """A copy with a higher threshold, if it has learned from labels that were spread."""
        return replace(self, line=self.line - np.array([0, 0, _SPREAD_SLACK * is_spread], "f"))

    def _learn(self, sample: Batch, topics: Array, keeps_scale: bool = False) -> None:
        members = one_hot(topics, len(self.bias))
        sizes = members.sum(0)
        if len(self.typicality):
            self.typicality = _typicality(sample, members, len(self.typicality))
        means = members.T @ sample.vectors / sizes.clip(1)[:, None]
        known = np.flatnonzero(topics != UNKNOWN)
        vectors = sample.vectors[known]
        if means.size and not keeps_scale:
            variance = ((vectors - means[topics[known]]) ** 2).mean(0) + 0.05 * vectors.var(0)
            self.middle = vectors.mean(0)
            self.scale = (variance + 0.01 * variance.mean() + 1e-20) ** -0.5
        centres = (means - self.middle) * self.scale
        pulls = centres
        if 0 < len(self.scale) <= _MOST_NUMBERS:
            axes, more = _relative_distance(
                (vectors - self.middle) * self.scale, centres, topics[known]
            )
            self.axes, pulls = np.ascontiguousarray(axes, np.float32), centres + more
        self.centres = np.ascontiguousarray(2 * pulls.T, np.float32)
        self.bias = np.where(sizes > 0, -(centres * pulls).sum(1), _NEVER).astype(np.float32)

    def _calibrate(self, held: Batch) -> None:
        """Bring words and vectors to one scale, and put the threshold among the `held` rows."""
        by_words, by_vector = self._fits(held, 1, 0), self._fits(held, 0, 1)
        words = _WORD_WEIGHT / max(by_words.std(), _LEAST_SPREAD)
        vector = 1 / max(by_vector.std(), _LEAST_SPREAD * abs(by_vector.mean()), 1)
        low, median = np.quantile(self._fits(held, words, vector), [_NOVEL_SHARE, 0.5])
        gap = max(median - low, _LEAST_GAP)
        self.line = np.array([words, vector, median - gap], np.float32) * (
            _MEDIAN_LOGIT / float(gap)
        )

    def _fits(self, batch: Batch, words: float, vector: float) -> Array:
        """(N,) each row's best sum of its words' typicality and its squared distance, negated."""
        table, fits = self.typicality, np.empty(len(batch.keys), np.float32)
        nearness = np.zeros((0, table.shape[1]), np.float32)
        lengths: Array | float = 0.0
        if len(self.scale):
            vectors = (batch.vectors - self.middle) * self.scale
            nearness = vectors @ self.centres + self.bias
            lengths = sum(
                np.einsum("nd,nd->n", each, each) for each in (vectors, vectors @ self.axes)
            )
        if len(table):
            texts = batch.words.offsets, batch.words.values, batch.unknown_words
            _best_sums(*texts, self.idf, table, words / _LEVELS, nearness, vector, fits)
        else:
            fits[:] = vector * nearness.max(1)
        return np.asarray(fits - np.float32(vector) * lengths)


def _relative_distance(vectors: Array, centres: Array, topics: Array) -> tuple[Array, Array]:
    """`axes` (D, K) and `pulls` (K, D), by which a row x is at the following distance from topic k.

    |x axes|² - 2 x pulls[k] + centres[k] pulls[k] is its Mahalanobis distance from the topic, less
    that from all rows. A few topics differ in few directions, so then it weighs less.
    """
    residuals, count = vectors - centres[topics], len(centres)
    within = residuals.T.astype(float) @ residuals / len(vectors)
    within += (_RIDGE * within.diagonal().mean() + 1e-6) * np.eye(len(within))
    shares = np.bincount(topics, minlength=count) / len(topics)
    spreads, directions = scipy.linalg.eigh(centres.T * shares @ centres, within)
    spreads, directions = spreads[-count:].clip(0), directions[:, -count:]
    axes, pulls = directions * np.sqrt(spreads / (1 + spreads)), centres @ directions @ directions.T
    relative = ((vectors @ axes) ** 2).sum(1) - ((vectors + residuals) * pulls[topics]).sum(1)
    weight = (residuals**2).sum(1).std() / max(relative.std(), 1e-3)
    weight *= np.interp(np.count_nonzero(shares), *_RELATIVE_WEIGHT)
    return np.sqrt(weight) * np.pad(axes, ((0, 0), (0, count - axes.shape[1]))), weight * pulls


def _typicality(sample: Batch, members: "scipy.sparse.csr_array", size: int) -> Array:
    """(V, K) how much commoner each word is in each topic than in the mean topic, from 0 to 255."""
    words = sample.words.filter(sample.words.values < size)
    ones = np.ones(len(words.values), np.float32)
    rows = scipy.sparse.csr_array((ones, words.values, words.offsets), (len(words), size))
    counts = (rows.T @ members).toarray()
    rates = counts / counts.sum(0).clip(1)
    usual = rates.sum(1, keepdims=True) / max(1, counts.any(0).sum())
    typicality = rates / (rates + _LIFT * usual + 1e-12) * counts / (counts + _RARE)
    return np.ascontiguousarray(np.rint(_LEVELS * typicality), np.uint8)


@compiled
def _best_sums(
    offsets: Array,
    words: Array,
    unknown: Array,
    idf: Array,
    table: Array,
    of_words: float,
    nearness: Array,
    of_nearness: float,
    out: Array,
) -> None:
    """For each row, the best topic's mean of `table` by IDF, plus any `nearness` (N, K)."""
    prefer_wide()
    sums = np.empty(table.shape[1], np.float32)
    for row in range(len(out)):
        sums[:] = 0
        total = unknown[row] * idf[-1] + 1e-6
        for at in range(offsets[row], offsets[row + 1]):
            word = words[at]
            weight = idf[min(word, len(table))]
            total += weight
            if word < len(table):
                for k in range(len(sums)):
                    sums[k] += weight * np.float32(table[word, k])
        factor = np.float32(of_words / total)
        for k in range(len(sums)):
            near = np.float32(of_nearness) * nearness[row, k] if len(nearness) else np.float32(0)
            sums[k] = factor * sums[k] + near
        out[row] = largest(sums)

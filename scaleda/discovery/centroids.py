"""Clusters as a linear classifier of points."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse
from scipy.special import softmax

from scaleda.arrays.dense import Array, unit_rows
from scaleda.arrays.ragged import segment_ids
from scaleda.discovery.points import Points

_VECTORS = 0.5  # their share of a score, beside words
_FLOOR = 0.2  # of a typical word's largest entry, so that a rare word's vote is weak
_LEAD = 8.0  # of the best logit over the mean one
_PIECE = 10_000  # points
_BIAS_POINTS, _BIAS_STEPS = 5_000, 10


@dataclass(frozen=True)
class Centroids:
    """The centres of K clusters, each of length 1 in each part.

    A word enters by the square root of its mass, so that no cluster hangs on a single word.
    """

    words: Array  # (V, K)
    vectors: Array  # (D, K)
    sizes: Array  # (K,) they sum to 1

    @classmethod
    def of(cls, points: Points, memberships: Any) -> Self:
        """The centres of clusters to which the points belong with these probabilities (N, K)."""
        mass, sizes = points.words.T @ memberships, memberships.sum(0) + 1
        mass = mass.toarray() if scipy.sparse.issparse(mass) else mass
        words = np.sqrt(mass / mass.sum(0).clip(1e-9))
        return cls(words, unit_rows(memberships.T @ points.vectors).T, sizes / sizes.sum())

    def classifier(self, points: Points) -> tuple[Array, Array, Array]:
        """The weights of words (V, K) and of vectors (D, K), and the bias, of logits.

        For these `points` the best logit has a clear lead, and the clusters keep their sizes.
        """
        if len(chosen := points.choose(_BIAS_POINTS, 0)):
            points = points.take(chosen)
        scores = points.words @ self.words, points.vectors @ self.vectors
        words, vectors = _LEAD * _gains(*scores)
        logits = words * scores[0] + vectors * scores[1]
        bias = -logits.mean(0)
        for _ in range(_BIAS_STEPS):
            bias += np.log(self.sizes / softmax(logits + bias, 1).mean(0).clip(1e-9))
        return words * self.words, vectors * self.vectors, bias - bias.mean()

    def nearest(self, points: Points) -> Array:
        """(N,) the likeliest cluster of each point."""
        words, vectors, bias = self.classifier(points)
        pieces = map(points.take, np.array_split(np.arange(len(points)), len(points) // _PIECE + 1))
        return np.concatenate(
            [(p.words @ words + p.vectors @ vectors + bias).argmax(1) for p in pieces]
        )

    def word_logits(self, words: Array) -> Array:
        """(V, K) logits with which words can vote, given the ids of the `words` of some texts."""
        floor = _FLOOR * self.words.max(1)[words].mean() + 1e-9
        logits = np.log(self.words + floor)
        return np.asarray(logits - logits.mean(1, keepdims=True))


def held_out_scores(points: Points, memberships: Array) -> Array:
    """(N, K) how near each point is to each cluster, with its own words taken out of its own.

    Otherwise a point's rare words would hold it in whichever cluster it started in.
    """
    centroids, own = Centroids.of(points, memberships), memberships.argmax(1)
    by_words, by_vectors = points.words @ centroids.words, points.vectors @ centroids.vectors
    rows, values = segment_ids(points.words.indptr), points.words.data
    totals = (points.words.sum(1) @ memberships).clip(1e-9)
    centre = centroids.words[points.words.indices, own[rows]]
    without = np.sqrt((centre**2 - values * (memberships.max(1) / totals[own])[rows]).clip(0))
    by_words[np.arange(len(own)), own] -= np.bincount(rows, values * (centre - without), len(own))
    words, vectors = _gains(by_words, by_vectors)
    scores = words * by_words + vectors * by_vectors
    # Each cluster counts equally in the baseline, or else a large one would hold its own down.
    balance = memberships @ (1 / memberships.sum(0).clip(1))
    return np.asarray(scores - balance @ scores / balance.sum())


def _gains(by_words: Array, by_vectors: Array) -> Array:
    """The factors that bring the two kinds of score to one scale."""
    centred = (scores - scores.mean(0) for scores in (by_words, by_vectors))
    leads = np.array([(scores.max(1) - scores.mean(1)).mean() for scores in centred])
    shares = np.array([1 - _VECTORS, _VECTORS]) * (leads > 1e-6)
    return np.asarray(shares / max(shares.sum(), 1e-9) / leads.clip(1e-6), np.float32)

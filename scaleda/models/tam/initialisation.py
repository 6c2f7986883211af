"""First topics for the topic model. From a random start, it needs ten times as many steps."""

import numpy as np
import scipy.sparse
import torch
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from scaleda.arrays.dense import UNKNOWN, Array, one_hot, unit_rows
from scaleda.discovery.clusters import cluster

_CELLS = 30_000_000  # of the dense matrix of counts
_DIMENSIONS, _ROUNDS = 100, 15
_LONG = 200  # words; a longer document counts as one of this length
_ALPHA, _ETA, _BACKGROUND = 0.1, 0.01, 0.05


def initial_topics(
    counts: scipy.sparse.csr_array,
    tfidf: scipy.sparse.csr_array,
    earlier: Array | None,
    topics: int,
    seed: int,
) -> Tensor:
    """log beta (K, V), from k-means of the documents and then some rounds of EM for LDA."""
    some = np.random.default_rng(seed).permutation(counts.shape[0])[: _CELLS // counts.shape[1]]
    rank = min(_DIMENSIONS, len(some), counts.shape[1])
    left, values, _ = randomized_svd(tfidf[some], rank, n_iter=3, random_state=seed)
    points: Array = unit_rows((left - left.mean(0)) * values)
    free = np.full(len(points), UNKNOWN)
    first = unit_rows(one_hot(free if earlier is None else earlier[some], topics).T @ points)
    guesses = torch.from_numpy(cluster(points, topics, seed, anchors=first))

    x = torch.from_numpy(counts[some].toarray())
    x /= (x.sum(1, keepdim=True) / _LONG).clamp(min=1)
    theta = 0.8 * torch.eye(topics)[guesses] + 0.2 / topics
    beta = _normalised(theta.T @ x + _ETA)
    for _ in range(_ROUNDS):
        ratios = (theta @ beta).reciprocal_().mul_(x)
        theta, beta = (
            _normalised(theta * (ratios @ beta.T) + _ALPHA),
            _normalised(beta * (theta.T @ ratios) + _ETA),
        )
    return beta.lerp(_normalised(x.sum(0, keepdim=True) + 1), _BACKGROUND).log()


def _normalised(rows: Tensor) -> Tensor:
    return rows / rows.sum(1, keepdim=True)

"""k-means of unit vectors, by scikit-learn."""

import warnings

import numpy as np
from threadpoolctl import threadpool_limits

from scaleda.arrays.dense import Array, unit_rows

_MOST_POINTS, _ROUNDS = 50_000, 25


def cluster(
    points: Array, count: int, seed: int, attempts: int = 4, anchors: Array | None = None
) -> Array:
    """(N,) each point's cluster, from the best of some attempts.

    Each row of `anchors` (K, D) that is not zero is a sum of further points, which are known to
    belong to that cluster. It starts there, and they pull at it as much as they are long.
    """
    from sklearn.cluster import KMeans, kmeans_plusplus  # which a classifier does not need

    some = points[np.random.default_rng(seed).permutation(len(points))[:_MOST_POINTS]]
    anchors = np.zeros((count, points.shape[1]), points.dtype) if anchors is None else anchors
    is_set, first = anchors.any(1), unit_rows(anchors).astype(points.dtype)
    some = np.resize(some, (max(count, len(some)), points.shape[1]))
    distances = (1 - (some @ first.T).max(1)).clip(1e-9) * (some.any(1) + 1e-9)

    def start(shifted: Array, count: int, random_state: np.random.RandomState) -> Array:
        free, centres = shifted[: len(some)], np.empty_like(first)
        centres[is_set] = shifted[len(some) :]
        if missing := count - is_set.sum():
            choices = {"sample_weight": distances**2, "random_state": random_state}
            centres[~is_set] = kmeans_plusplus(free, missing, **choices)[0]
        return centres

    weights = np.linalg.norm(anchors[is_set], axis=1) * len(some) / max(1, len(points))
    # With several threads the sums, and so the clusters, would differ from run to run.
    with threadpool_limits(1, "openmp"), warnings.catch_warnings(action="ignore"):
        fit = KMeans(count, init=start, n_init=attempts, max_iter=_ROUNDS, random_state=seed).fit(
            np.vstack([some, first[is_set]]), sample_weight=np.append(np.ones(len(some)), weights)
        )
    return np.asarray((points @ unit_rows(fit.cluster_centers_).T).argmax(1))

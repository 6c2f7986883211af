"""Soft k-means over the graph of some points, which reinitialises duplicate and empty clusters."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from scaleda.arrays.dense import UNKNOWN, Array, one_hot, unit_rows
from scaleda.discovery.broad import join, narrow_counts
from scaleda.discovery.centroids import Centroids, held_out_scores
from scaleda.discovery.clusters import cluster
from scaleda.discovery.graph import Graph
from scaleda.discovery.points import Points

MOST_POINTS = 20_000  # in a graph
_NEIGHBOURS, _REACH = 25, 300  # few clusters are broad, and get the reach over their number
_CYCLES, _FIRST_SMOOTHINGS = 3, 4
# For few and for many clusters. Small ones settle sooner, and their start's luck averages out.
_FEW_TO_MANY, _ROUNDS, _ATTEMPTS = (30, 100), (15, 5), (4, 1)
_LEAD = 12.0  # of a point's best logit over its mean one
_BY_WORDS, _BY_VECTORS = 0.3, 0.7  # the neighbours' share of a score, by how they were found
_DEAD, _SMALLEST = 0.05, 0.12  # of an even share
_DUPLICATE_TIE = 2.5  # times as close as the sides of the cluster that is split in their place
_AS_CLEAN = 0.98  # direct clusters gain a little by cutting off narrow ones


def find_clusters(
    points: Points, count: int, earlier: Array | None, seed: int, kept: Sequence[int] = ()
) -> Array:
    """(N,) each point's cluster, or `UNKNOWN` if it is blank. The sizes are the data's own.

    The clusters of an `earlier` model (N,) stay as they are, since an analyst may have shaped
    them, unless some are empty and must be filled. Those that are `kept` may stay empty.
    """
    filled, found = points.choose(len(points), seed), np.full(len(points), UNKNOWN)
    if earlier is not None and not len(_dead(earlier[filled], count, kept)):
        found[filled] = earlier[filled]
    elif len(chosen := points.choose(MOST_POINTS, seed)) > 1:
        some = points.take(chosen)
        graph = Graph.of(
            some, int(np.clip(len(some) / count / 3, 1, max(_NEIGHBOURS, _REACH / count)))
        )
        if earlier is None:
            clusters = _search(some, graph, count, seed)
        else:
            moved = _reinitialise(graph, earlier[chosen], count, False, seed, kept)
            clusters = _refine(some, graph, moved, count)
        if len(chosen) < len(filled):
            found[filled] = Centroids.of(some, one_hot(clusters, count)).nearest(points)[filled]
        found[chosen] = clusters
    return found


def _search(points: Points, graph: Graph, count: int, seed: int) -> Array:
    """(N,) clusters that were found directly, or else joined from narrow ones."""
    dense = smoothed(points, graph, seed)
    direct = _refine(points, graph, k_means(dense, count, seed), count)
    for cycle in range(_CYCLES):
        moved = _reinitialise(graph, direct, count, True, seed + cycle)
        if (moved == direct).all():
            break
        direct = _refine(points, graph, moved, count)
    counts = narrow_counts(len(points), count)
    if not (narrow := [_refine(points, graph, k_means(dense, n, seed), n) for n in counts]):
        return direct
    joined = _refine(points, graph, join(points, graph, narrow, count, seed), count)
    is_clean = graph.assortativity(joined, count) >= _AS_CLEAN * graph.assortativity(direct, count)
    return joined if is_clean and not len(_dead(joined, count)) else direct


def smoothed(points: Points, graph: Graph, seed: int) -> Array:
    """(N, some) unit vectors of the points, after each has moved towards its neighbours."""
    dense = points.dense(seed)
    for _ in range(_FIRST_SMOOTHINGS):
        dense = unit_rows(graph.smooth(dense, 0.5))
    return dense


def k_means(dense: Array, count: int, seed: int) -> Array:
    """(N,) the cluster of each of those vectors."""
    return cluster(dense, count, seed, round(np.interp(count, _FEW_TO_MANY, _ATTEMPTS)))


def _refine(points: Points, graph: Graph, clusters: Array, count: int) -> Array:
    """(N,) the clusters after some rounds in which a point also hears its neighbours."""
    memberships = one_hot(clusters, count).toarray()
    trust = _BY_VECTORS if points.vectors.shape[1] else _BY_WORDS
    for _ in range(round(np.interp(count, _FEW_TO_MANY, _ROUNDS))):
        scores = graph.smooth(held_out_scores(points, memberships), trust)
        lead = max((scores.max(1) - scores.mean(1)).mean(), 1e-6)
        prior = np.log(memberships.mean(0) + 1e-9)
        memberships = softmax(scores * (_LEAD / lead) + prior, 1).astype(np.float32)
    return np.asarray(memberships.argmax(1))


def _dead(clusters: Array, count: int, kept: Sequence[int] = ()) -> Array:
    is_tiny = np.bincount(clusters, minlength=count) < _DEAD * len(clusters) / count
    return np.setdiff1d(np.flatnonzero(is_tiny), np.array(kept, int))


def _reinitialise(
    graph: Graph, clusters: Array, count: int, merges: bool, seed: int, kept: Sequence[int] = ()
) -> Array:
    """Empty the tiny clusters and one of each two duplicates, and split others into those."""
    cuts, sides = graph.bisect(clusters, count, _SMALLEST / count, seed)
    ties, moved = graph.ties(clusters, count) * merges, clusters.copy()
    dead = _dead(clusters, count, kept)
    ties[dead, dead], cuts[dead] = np.inf, np.inf
    while True:
        freed, other = np.unravel_index(ties.argmax(), ties.shape)
        cuts[[freed, other]] = np.inf
        if ties[freed, other] <= _DUPLICATE_TIE * cuts[split := cuts.argmin()]:
            return moved
        moved[clusters == freed] = other
        moved[(clusters == split) & sides] = freed
        used = [freed, other, split]
        ties[used], ties[:, used], cuts[used] = 0, 0, np.inf

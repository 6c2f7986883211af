"""A few broad subjects, found by joining many narrow clusters.

Two short texts of one broad subject seldom share a word, but two clusters of such texts do.
"""

from collections.abc import Sequence

import numpy as np

from scaleda.arrays.dense import Array, one_hot, unit_rows
from scaleda.discovery.clusters import cluster
from scaleda.discovery.graph import Graph
from scaleda.discovery.points import Points

_NARROW, _POINTS_EACH = (60, 100, 130, 160, 200, 260), 50  # clusters
_MOST_BROAD, _LEAST_PARTS, _ATTEMPTS = 16, 2, 10


def narrow_counts(points: int, count: int) -> list[int]:
    """The numbers of narrow clusters from which to join `count` broad ones, if that is few."""
    scale = min(1, points / _POINTS_EACH / np.median(_NARROW))
    counts = [round(each * scale) for each in _NARROW]
    return counts if count <= _MOST_BROAD and counts[0] >= _LEAST_PARTS * count else []


def join(points: Points, graph: Graph, narrow: Sequence[Array], count: int, seed: int) -> Array:
    """(N,) broad clusters, by spectral clustering of several divisions (N,) into `narrow` ones.

    Each division gives a point the place of its cluster, so that the luck of any one averages out.
    """
    places = []
    for clusters in (np.unique(each, return_inverse=True)[1] for each in narrow):
        vectors = np.linalg.eigh(_affinities(points, graph, clusters))[1]
        places.append(unit_rows(vectors[:, -count:]).astype(np.float32)[clusters])
    return cluster(unit_rows(np.hstack(places)), count, seed, _ATTEMPTS)


def _affinities(points: Points, graph: Graph, clusters: Array) -> Array:
    """(K, K) how alike two clusters are: by the links between them, and by their centres."""
    members = one_hot(clusters, clusters.max() + 1).T
    sizes, parts = members.sum(1), [np.sqrt(graph.links(clusters, members.shape[0]))]
    centres = [unit_rows(members @ points.vectors)] if points.vectors.shape[1] else []
    if points.stems is not None:
        mass = (members @ points.words @ one_hot(points.stems, points.stems.max() + 1)).toarray()
        centres.append(np.sqrt(mass / mass.sum(1, keepdims=True).clip(1e-9)))
    for each in centres:
        directions = unit_rows(each - sizes @ each / sizes.sum())
        parts.append((directions @ directions.T).clip(0))
    return np.asarray(sum(map(_normalised, parts)))


def _normalised(affinities: Array) -> Array:
    """Without a cluster's likeness to itself, which would make a subject of each tight one."""
    others = affinities * (1 - np.eye(len(affinities))) + 1e-9
    return np.asarray(others / np.sqrt(np.outer(others.sum(1), others.sum(1))))

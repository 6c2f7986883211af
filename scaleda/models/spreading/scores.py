"""Label spreading by self-training on a graph. Shapes: N points, C classes, K with free topics.

The labelled points give the first scores. In each round, a point's scores are averaged with those
of its neighbours, and the classes then move towards the centres of their points.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from scaleda.arrays.dense import UNKNOWN, Array, one_hot
from scaleda.discovery.centroids import Centroids, held_out_scores
from scaleda.discovery.graph import Graph
from scaleda.discovery.points import Points
from scaleda.discovery.search import find_clusters
from scaleda.errors import ScaledaError
from scaleda.models.spreading.seeds import Seeds

_NEIGHBOURS, _HOPS, _BY_WORDS, _BY_VECTORS = 10, 2, 0.3, 0.6  # the neighbours' share of a score
_ROUNDS, _LEAD = 3, 12.0  # the lead is that of a point's best logit over its mean one
_LABELS_PER_CLASS, _FIRST = (0, 10, 30), (0.3, 0.65, 0.8)  # the first scores' share of later ones
# As the classes' sizes match their labels' counts more closely, they are balanced more strongly.
_MATCH, _MATCH_OF_EQUAL_COUNTS, _BALANCE_STRENGTH = (0.7, 0.95), (0.85, 0.97), (0.0, 0.85)
_SINKHORN_STEPS = 10
_STANDS_OUT, _STRENGTHS = 2.4, (0.35, 0.45)  # deviations, within shares of the best nearness
_PRESENT = 0.3  # of the usual nearness between a name and its nearest point
_POINTS_PER_FREE = 20
Smoother = Callable[[Array], Array]


def spread_classes(
    points: Points, smooth: Smoother, seeds: Seeds, free: int, is_needed: bool, seed: int
) -> Array:
    """(N, K) the probability of each class, and of up to `free` clusters of the points that fit
    no class. If the clusters are `is_needed`, there are that many even if all points fit.
    """
    first, nearness, classes = seeds.class_scores(), smooth(seeds.nearness()), len(seeds.counts)
    has_seeds = _are_present(nearness[~seeds.is_example], seeds)
    first[:, ~has_seeds] = 0
    rest, clusters = np.zeros(0, int), np.zeros((0, 0))
    if free:
        shortfalls = _shortfalls(
            _with_feedback(points, smooth, nearness[:, has_seeds]), free * is_needed
        )
        rest = np.flatnonzero((shortfalls >= 0) & ~seeds.is_labelled)
        free = free if is_needed else min(free, -(-len(rest) // _POINTS_PER_FREE))
        found = find_clusters(points.take(rest), free, None, seed) if free > 1 else 0 * rest
        clusters = one_hot(found, free).toarray()
        first = np.hstack([first, np.repeat((first.max(1) + shortfalls)[:, None], free, 1)])
    known = np.pad(seeds.labels[seeds.is_labelled], ((0, 0), (0, free)))
    counts, first = (seeds.counts + 1) * has_seeds, _with_unit_lead(first)

    def probabilities(scores: Array) -> Array:
        logits = _LEAD * _with_unit_lead(smooth(scores))
        logits[:, np.flatnonzero(~has_seeds)] = -np.inf
        return np.asarray(softmax(logits, 1))

    memberships = probabilities(first)
    strength = _balance_strength(memberships[:, :classes][:, has_seeds], seeds.counts[has_seeds])
    memberships = _balanced(memberships, counts, strength, len(rest))
    memberships[:, classes:] = 0
    memberships[rest] = np.pad(clusters, ((0, 0), (classes, 0)))
    trust = float(np.interp(seeds.counts.mean(), _LABELS_PER_CLASS, _FIRST))
    for _ in range(_ROUNDS):
        memberships[seeds.is_labelled] = known
        scores = trust * first + (1 - trust) * held_out_scores(points, memberships)
        memberships = _balanced(probabilities(scores), counts, strength, len(rest))
    memberships[seeds.is_labelled] = known
    return memberships


def spread_tags(smooth: Smoother, seeds: Seeds) -> Array:
    """(N, C) ones and zeros, with as many ones in a row, on average, as the labelled rows have."""
    known, logits = seeds.labels[seeds.is_labelled], smooth(seeds.tag_logits())
    tags = logits > np.quantile(logits[~seeds.is_labelled], 1 - known.mean())
    tags[seeds.is_labelled] = known
    return np.asarray(tags, np.float32)


def smoother(points: Points, groups: Array | None) -> Smoother:
    """A function that averages the scores (N, any) of neighbours, and of one group's items."""
    graph = Graph.of(points, min(_NEIGHBOURS, len(points) - 1))
    share = _BY_VECTORS if points.vectors.size else _BY_WORDS

    def smooth(own: Array) -> Array:
        scores = own
        for _ in range(_HOPS):
            scores = (1 - share) * own + share * graph.smooth(scores, 1)
        return scores if groups is None else _with_groups(scores, groups)

    return smooth


def _with_groups(scores: Array, groups: Array) -> Array:
    """The scores plus those of the group's other items, as far as those are seen to agree."""
    members, centred = one_hot(groups, groups[-1] + 1), scores - scores.mean(0)
    others = (members @ (members.T @ centred) - centred) / np.bincount(groups)[groups, None]
    agreement = np.vdot(others, centred) / max(
        np.linalg.norm(others) * np.linalg.norm(centred), 1e-9
    )
    return np.asarray(scores + max(0, agreement) * others, np.float32)


def _are_present(nearness: Array, seeds: Seeds) -> Array:
    """(C,) whether each class has a label, or a name that some points clearly resemble.

    A taxonomy may list topics that the data lacks, and those must not be given rows.
    """
    best, has_seeds = nearness.max(0), seeds.labels.any(0)
    is_near = has_seeds & (best > _PRESENT * max(0, np.median(best[has_seeds])))
    if not (are_present := is_near | (seeds.counts > 0)).any():
        raise ScaledaError(
            "No row resembles any topic of the taxonomy. Give keywords in the rows' own words, "
            "some labels, or an embedder."
        )
    return np.asarray(are_present)


def _with_feedback(points: Points, smooth: Smoother, nearness: Array) -> Array:
    """(N, C) without vectors, the nearness to the points that stand out: most hold no keyword."""
    if points.vectors.size:
        return nearness
    classes = np.where(_shortfalls(nearness, 0) < 0, nearness.argmax(1), UNKNOWN)
    centroids = Centroids.of(points, one_hot(classes, nearness.shape[1]))
    return smooth(points.words @ centroids.words)


def _shortfalls(nearness: Array, needed: int) -> Array:
    """(N,) by how much each point's nearest class falls short of standing out.

    Most points are not about any one class, so the lower half of its nearness shows what chance
    gives. Enough points fall short to make the `needed` topics, at half the usual size.
    """
    best, classes = nearness.max(1), nearness.shape[1]
    chance = (1 - 1 / max(2, classes)) / 2  # the median of the points of other classes
    low, middle, top = np.quantile(nearness, [chance / 3, chance, max(0.99, 1 - 0.5 / classes)], 0)
    limits = np.multiply(_STRENGTHS, np.median(top - middle))
    threshold = np.median(middle) + np.clip(_STANDS_OUT * np.median(middle - low), *limits)
    if needed:
        threshold = max(threshold, np.quantile(best, needed / (needed + classes) / 2))
    return np.asarray(threshold - best, np.float32)


def _with_unit_lead(scores: Array) -> Array:
    centred = scores - scores.mean(1, keepdims=True)
    return np.asarray(centred / max(centred.max(1).mean(), 1e-9))


def _balance_strength(memberships: Array, counts: Array) -> float:
    """How firmly to hold the classes at the shares of their labels' `counts`.

    That corrects a class that attracts too many points, but does harm if the sizes really differ.
    Equal counts were chosen by the user, and so are soon given up.
    """
    sizes = one_hot(memberships.argmax(1), len(counts)).sum(0) + 0.5
    sizes, expected = sizes / sizes.sum(), (counts + 1) / (counts + 1).sum()
    limits = _MATCH_OF_EQUAL_COUNTS if counts.std() < counts.mean() / 5 else _MATCH
    return float(np.interp(np.exp(-sizes @ np.log(sizes / expected)), limits, _BALANCE_STRENGTH))


def _balanced(memberships: Array, counts: Array, strength: float, rest: int) -> Array:
    """The memberships after damped Sinkhorn steps. The free topics keep `rest` points in all."""
    factors, classes = np.ones(memberships.shape[1], np.float32), len(counts)
    for _ in range(_SINKHORN_STEPS):
        named, free = np.split(
            1 / (memberships @ factors) @ memberships * factors + 1e-3, [classes]
        )
        wanted = np.where(counts > 0, counts / counts.sum() * named.sum(), named)
        factors[:classes] = (factors[:classes] * wanted / named) ** strength
        factors[classes:] *= (rest + 1) / (free.sum() + 1)
    balanced = memberships * factors
    return np.asarray(balanced / balanced.sum(1, keepdims=True))

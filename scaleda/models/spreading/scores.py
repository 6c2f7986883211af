"""Label spreading by self-training on a graph. Shapes: N points, C classes, K with free topics.

A ridge regression on the labelled points gives the first scores. In each round, a point's scores
are then averaged with those of its neighbours, and the classes move to the centres of their points.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.linalg
from scipy.special import softmax

from scaleda.arrays.dense import UNKNOWN, Array, one_hot
from scaleda.models.discovery.centroids import held_out_scores
from scaleda.models.discovery.graph import Graph
from scaleda.models.discovery.points import Points
from scaleda.models.discovery.search import find_clusters

MOST_LABELS = 5000  # in the regression, whose cost is their cube
_RIDGE_OF_LABELS, _RIDGE_OF_NAMES = 0.5, 3.0
_WORDS_BESIDE_VECTORS = 0.4
_NEIGHBOURS, _HOPS, _BY_WORDS, _BY_VECTORS = 10, 2, 0.3, 0.6  # the neighbours' share of a score
_ROUNDS, _FIRST = 3, 0.4  # the share of the first scores in those of each round
_LEAD = 12.0  # of a point's best logit over its mean one
_EVENNESS, _EVENING, _EVENING_STEPS = (0.7, 0.95), (0.0, 0.85), 10
_STANDS_OUT, _LEAST_STRENGTH = 2.5, 0.4  # deviations; and a share of the topics' best scores
_POINTS_PER_FREE = 20


@dataclass(frozen=True)
class Seeds:
    """What is known of N points. The examples of a taxonomy are among the labelled ones."""

    labels: Array  # (N, C) ones and zeros
    is_labelled: Array
    is_example: Array
    features: Points  # for the regression; they may be finer than those of the points
    groups: Array | None = None  # (N,) of the points, if they are items in groups


def spread_classes(points: Points, seeds: Seeds, free: int, is_needed: bool, seed: int) -> Array:
    """(N, K) the probability of each class, and of up to `free` clusters of the points that fit
    no class. If the clusters are `is_needed`, there are that many even if all points fit.
    """
    smooth, first = _smoother(points, seeds.groups), _regression(seeds)
    has_seeds, classes = seeds.labels.any(0), seeds.labels.shape[1]
    counts = (seeds.labels[~seeds.is_example].sum(0) + 1) * has_seeds
    clusters, rest = np.full(len(points), UNKNOWN), np.zeros(0, int)
    if free:
        threshold, rest = _the_rest(smooth(first)[:, has_seeds], seeds, free * is_needed, classes)
        free = free if is_needed else min(free, -(-len(rest) // _POINTS_PER_FREE))
        clusters[rest] = find_clusters(points.take(rest), free, None, seed) if free > 1 else 0
        first = np.hstack([first, np.full((len(first), free), threshold, np.float32)])
    first, closed = _with_unit_lead(first), np.flatnonzero(~has_seeds)
    known = np.pad(seeds.labels[seeds.is_labelled], ((0, 0), (0, free)))
    scores, evening = first, None
    for done in range(_ROUNDS + 1):
        logits = _LEAD * _with_unit_lead(smooth(scores))
        logits[:, closed] = -np.inf
        memberships = softmax(logits, 1)
        evening = _evening(memberships[:, :classes], counts) if evening is None else evening
        memberships = _evened(memberships, counts, evening, len(rest))
        if free and not done:
            memberships[:, classes:] = 0
            memberships[rest] = one_hot(clusters[rest] + classes, classes + free).toarray()
        memberships[seeds.is_labelled] = known
        if done < _ROUNDS:
            scores = _FIRST * first + (1 - _FIRST) * held_out_scores(points, memberships)
    return np.asarray(memberships)


def spread_tags(points: Points, seeds: Seeds) -> Array:
    """(N, C) ones and zeros, with as many ones in a row, on average, as the labelled rows have."""
    known = seeds.labels[seeds.is_labelled]
    scores = _smoother(points, None)(_regression(seeds, known.mean(0)))
    tags = scores > np.quantile(scores[~seeds.is_labelled], 1 - known.mean())
    tags[seeds.is_labelled] = known
    return np.asarray(tags, np.float32)


def _regression(seeds: Seeds, rates: Array | None = None) -> Array:
    """(N, C) by kernel ridge regression: around any `rates`, or else with weights of length 1."""
    points, chosen = seeds.features, np.flatnonzero(seeds.is_labelled)
    chosen = chosen[np.argsort(~seeds.is_example[chosen], kind="stable")[:MOST_LABELS]]
    known, of_words = points.take(chosen), _WORDS_BESIDE_VECTORS if points.vectors.size else 1
    kernel = known.vectors @ known.vectors.T + of_words * (known.words @ known.words.T).toarray()
    ridge = np.where(seeds.is_example[chosen], _RIDGE_OF_NAMES, _RIDGE_OF_LABELS)
    targets = seeds.labels[chosen] - (0 if rates is None else rates)
    duals = scipy.linalg.solve(kernel + np.diag(ridge.astype("f")), targets, assume_a="pos")
    if rates is None:  # else a class with more labels would win every doubtful point
        duals /= np.sqrt((duals * (kernel @ duals)).sum(0).clip(1e-12))
    by_words = of_words * (points.words @ (known.words.T @ duals))
    scores = points.vectors @ (known.vectors.T @ duals) + by_words
    return np.asarray(scores if rates is None else scores + rates, np.float32)


def _smoother(points: Points, groups: Array | None) -> Callable[[Array], Array]:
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


def _the_rest(scores: Array, seeds: Seeds, least: int, classes: int) -> tuple[float, Array]:
    """A threshold, and the unlabelled points for which no class scores above it.

    Most points are not about any one class, so the lower half of its scores shows what chance
    gives. At `least` so many topics of half the usual size can be made of the points.
    """
    low, middle, top = np.quantile(scores, [0.16, 0.5, max(0.99, 1 - 0.5 / classes)], 0)
    gap = max(_STANDS_OUT * np.median(middle - low), _LEAST_STRENGTH * np.median(top - middle))
    unlabelled = np.flatnonzero(~seeds.is_labelled)
    best = scores[unlabelled].max(1)
    threshold = np.median(middle) + gap
    if least:
        threshold = max(threshold, np.quantile(best, least / (least + classes) / 2))
    return float(threshold), unlabelled[best <= threshold]


def _with_unit_lead(scores: Array) -> Array:
    centred = scores - scores.mean(1, keepdims=True)
    return np.asarray(centred / max(centred.max(1).mean(), 1e-9))


def _evening(memberships: Array, counts: Array) -> float:
    """How firmly to hold the classes at the shares of their labels' `counts`.

    That corrects names that attract too many rows, but does harm if the sizes really differ.
    """
    sizes = (one_hot(memberships.argmax(1), len(counts)).sum(0) + 0.5)[counts > 0]
    sizes, expected = sizes / sizes.sum(), counts[counts > 0] / counts.sum()
    return float(np.interp(np.exp(-sizes @ np.log(sizes / expected)), _EVENNESS, _EVENING))


def _evened(memberships: Array, counts: Array, strength: float, rest: int) -> Array:
    """The memberships after damped Sinkhorn steps. The free topics keep `rest` points in all."""
    factors, classes = np.ones(memberships.shape[1], np.float32), len(counts)
    for _ in range(_EVENING_STEPS):
        named, free = np.split(
            1 / (memberships @ factors) @ memberships * factors + 1e-3, [classes]
        )
        wanted = np.where(counts > 0, counts / counts.sum() * named.sum(), named)
        factors[:classes] = (factors[:classes] * wanted / named) ** strength
        factors[classes:] *= (rest + 1) / (free.sum() + 1)
    evened = memberships * factors
    return np.asarray(evened / evened.sum(1, keepdims=True))

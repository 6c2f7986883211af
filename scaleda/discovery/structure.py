"""What a sample says before a model is built: how much groups tell, and how many topics it has."""

import numpy as np

from scaleda.arrays.dense import Array, one_hot
from scaleda.discovery.clusters import cluster
from scaleda.discovery.graph import Graph
from scaleda.discovery.points import Points
from scaleda.discovery.search import MOST_POINTS, k_means, smoothed

_PROBE_POINTS, _PROBE_CLUSTERS = 10_000, 10
_MOST_TOPICS, _NEIGHBOURS = 200, 20
_POINTS_PER_TOPIC = (30, 100), (3, 10)  # the least, for so many points in all
NEARLY_BEST = 0.98  # of the highest modularity


def group_agreement(points: Points, groups: Array, seed: int) -> float:
    """How much oftener than by chance two items of one group share a subject, from 0 to 1.

    The subjects are clusters of the items alone, which know nothing of groups.
    """
    filled = points.choose(len(points), seed)
    turns = np.random.default_rng(seed).permutation(groups[-1] + 1)[groups[filled]]
    chosen = filled[np.argsort(turns, kind="stable")[: max(_PROBE_POINTS, len(filled) // 10)]]
    if len(np.unique(groups[chosen])) in (0, 1, len(chosen)):
        return 0.0
    count = _PROBE_CLUSTERS
    clusters = cluster(points.take(chosen).dense(seed), count, seed)
    return agreement(one_hot(groups[chosen], groups[-1] + 1).T @ one_hot(clusters, count))


def agreement(counts: Array) -> float:
    """The same figure, from a sparse matrix (G, K) of each group's items in each cluster."""
    sizes = counts.sum(1)
    same = ((counts * counts).sum(1) - sizes)[sizes > 1] / (sizes[sizes > 1] - 1)
    chance = ((counts.sum(0) / sizes.sum()) ** 2).sum()
    return max(0.0, float((same.sum() / sizes[sizes > 1].sum() - chance) / max(1 - chance, 1e-9)))


def count_topics(points: Points, seed: int) -> int:
    """The most clusters that divide the points' graph nearly as cleanly as any number does.

    Many small clusters are joined pair by pair, and each stage is judged by its modularity: the
    share of the links that stay within clusters, less the share that chance would give.
    """
    points = points.take(points.choose(MOST_POINTS // 2, seed))
    parts = len(points) // int(np.interp(len(points), *_POINTS_PER_TOPIC))
    if (most := min(_MOST_TOPICS, parts)) <= 2:
        return 2
    graph = Graph.of(points, min(_NEIGHBOURS, parts))
    links, modularity = (
        graph.links(k_means(smoothed(points, graph, seed), most, seed), most),
        {2: 0.0},
    )
    links = links[links.any(1)][:, links.any(0)] / max(links.sum(), 1e-9)
    while len(links) > 1:
        volumes = links.sum(1)
        modularity[len(links)] = np.trace(links) - volumes @ volumes
        closeness = np.triu(links / np.outer(volumes, volumes) + 1e-9, 1)
        kept, joined = np.unravel_index(closeness.argmax(), links.shape)
        links[kept] += links[joined]
        links[:, kept] += links[:, joined]
        links = np.delete(np.delete(links, joined, 0), joined, 1)
    best = max(modularity.values())
    return max(
        count for count, value in modularity.items() if value >= min(best, NEARLY_BEST * best)
    )

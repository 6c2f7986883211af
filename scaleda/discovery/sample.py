"""From a batch of training groups to its clusters."""

import numpy as np
from scipy.special import entr

from scaleda.arrays.dense import Array, one_hot, unit_rows
from scaleda.batching.batch import Batch
from scaleda.discovery.points import Points
from scaleda.discovery.search import find_clusters
from scaleda.text.vocabulary import Vocabulary

_UNEVEN_TO_EVEN = 0.75, 0.9  # the effective number of clusters, as a share of their number


def cluster_groups(
    sample: Batch, vocabulary: Vocabulary | None, features: Array, count: int, seed: int
) -> Array:
    """(N,) the cluster of each row's group, which is judged by its words and its mean features."""
    vectors = unit_rows(features - features.mean(0)) * sample.weights[:, None]
    points = Points.of(sample, vocabulary, vectors).pooled(sample.groups)
    earlier = sample.parent_topics
    if earlier is not None:
        earlier = (one_hot(sample.groups, len(sample)).T @ one_hot(earlier, count)).argmax(1)
    return np.asarray(
        find_clusters(points, count, earlier, seed, sample.kept_topics)[sample.groups]
    )


def sizes_of_groups(topics: Array, count: int) -> Array:
    """(K,) the topics' likely shares, given the cluster (N,) of each row's group.

    Clusters of groups come out somewhat uneven even where the subjects are not, so their sizes
    count only as far as they are clearly uneven.
    """
    counts = one_hot(topics, count).sum(0) + 1
    evenness = np.exp(entr(counts / counts.sum()).sum()) / count
    shrunk = counts ** np.interp(evenness, _UNEVEN_TO_EVEN, (1, 0))
    return np.asarray(shrunk / shrunk.sum())


def item_points(sample: Batch, vocabulary: Vocabulary | None, vectors: Array) -> Points:
    """The sample's rows, by what they are about and not by who wrote them."""
    points = Points.of(sample, vocabulary, vectors)
    return points.remove_author_style(sample.groups) if len(sample) < len(points) else points

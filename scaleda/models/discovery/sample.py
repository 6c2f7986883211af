"""From a batch of training groups to its clusters."""

import numpy as np

from scaleda.arrays.dense import Array, one_hot, unit_rows
from scaleda.batching.batch import Batch
from scaleda.models.discovery.points import Points
from scaleda.models.discovery.search import find_clusters
from scaleda.text.vocabulary import Vocabulary


def cluster_groups(
    sample: Batch, vocabulary: Vocabulary | None, features: Array, count: int, seed: int
) -> Array:
    """(N,) the cluster of each row's group, which is judged by its words and its mean features."""
    vectors = unit_rows(features - features.mean(0)) * sample.weights[:, None]
    points = Points.of(sample, vocabulary, vectors).pooled(sample.groups)
    earlier = sample.parent_topics
    if earlier is not None:
        earlier = (one_hot(sample.groups, len(sample)).T @ one_hot(earlier, count)).argmax(1)
    return np.asarray(find_clusters(points, count, earlier, seed)[sample.groups])


def item_points(sample: Batch, vocabulary: Vocabulary | None, vectors: Array) -> Points:
    """The sample's rows, by what they are about and not by who wrote them."""
    points = Points.of(sample, vocabulary, vectors)
    return points.without_voices(sample.groups) if len(sample) < len(points) else points

"""A first guess at every row's topic. From a random start, topics collapse into a few."""

import numpy as np
import scipy.sparse

from scaleda.arrays.dense import UNKNOWN, Array, one_hot, unit_rows
from scaleda.batching.batch import Batch
from scaleda.discovery.clusters import cluster

_GROUPS_PER_TOPIC = 10  # with fewer, the rows are clustered instead
MIN_UNLABELLED_SHARE = 0.02  # a smaller share without labels counts as none
_SPREAD = 2.0  # of the first logits


def guess_topics(sample: Batch, features: Array, labels: Array, topics: int, seed: int) -> Array:
    """(N,) by k-means of the groups' mean features, in which labelled groups keep their topic.

    Where nearly every row has a label, new topics can only lie within labelled groups. Then the
    rows are clustered, and the labels only place the first centres.
    """
    has_free = np.mean(labels == UNKNOWN) >= MIN_UNLABELLED_SHARE
    by_group = has_free and len(sample) >= _GROUPS_PER_TOPIC * topics
    owners = sample.groups if by_group else np.arange(len(labels))
    members = one_hot(owners, owners[-1] + 1).T
    points = unit_rows(members @ (unit_rows(features - features.mean(0)) * sample.weights[:, None]))
    votes = (members @ one_hot(labels, topics)).toarray()
    known = np.where(votes.any(1), votes.argmax(1), UNKNOWN)
    first = unit_rows(one_hot(known, topics).T @ points)
    if sample.parent_topics is not None:  # topics start where an earlier model had them
        earlier = unit_rows((members @ one_hot(sample.parent_topics, topics)).T @ points)
        first = np.where(first.any(1, keepdims=True), first, earlier)
    is_free = (known == UNKNOWN) | (not has_free)
    first *= (one_hot(known, topics).sum(0) * has_free).clip(1)[:, None]
    known[is_free] = cluster(points[is_free], topics, seed, anchors=first)
    guesses = known[owners]
    return np.where((labels != UNKNOWN) & has_free, labels, guesses)


def naive_bayes(rows: scipy.sparse.csr_array, topics: Array, smoothing: float, out: Array) -> None:
    """Fill `out` (V, K) with log p(word | topic), centred for each word.

    A word that stands in no labelled row gets zeros. No other copy of the table is made.
    """
    (rows.T @ one_hot(topics, out.shape[1])).tocsr().astype(out.dtype).toarray(out=out)
    is_seen = out.any(1, keepdims=True)
    out += smoothing
    np.log(np.divide(out, out.sum(0), out=out), out=out)
    out -= out.mean(1, keepdims=True)
    out *= is_seen


def row_labels(sample: Batch, item_labels: Array) -> Array:
    """(N,) each row's own label, or else its group's."""
    return np.where(item_labels != UNKNOWN, item_labels, sample.labels[sample.groups])


def nearest_centre(features: Array, topics: Array, width: int) -> tuple[Array, Array]:
    """The weight (K, D) and bias of logits that rank topics by the angle to their mean feature."""
    middle = features.mean(0)
    weight = unit_rows(one_hot(topics, width).T @ (features - middle))
    weight *= _SPREAD / max(((features - middle) @ weight.T).std(), 1e-6)
    return weight, -weight @ middle

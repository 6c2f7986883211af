"""Logistic LDA's first weights: from the rows' labels, and from clusters for the other topics."""

from typing import Any

import numpy as np
import scipy.sparse

from scaleda.arrays.bags import BagsOfWords
from scaleda.arrays.dense import UNKNOWN, Array, one_hot
from scaleda.batching.batch import Batch
from scaleda.discovery.centroids import Centroids
from scaleda.discovery.sample import cluster_groups, item_points, sizes_of_groups
from scaleda.discovery.search import find_clusters
from scaleda.models.initialisation import guess_topics, naive_bayes, nearest_centre, row_labels
from scaleda.models.logistic_lda.items import RowLogits, WordLogits
from scaleda.models.logistic_lda.seeds import seed_topics
from scaleda.models.novelty import OTHER
from scaleda.tasks import build_task

_SMOOTHING, _TEMPERING = 0.01, 0.35  # of the naive Bayes start, which on its own is overconfident


def start(encoder: RowLogits, sample: Batch, vocabulary: Any, seed: int) -> None:
    """Set all of the encoder's first weights from a sample of the training groups."""
    settings, count = encoder.settings, len(encoder.topics)
    if settings.seed_words:
        encoder.seeds = seed_topics(settings.seed_words, encoder.topics, vocabulary)
    start_features(encoder, sample, vocabulary, _memberships(encoder, sample), seed)
    if settings.clustering == "items":
        _start_from_items(encoder, sample, vocabulary, seed)
        return
    topics = row_labels(sample, _item_labels(encoder, sample))
    if encoder.novelty:
        known = np.where(topics == encoder.topics.index(OTHER), UNKNOWN, topics)
        encoder.novelty.fit(sample, known, vocabulary)
    if encoder.discovers:
        parts = [
            each.clustering_features(sample, vocabulary, seed) for each in encoder.inputs.values()
        ]
        features = np.hstack(parts) if len(parts) > 1 else parts[0]
        if settings.clustering:
            topics = cluster_groups(sample, vocabulary, features, count, seed)
            encoder.sizes[:] = sizes_of_groups(topics, count)
        else:
            topics = guess_topics(sample, features, topics, count, seed)
        if encoder.width:
            _set_linear(encoder, *nearest_centre(features, topics, count))
    if isinstance(encoder, WordLogits) and settings.word_logits:
        bags = BagsOfWords.of(sample.words)
        rows = bags.matrix(bags.tfidf(vocabulary.idf), len(vocabulary))
        naive_bayes(rows, topics, _SMOOTHING, out=encoder.table.weight)
        encoder.table.weight *= _TEMPERING


def start_features(
    encoder: RowLogits, sample: Batch, vocabulary: Any, memberships: Any, seed: int
) -> None:
    """Initialise the encoders of the inputs, given a sparse matrix (N, classes) of the labels."""
    for each in encoder.inputs.values():
        each.initialise(sample, vocabulary, seed)
        each.weigh_features(sample, memberships)
    if "terms" in encoder.inputs and (layer := encoder.network.linear):
        # The table starts at 0 and learns through this layer, in which vectors start at 0.
        count, width = len(layer.weight), encoder.inputs["terms"].width
        terms = np.eye(count) if width == count else _orthogonal(layer.weight[:, :width])
        _set_linear(encoder, np.pad(terms, ((0, 0), (0, encoder.width - width))), np.zeros(count))


def _orthogonal(matrix: Array) -> Array:
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return np.asarray(left @ right)


def _start_from_items(encoder: RowLogits, sample: Batch, vocabulary: Any, seed: int) -> None:
    """Make the encoder answer as the clusters of the sample's rows do."""
    count, inputs, has_words = len(encoder.topics), encoder.inputs, "words" in encoder.inputs
    vectors = inputs["vector"].features_of(sample) if "vector" in inputs else sample.vectors
    points = item_points(sample, vocabulary if has_words else None, vectors)
    topics = find_clusters(points, count, sample.parent_topics, seed, sample.kept_topics)
    centroids = Centroids.of(points, one_hot(topics, count))
    encoder.sizes[:] = centroids.sizes
    if not has_words or (encoder.words.width == count and vocabulary.vectors is None):
        words, vectors, bias = centroids.classifier(points)
        if has_words:  # each word's vector is its logits
            encoder.words.vectors.weight[:] = words * points.word_weights[:, None]
        _set_linear(encoder, np.hstack([np.eye(count, count * has_words), vectors.T]), bias)
    elif encoder.width:
        features = np.hstack([each.features_of(sample) for each in inputs.values()])
        _set_linear(encoder, *nearest_centre(features, topics, count))
    if isinstance(encoder, WordLogits) and encoder.settings.word_logits:
        encoder.table.weight[:] = centroids.word_logits(sample.words.values)


def _set_linear(encoder: RowLogits, weight: Array, bias: Array) -> None:
    assert encoder.network.linear is not None
    encoder.network.linear.weight[:], encoder.network.linear.bias[:] = weight, bias


def _item_labels(encoder: RowLogits, sample: Batch) -> Array:
    if not encoder.settings.seed_words:
        return sample.item_labels
    pieces = map(encoder.prepare, sample.pieces(len(encoder.topics)))
    return np.concatenate([encoder.item_labels(piece, None) for piece in pieces])


def _memberships(encoder: RowLogits, sample: Batch) -> Any:
    """(N, classes) each row's own label, or else those of its group, as a sparse matrix."""
    known = np.flatnonzero(sample.labels != UNKNOWN)
    places = np.full(len(sample), UNKNOWN)
    places[known] = np.arange(len(known))
    owners = np.where(sample.item_labels == UNKNOWN, places[sample.groups], UNKNOWN)
    of_groups = build_task(encoder.stats).memberships(sample.targets[known])
    inherited = one_hot(owners, len(known)) @ of_groups
    both = inherited + one_hot(sample.item_labels, inherited.shape[1])
    return scipy.sparse.diags_array(sample.importance / sample.importance.mean().clip(1e-9)) @ both

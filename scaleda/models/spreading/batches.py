"""From a batch in which few rows have labels to one in which most of them have."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from scaleda.arrays.bags import BagsOfWords
from scaleda.arrays.dense import UNKNOWN, Array, one_hot, to_mask, unit_rows
from scaleda.batching.batch import Batch
from scaleda.dataset.parents import topic_parents
from scaleda.dataset.stats import DatasetStats
from scaleda.discovery.points import Points, unit_sparse_rows
from scaleda.encoders.ngrams import NgramEncoder
from scaleda.encoders.vectors import standardised_vectors
from scaleda.models.logistic_lda.settings import Settings
from scaleda.models.novelty import OTHER
from scaleda.models.spreading.phrases import topics_by_phrase, unless_contradicted
from scaleda.models.spreading.scores import Smoother, smoother, spread_classes, spread_tags
from scaleda.models.spreading.seeds import Seeds
from scaleda.text.vocabulary import Vocabulary

MOST_POINTS, _MOST_CELLS = 30_000, 10_000_000  # unlabelled ones; and points or words times topics
_SHORT = 50  # words in a text
SUREST = 0.8  # of each topic's points, the share that gets its label
_OWN_SHARE = 0.2  # of the training rows, which the true labels are repeated to make up


def most_points(topics: int) -> int:
    """To how many unlabelled groups or items labels are spread."""
    return min(MOST_POINTS, _MOST_CELLS // topics)


def spreads_to_items(stats: DatasetStats) -> bool:
    """Whether items get labels of their own, and not whole groups."""
    has_items = bool(stats.labelled_items or not stats.rows_are_groups)
    return has_items and stats.task == "multiclass" and not stats.labelled_groups


def once_spread(stats: DatasetStats, topics: int) -> DatasetStats:
    """The sizes of what is trained on, in which every group counts as labelled."""
    points = stats.rows if spreads_to_items(stats) else stats.groups - stats.labelled_groups
    share = min(1, most_points(topics) / max(1, points))
    sample = stats.resized(share if spreads_to_items(stats) else 1, share)
    return sample.model_copy(update={"labelled_groups": sample.groups})


@dataclass(frozen=True)
class Spreading:
    """Gives labels to unlabelled rows. Those that fit no class may go to `other`, or to the
    `topics` beyond the classes.
    """

    stats: DatasetStats
    topics: int
    has_other: bool
    acronyms: tuple[str, ...] = ()  # stop words that name a topic, such as IT

    @classmethod
    def of(cls, settings: Any, stats: DatasetStats) -> Self | None:
        """The spreading that a model's settings ask for, if any."""
        if not getattr(settings, "spread", False):
            return None
        return cls(stats, settings.topics or len(stats.classes), settings.other)

    def __call__(
        self, examples: Batch, sample: Batch, vocabulary: Vocabulary | None, seed: int
    ) -> Batch:
        """The labelled `examples` of a taxonomy, and the `sample` with more labels."""
        batch = Batch.join([examples, sample])
        by_item = spreads_to_items(self.stats)
        labels = batch.item_labels if by_item else batch.labels
        if not (labels == UNKNOWN).any() or (labels == UNKNOWN).all():
            return batch
        points = self._points(batch, len(examples), vocabulary)
        points = points if len(labels) == len(points) else points.pooled(batch.groups)
        is_tags, classes = self.stats.task == "multilabel", len(self.stats.classes)
        known = batch.targets if is_tags else one_hot(labels, classes).toarray()
        seeds = Seeds(
            known,
            labels != UNKNOWN,
            np.arange(len(labels)) < len(examples),
            self._with_ngrams(points, batch, known, vocabulary),
        )
        smooth = smoother(points, batch.groups if len(batch) < len(labels) else None)
        if is_tags:
            tags = spread_tags(smooth, seeds)
            found = np.where(seeds.is_labelled | tags.any(1), 0, UNKNOWN)
            return _repeated(replace(batch, labels=found, targets=tags), seeds.is_labelled)
        parents = batch.parents if by_item else batch.parents[batch.offsets[:-1]]
        found = self._classes(points, smooth, seeds, parents, seed)
        if len(examples) and vocabulary and len(labels) == len(batch.keys):
            own = np.where(seeds.is_example, UNKNOWN, labels)
            named = unless_contradicted(self._by_phrase(examples, batch, vocabulary), own)
            found = np.where(named == UNKNOWN, found, named)
        found = np.where(seeds.is_labelled, labels, found)
        if by_item:
            alone = batch.apart().take(np.flatnonzero(seeds.is_labelled))
            spread = Batch.join([replace(batch, item_labels=found), alone])
            return _repeated(spread, np.arange(len(spread)) >= len(batch))
        return _repeated(replace(batch, labels=found, targets=found), seeds.is_labelled)

    def _by_phrase(self, examples: Batch, batch: Batch, vocabulary: Vocabulary) -> Array:
        """(N,) the topic whose phrase a row holds. Nearness is blind to order and to stop words."""
        words, acronyms = examples.words, pa.array(self.acronyms, pa.string())
        is_phrase = (words.lengths > 1) & (
            words.filter(~vocabulary.is_stop[words.values]).lengths > 0
        )
        is_acronym = to_mask(pc.is_in(vocabulary.words.take(words.values), acronyms))
        tells = (is_phrase | (words.filter(is_acronym).lengths > 0)) & (examples.unknown_words == 0)
        chosen = np.flatnonzero(tells)
        return topics_by_phrase(words.take(chosen), examples.labels[chosen], batch.words)

    def _classes(
        self, points: Points, smooth: Smoother, seeds: Seeds, parents: Array, seed: int
    ) -> Array:
        """(N,) each point's topic, or `UNKNOWN` if it is among the least sure of that topic.

        A point whose label is one of the `parents` gets a class under that.
        """
        classes = len(self.stats.classes)
        new = self.topics - classes
        free = new or classes * self.has_other
        found = spread_classes(points, smooth, seeds, free, new > 0, seed)
        broad = np.flatnonzero(parents != UNKNOWN)
        is_under = topic_parents(self.stats.parents, found.shape[1]) == parents[broad, None]
        found[broad] = (found[broad] + 1e-12) * is_under
        found[broad] /= found[broad].sum(1, keepdims=True)
        topics, sureness = found.argmax(1), found.max(1)
        if self.has_other and not new:
            sureness = np.where(topics < classes, sureness, found[:, classes:].sum(1))
            topics = np.where(topics < classes, topics, self.stats.classes.index(OTHER))
        order = np.lexsort((-sureness, topics))
        sizes = np.bincount(topics)
        ranks = np.arange(len(order)) - (sizes.cumsum() - sizes)[topics[order]]
        topics[order[ranks >= SUREST * sizes[topics[order]]]] = UNKNOWN
        is_blank = (np.diff(points.words.indptr) == 0) & ~points.vectors.any(1)
        return np.where(is_blank, UNKNOWN, topics)

    def _points(self, batch: Batch, examples: int, vocabulary: Vocabulary | None) -> Points:
        """Stop words can tell two requests apart, but say nothing in the name of a topic."""
        vectors = unit_rows(standardised_vectors(batch, self.stats))
        if vocabulary is None:
            return Points.of(batch, None, vectors)
        bags = BagsOfWords.of(batch.words)
        is_idle = (bags.rows < examples) & vocabulary.is_stop[bags.ids]
        words = bags.matrix(bags.tfidf(vocabulary.idf) * ~is_idle, len(vocabulary))
        shared = np.flatnonzero(np.bincount(bags.ids) > 1)[: _MOST_CELLS // self.topics]
        return Points(scipy.sparse.csr_array(words[:, shared]), vectors, np.ones(len(shared)))

    def _with_ngrams(
        self, points: Points, batch: Batch, labels: Array, vocabulary: Vocabulary | None
    ) -> Points:
        """The points with n-grams in place of words, if they are short texts."""
        is_short = len(points) == len(batch.keys) and len(batch.words.values) < _SHORT * len(points)
        if not (vocabulary and self.stats.terms and is_short):
            return points
        encoder = NgramEncoder(Settings(), self.stats)
        encoder.initialise(batch, vocabulary, 0)
        encoder.weigh_features(batch, scipy.sparse.csr_array(labels))
        return replace(points, words=unit_sparse_rows(encoder.matrix(batch)))


def _repeated(batch: Batch, is_own: Array) -> Batch:
    """The groups that have labels, among which the user's own come several times."""
    own, has_labels = np.flatnonzero(is_own), batch.has_labels
    rows = np.diff(batch.offsets)
    times = int(np.clip(_OWN_SHARE * rows[has_labels].sum() / rows[own].sum(), 1, 8))
    return batch.take(np.concatenate([np.flatnonzero(has_labels), *[own] * (times - 1)]))

"""Each topic's name, size, top words and most typical items, from a sample of the training data."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse
from pydantic import Field

from scaleda.arrays.dense import UNKNOWN, Array
from scaleda.arrays.ragged import Ragged
from scaleda.artifact.saved_model import SavedModel
from scaleda.artifact.topic import Example, Topic
from scaleda.batching.batch import Batch
from scaleda.batching.source import DataSource
from scaleda.dataset.validation import copy_counts
from scaleda.models.scorer import Inference
from scaleda.ops.cpu.ranking import Ranking
from scaleda.records import SettingsRecord
from scaleda.threads import map_in_threads
from scaleda.topics.health import author_warnings, flag_wasted_topics
from scaleda.topics.novelty import NoveltySample
from scaleda.topics.phrases import phrase_names
from scaleda.topics.sampling import RowSampler
from scaleda.topics.top_words import top_words
from scaleda.topics.typical import TypicalItems

log = logging.getLogger(__name__)
SAMPLE_ROWS = 300_000  # of the training data, which describe a model
_RANKED_WORDS = 30_000  # the commonest
# With more pairs of a word and a topic than this, an item counts only for its likeliest topics.
_DENSE_CELLS, _SPARSE_TOPICS = 10_000_000, 10


class ReportSettings(SettingsRecord):
    """What a model keeps to describe its topics."""

    typical_items: int = Field(0, ge=0)
    """How many items of each topic are saved with the model. Above 0, it also keeps a sample of
    up to 15,000 rows, and its report in MLflow quotes rows. Whoever gets those can read them."""


def describe(model: SavedModel, source: DataSource) -> SavedModel:
    """The model with its `topics`, and all else that it keeps of the training data."""
    sums = _TopicSums(model)
    for rows, batch, inference in (map_in_threads if model.scorer.ops.shares_cores else map)(
        lambda pair: (*pair, model.scorer.infer(pair[1], items=True)),
        source.sample(model.manifest.trained_on, SAMPLE_ROWS),
    ):
        sums.add(rows, batch, inference)
    if sums.cut:
        log.info(
            "%d of %d groups have more than max_words=%d known words, and were cut.",
            *(sums.cut, sums.groups, model.max_words),
        )
    names, named, vocabulary = model.scorer.topics, model.scorer.named, model.vocabulary
    lineage = model.fingerprint if named < len(names) else ""
    words = top_words(sums.words, vocabulary) if vocabulary else [()] * len(names)
    sample = sums.sampler.sample()
    phrases = phrase_names(sample, model.stop_words) if sample else {}
    taxonomy = {entry.topic: entry for entry in getattr(model.scorer.settings, "taxonomy", ())}
    mass, parents, topics = np.maximum(sums.items, 1e-9), model.manifest.stats.parents, []
    for k, name in enumerate(names):
        fields = {
            "name": source.dataset.manifest.label_names.get(name, name),
            "size": mass[k] / mass.sum(),
            "words": words[k],
            "typical": sums.typical.of(k),
        }
        if k >= named:
            found = phrases.get(k) or plain_name(model, words[k], sums.typical.of(k))
            fields |= {"name": found or name, "lineage": lineage}
            if labelled := sums.labelled[k - named]:
                fields |= model.task.describe(sums.labels[k - named] / labelled)
        elif entry := taxonomy.get(name):
            fields |= {"description": entry.description, "parent": entry.parent}
        if k < len(parents) and parents[k] != name:
            fields["parent"] = parents[k]
        topics.append(Topic(topic=name, **fields))
    centres = np.ascontiguousarray(sums.vectors.T / mass[:, None], np.float32)
    if named < len(names):
        features = sums.features()
        topics = flag_wasted_topics(
            topics, features.T / mass[:, None] - features.sum(1) / mass.sum(), named
        )
    if named < len(names) and not model.manifest.stats.rows_are_groups:
        for warning in author_warnings(topics, sums.effective_groups(), sums.groups):
            log.warning("%s", warning)
    sizes = sums.with_copies.clip(1e-9)  # the copies count now that the topics have been judged
    topics = [
        t.model_copy(update={"size": float(s)})
        for t, s in zip(topics, sizes / sizes.sum(), strict=True)
    ]
    model = replace(model, topics=tuple(topics), centres=centres if centres.size else None)
    return replace(model, sample=sample, novelty=sums.known.fit())


class _TopicSums:
    """Sums over the items of the sample, each weighted by its probability of each topic."""

    def __init__(self, model: SavedModel) -> None:
        self._model, self.typical = model, TypicalItems(model)
        topics, named = len(model.scorer.topics), model.scorer.named
        shape = min(_RANKED_WORDS, len(model.vocabulary or ())), topics
        self._is_sparse = shape[0] * topics > _DENSE_CELLS
        self.words: Any = scipy.sparse.csc_array(shape, dtype=np.float32)
        self.items, self.groups, self.cut = np.zeros(topics), 0, 0
        self.with_copies = np.zeros(topics)  # as `items`, but the copies count too
        self.vectors = np.zeros((model.manifest.stats.vector_length, topics))
        self.labelled = np.zeros(topics - named)  # like `labels`, for discovered topics alone
        self.labels: Any = 0
        self._by_group = np.zeros((2, topics))  # the sum of the groups' items, and of their squares
        self.sampler, self.known = RowSampler(model), NoveltySample(model)

    def add(self, rows: pa.Table, batch: Batch, inference: Inference) -> None:
        model = self._model
        assert inference.items is not None
        self.sampler.add(rows, batch, inference)
        self.known.add(batch, inference.of_rows)
        items, shares = inference.items, inference.shares
        self.groups = self.groups + len(batch)
        self.cut = self.cut + batch.count_longer(model.max_words)
        by_group = shares * np.diff(batch.offsets)[:, None]
        self._by_group += by_group.sum(0), (by_group**2).sum(0)
        known = batch.labels != UNKNOWN
        discovered = shares[known, model.scorer.named :].T
        self.labelled += discovered.sum(1)
        self.labels += discovered @ model.task.label_matrix(batch.targets[known]).astype(float)
        bags, copies = inference.words, copy_counts(rows)
        weights = bags.counts if bags else batch.weights
        self.items += weights @ items
        self.with_copies += weights * (copies[bags.rows] if bags else copies) @ items
        if model.vocabulary:
            counts = _word_counts(batch, inference, self.words.shape[0])
            self.words = self.words + counts @ (_likeliest(items) if self._is_sparse else items)
        self.vectors += (batch.vectors.T * batch.weights) @ inference.of_rows
        self.typical.add(rows, batch, inference)

    def effective_groups(self) -> Array:
        """(K,) over how many equal groups each topic would be as thinly spread as it is."""
        return np.asarray(self._by_group[0] ** 2 / self._by_group[1].clip(1e-18))

    def features(self) -> Array:
        """(D, K) each topic's summed vectors, or else the TF-IDF of the commonest words."""
        if len(self.vectors) or not self._model.vocabulary:
            return self.vectors
        words = scipy.sparse.csr_array(self.words)[: _DENSE_CELLS // len(self.items)].toarray()
        return np.asarray(words * self._model.vocabulary.idf[: len(words), None])


def _likeliest(probabilities: Array) -> scipy.sparse.csr_array:
    """The same matrix with only the largest few entries of each row."""
    top = Ranking.of(probabilities, _SPARSE_TOPICS)
    offsets = np.arange(len(probabilities) + 1) * top.indices.shape[1]
    return scipy.sparse.csr_array(
        (top.values.ravel(), top.indices.ravel(), offsets), probabilities.shape
    )


def plain_name(model: SavedModel, words: tuple[str, ...], typical: tuple[Example, ...]) -> str:
    """The name of a topic that has no phrases: its top words, or an item that the model keeps."""
    kept = typical[: min(1, model.manifest.settings["typical_items"])]
    return ", ".join(words[:3]) or "".join(f"like {item.id}" for item in kept)


def _word_counts(batch: Batch, inference: Inference, words: int) -> scipy.sparse.csc_array:
    """(words, items) how often each item holds each of the commonest words."""
    lists, counts = batch.words, np.ones(len(batch.words.values), np.float32)
    if bags := inference.words:
        lists, counts = Ragged(np.arange(len(bags.ids) + 1), bags.ids), bags.counts
    is_common = lists.values < words
    common = lists.filter(is_common)
    return scipy.sparse.csc_array(
        (counts[is_common], common.values, common.offsets), (words, len(common))
    )

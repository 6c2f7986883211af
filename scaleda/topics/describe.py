"""Each topic's name, size, top words and most typical items, from a sample of the training data."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse
import torch
from pydantic import Field

from scaleda.arrays.dense import UNKNOWN, Array
from scaleda.arrays.ragged import Ragged
from scaleda.artifact.saved_model import SavedModel
from scaleda.artifact.topic import Example, LabelShare, Topic
from scaleda.batching.batch import Batch
from scaleda.batching.source import DataSource
from scaleda.dataset.stats import DatasetStats
from scaleda.models.base import Inference
from scaleda.records import Record
from scaleda.topics.examples import example
from scaleda.topics.health import flag_wasted_topics
from scaleda.topics.top_words import top_words

log = logging.getLogger(__name__)
_SAMPLE_ROWS = 300_000
_LABELS = 3
_RANKED_WORDS = 30_000  # the commonest
_FULL_DOCUMENT = 30  # words; a shorter one is too easily pure to be typical


class ReportSettings(Record):
    typical_items: int = Field(
        5, ge=0, description="Training items that the model keeps for each topic, as examples."
    )


def describe(model: SavedModel, source: DataSource, settings: ReportSettings) -> SavedModel:
    """The model with its `topics` and `centres`."""
    names, vocabulary = model.network.topics, model.vocabulary
    lineage = model.fingerprint if model.network.named < len(names) else ""
    mass = np.zeros(len(names))
    word_mass = np.zeros((min(_RANKED_WORDS, len(vocabulary or ())), len(names)), np.float32)
    vector_mass = np.zeros((model.manifest.stats.vector_length, len(names)))
    typical: list[list[tuple[float, Example]]] = [[] for _ in names]
    stats, label_masses, groups, cut = model.manifest.stats, [], 0, 0
    for rows, batch in source.sample(model.manifest.trained_on, _SAMPLE_ROWS):
        with torch.no_grad():
            inference = model.network.infer(batch, items=True)
        assert inference.items is not None
        probabilities, shares = inference.items.cpu().numpy(), inference.shares.cpu().numpy()
        label_masses.append(_label_mass(batch, shares, stats))
        groups, cut = groups + len(batch), cut + batch.count_longer(model.max_words)
        mass += (inference.words.counts if inference.words else batch.weights) @ probabilities
        if vocabulary:
            word_mass += _word_counts(batch, inference, len(word_mass)) @ probabilities
        if inference.words:
            length = np.minimum(1, batch.words.lengths / _FULL_DOCUMENT)
            probabilities = shares * length[:, None]
        vector_mass += (batch.vectors.T * batch.weights) @ probabilities
        _note_typical(typical, rows, probabilities * batch.weights[:, None], settings.typical_items)

    if cut:
        log.info(
            "%d of %d groups have more than max_words=%d known words, and were cut.",
            *(cut, groups, model.max_words),
        )
    words = top_words(word_mass, vocabulary) if vocabulary else [()] * len(names)
    named, label_mass = model.network.named, np.sum(label_masses, 0)
    mass = np.maximum(mass, 1e-9)
    topics = []
    for k, name in enumerate(names):
        examples = tuple(item for _, item in typical[k])
        title = name if k < named else _name(words[k], examples) or name
        fields = {"size": mass[k] / mass.sum(), "words": words[k], "typical": examples}
        labels = {} if k < named else _label_fields(label_mass[k], stats) | {"lineage": lineage}
        topics.append(Topic(topic=name, name=title, **fields, **labels))
    features = (
        vector_mass
        if len(vector_mass) or not vocabulary
        else word_mass * vocabulary.idf[: len(word_mass), None]
    )
    means = np.ascontiguousarray(features.T / mass[:, None], np.float32)
    marked = flag_wasted_topics(topics, means - features.sum(1) / mass.sum(), named)
    return replace(model, topics=marked, centres=means if len(vector_mass) else None)


def _name(words: tuple[str, ...], typical: tuple[Example, ...]) -> str:
    return ", ".join(words[:3]) or "".join(f"like {item.id}" for item in typical[:1])


def _label_mass(batch: Batch, shares: Array, stats: DatasetStats) -> Array:
    """(K, 1 + C) each topic's mass among labelled groups, and its part of each label's."""
    known = batch.labels != UNKNOWN
    labels = batch.targets[known]
    if stats.task == "multiclass":
        labels = batch.labels[known, None] == np.arange(len(stats.classes))
    mass: Array = shares[known].T @ np.column_stack([np.ones(len(labels)), labels])
    return mass


def _label_fields(mass: Array, stats: DatasetStats) -> dict[str, Any]:
    """Table 4 of the TAM paper, for one topic."""
    if not mass[0]:
        return {}
    means = mass[1:] / mass[0]
    if stats.task == "regression":
        return {"mean_label": means[0]}
    commonest = np.argsort(-means, kind="stable")[:_LABELS]
    return {"labels": [LabelShare(label=stats.classes[c], share=means[c]) for c in commonest]}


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


def _note_typical(
    typical: list[list[tuple[float, Example]]], rows: pa.Table, fit: Array, most: int
) -> None:
    most_here = min(most, len(rows))
    if not most_here:
        return
    values, best = torch.from_numpy(fit).topk(most_here, dim=0)
    for topic, kept in enumerate(typical):
        least = kept[-1][0] if len(kept) == most else 0
        for value, row in zip(values[:, topic].tolist(), best[:, topic].tolist(), strict=True):
            if value > least:
                kept.append((value, example(rows, row)))
        kept[:] = sorted(kept, key=lambda pair: -pair[0])[:most]

"""Each topic's name, size, top words and most typical items, from a sample of the training data."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse
import torch
from pydantic import Field

from scaleda.data.batch import UNKNOWN, Batch
from scaleda.data.ragged import Array, Ragged, single
from scaleda.data.source import Source
from scaleda.data.survey import Shape
from scaleda.data.vocabulary import Vocabulary
from scaleda.models.protocol import Inference
from scaleda.records import Record
from scaleda.report.examples import example
from scaleda.report.health import diagnose
from scaleda.scoring.coherence import DIVERSITY_WORDS
from scaleda.scoring.saved import Example, LabelShare, SavedModel, Topic

log = logging.getLogger(__name__)
_SAMPLE_ROWS = 300_000
_LABELS = 3
_RANKED_WORDS = 30_000  # the commonest
_RELEVANCE = 0.6  # lambda of Sievert and Shirley (2014)
_FULL_DOCUMENT = 30  # words; a shorter one is too easily pure to be typical


class ReportSettings(Record):
    typical_items: int = Field(
        5, ge=0, description="Training items that the model keeps for each topic, as examples."
    )


def describe(model: SavedModel, source: Source, settings: ReportSettings) -> SavedModel:
    """The model with its `topics` and `centres`."""
    names, vocabulary = model.network.topics, model.vocabulary
    lineage = model.fingerprint if model.network.named < len(names) else ""
    mass = np.zeros(len(names))
    word_mass = np.zeros((min(_RANKED_WORDS, len(vocabulary or ())), len(names)), np.float32)
    vector_mass = np.zeros((model.manifest.shape.vector_length, len(names)))
    typical: list[list[tuple[float, Example]]] = [[] for _ in names]
    shape, label_masses, groups, cut = model.manifest.shape, [], 0, 0
    for rows, batch in source.sample(model.manifest.trained_on, _SAMPLE_ROWS):
        with torch.no_grad():
            inference = model.network.infer(batch, items=True)
        assert inference.items is not None
        beliefs, shares = inference.items.cpu().numpy(), inference.shares.cpu().numpy()
        label_masses.append(_label_mass(batch, shares, shape))
        groups, cut = groups + len(batch), cut + batch.count_longer(model.max_words)
        mass += (inference.words.counts if inference.words else batch.weights) @ beliefs
        if vocabulary:
            word_mass += _word_counts(batch, inference, len(word_mass)) @ beliefs
        if inference.words:
            length = np.minimum(1, batch.words.lengths / _FULL_DOCUMENT)
            beliefs = shares * length[:, None]
        vector_mass += (batch.vectors.T * batch.weights) @ beliefs
        _note_typical(typical, rows, beliefs * batch.weights[:, None], settings.typical_items)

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
        labels = {} if k < named else _label_fields(label_mass[k], shape) | {"lineage": lineage}
        topics.append(Topic(topic=name, name=title, **fields, **labels))
    features = (
        vector_mass
        if len(vector_mass) or not vocabulary
        else word_mass * vocabulary.idf[: len(word_mass), None]
    )
    means = np.ascontiguousarray(features.T / mass[:, None], np.float32)
    marked = diagnose(topics, means - features.sum(1) / mass.sum(), named)
    return replace(model, topics=marked, centres=means if len(vector_mass) else None)


def _name(words: tuple[str, ...], typical: tuple[Example, ...]) -> str:
    return ", ".join(words[:3]) or "".join(f"like {item.id}" for item in typical[:1])


def _label_mass(batch: Batch, shares: Array, shape: Shape) -> Array:
    """(K, 1 + C) each topic's mass among labelled groups, and its part of each label's."""
    known = batch.labels != UNKNOWN
    labels = batch.targets[known]
    if shape.task == "multiclass":
        labels = batch.labels[known, None] == np.arange(len(shape.classes))
    mass: Array = shares[known].T @ np.column_stack([np.ones(len(labels)), labels])
    return mass


def _label_fields(mass: Array, shape: Shape) -> dict[str, Any]:
    """Table 4 of the TAM paper, for one topic."""
    if not mass[0]:
        return {}
    means = mass[1:] / mass[0]
    if shape.task == "regression":
        return {"mean_label": means[0]}
    commonest = np.argsort(-means, kind="stable")[:_LABELS]
    return {"labels": [LabelShare(label=shape.classes[c], share=means[c]) for c in commonest]}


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


def top_words(mass: Array, vocabulary: Vocabulary) -> list[tuple[str, ...]]:
    """Rank by relevance, from the expected count (V, K) of each word in each topic.

    Relevance is log p(w | k) - (1 - lambda) log p(w). Stop words are never listed, and a word
    counts once, whichever columns it came from.
    """
    listed = np.flatnonzero(~vocabulary.is_stop[: len(mass)])
    words = single(vocabulary.words.take(listed)).dictionary_encode()
    merged = np.zeros((len(words.dictionary), mass.shape[1]))
    np.add.at(merged, words.indices.to_numpy(), mass[listed])
    relevance = merged / np.maximum(merged.sum(1, keepdims=True), 1e-9) ** (1 - _RELEVANCE)
    order = np.argsort(-relevance, axis=0, kind="stable")[:DIVERSITY_WORDS]
    return [
        tuple(words.dictionary.take(top[relevance[top, topic] > 0]).to_pylist())
        for topic, top in enumerate(order.T)
    ]

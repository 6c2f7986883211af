"""How alike topics are, by their mean vectors, their typical words, or their top words."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import UNKNOWN, Array, unit_rows
from scaleda.artifact.saved_model import SavedModel
from scaleda.artifact.topic import Topic


def topic_similarities(model: SavedModel) -> Array:
    """(K, K) the cosine between each two topics of a model."""
    if model.centres is not None:
        profiles = model.centres - model.centres.mean(0)
    elif model.novelty and model.vocabulary:  # top words seldom overlap, even in close topics
        table = model.novelty.typicality
        profiles = unit_rows(table[~model.vocabulary.is_stop[: len(table)]].T.astype(np.float32))
        profiles = (profiles - profiles.mean(0)) * profiles.any(1, keepdims=True)
        for edit in model.edits:
            profiles = edit.origins @ profiles
    else:
        (profiles,) = word_profiles(model.topics)
    return np.asarray(unit_rows(profiles) @ unit_rows(profiles).T, float)


def word_profiles(*models: Sequence[Topic]) -> tuple[Array, ...]:
    """For each model, (K, W): its topics' top words, weighing less with each rank."""
    words = sorted({word for topics in models for topic in topics for word in topic.words})
    profiles = tuple(np.zeros((len(topics), len(words)), np.float32) for topics in models)
    for profile, topics in zip(profiles, models, strict=True):
        for row, topic in zip(profile, topics, strict=True):
            row[positions_in(topic.words, words)] = 1 / (4 + np.arange(len(topic.words)))
    return profiles


def positions_in(new: Sequence[str], old: Sequence[str]) -> Array:
    """The position of each of `new` in `old`, or `UNKNOWN` if it is not there."""
    found = pc.index_in(pa.array(new, pa.string()), pa.array(old, pa.string()))
    return np.asarray(found.fill_null(UNKNOWN), np.int64)

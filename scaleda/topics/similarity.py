"""How alike topics are, by their top words or by their mean vectors."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import UNKNOWN, Array, unit_rows
from scaleda.artifact.saved_model import SavedModel
from scaleda.artifact.topic import Topic


def topic_similarities(model: SavedModel) -> Array:
    """(K, K) the cosine between each two topics of a model."""
    if model.centres is None:
        (profiles,) = word_profiles(model.topics)
    else:
        profiles = model.centres - model.centres.mean(0)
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

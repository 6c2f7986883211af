"""How alike topics are, by their mean vectors, the words of their rows, or their top words."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import UNKNOWN, Array, one_hot, unit_rows
from scaleda.artifact.row_sample import RowSample
from scaleda.artifact.saved_model import SavedModel
from scaleda.artifact.topic import Topic
from scaleda.models.edited.edits import tfidf
from scaleda.text.vocabulary import Vocabulary

_WORDS, _CELLS = 3000, 10_000_000  # the commonest words, and the most pairs of one and a topic


def topic_similarities(model: SavedModel) -> Array:
    """(K, K) the cosine between each two topics of a model."""
    if model.centres is not None:
        profiles = model.centres - model.centres.mean(0)
    elif model.sample and model.vocabulary and not model.scorer.named:
        profiles = _sample_profiles(model, model.sample, model.vocabulary)
    else:
        (profiles,) = word_profiles(model.topics)
    return np.asarray(unit_rows(profiles) @ unit_rows(profiles).T, float)


def _sample_profiles(model: SavedModel, sample: RowSample, vocabulary: Vocabulary) -> Array:
    """(K, W) how much more each topic uses each common word than the others do.

    Top words alone seldom overlap, even between topics that are close.
    """
    words = np.flatnonzero(~vocabulary.is_stop)[: min(_WORDS, _CELLS // len(model.topics))]
    rows = tfidf(sample.batch(model.featuriser), words, vocabulary.idf[words])
    roots = unit_rows(np.sqrt((one_hot(sample.topics, len(model.topics)).T @ rows).toarray()))
    return np.asarray((roots - roots.mean(0)) * roots.any(1, keepdims=True))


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

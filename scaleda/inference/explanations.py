"""A model's attention as columns: the words that weighed most, or all of it."""

import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import Array, one_hot
from scaleda.arrays.ragged import offsets_from_lengths, segment_ids, sums
from scaleda.artifact.saved_model import SavedModel
from scaleda.batching.batch import Batch

_WORDS = 10


def top_attention_words(model: SavedModel, batch: Batch, shares: Array) -> pa.ListArray:
    """Each group's words with the most attention, their share of it, and their topic.

    A word's topic is the one with the largest product of its attention and its share of the group.
    """
    assert model.vocabulary is not None
    attention, size = model.scorer.attend(batch), len(model.vocabulary)
    owners, heft = segment_ids(attention.words.offsets), abs(attention.weights)
    pairs, places = np.unique(owners * size + attention.words.values, return_inverse=True)
    groups, words = np.divmod(pairs, size)
    weights = np.bincount(places, heft) / sums(heft, attention.words.offsets)[groups].clip(1e-30)
    by_topic = one_hot(places, len(pairs)).T @ (attention.by_topic * shares[owners])

    counts = np.bincount(groups, minlength=len(batch))
    ranks = np.arange(len(pairs)) - offsets_from_lengths(counts)[groups]
    kept = np.lexsort((-weights, groups))[ranks < _WORDS]
    fields = {
        "word": model.vocabulary.words.take(words[kept]),
        "topic": model.topic_ids.take(by_topic[kept].argmax(1)),
        "weight": weights[kept].astype(np.float32),
    }
    offsets = offsets_from_lengths(np.minimum(counts, _WORDS)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, pa.record_batch(fields).to_struct_array())


def attention_table(model: SavedModel, batch: Batch, group_ids: pa.Array) -> pa.Table:
    """One row for each word that the model read, in order."""
    assert model.vocabulary is not None
    attention = model.scorer.attend(batch)
    owners, by_topic = segment_ids(attention.words.offsets), attention.by_topic
    return pa.table(
        {
            "group_id": group_ids.take(owners),
            "position": attention.words.positions,
            "word": model.vocabulary.words.take(attention.words.values),
            "weight": attention.weights,
            "attention": pa.FixedSizeListArray.from_arrays(by_topic.ravel(), by_topic.shape[1]),
        }
    )

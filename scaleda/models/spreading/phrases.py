"""Finding the rows that hold a topic's name or keyword, word for word."""

import numpy as np

from scaleda.arrays.dense import UNKNOWN, Array
from scaleda.arrays.hashing import splitmix64
from scaleda.arrays.ragged import Ragged, segment_ids

_LONGEST = 5  # words; anything longer is a description


def topics_by_phrase(phrases: Ragged, topics: Array, texts: Ragged) -> Array:
    """Each text's topic, by the longest of the `phrases` that it holds. Both are word ids.

    A text gets `UNKNOWN` if it holds none, or if phrases of several `topics` are equally long.
    """
    found = np.full(len(texts), UNKNOWN)
    for length in np.unique(phrases.lengths[phrases.lengths <= _LONGEST]):
        rows, runs = _runs(texts, length)
        owners, wanted = _runs(
            phrases.take(chosen := np.flatnonzero(phrases.lengths == length)), length
        )
        rows, runs = rows[is_held := np.isin(runs, wanted)], runs[is_held]
        lowest, highest = np.full(len(texts), topics.max() + 1), np.full(len(texts), UNKNOWN)
        for run, topic in zip(wanted, topics[chosen[owners]], strict=True):
            own = rows[runs == run]
            lowest[own], highest[own] = (
                np.minimum(lowest[own], topic),
                np.maximum(highest[own], topic),
            )
        found[rows] = np.where(lowest == highest, highest, UNKNOWN)[rows]
    return found


def unless_contradicted(found: Array, labels: Array) -> Array:
    """The topics that phrases gave, without any that most `labels` of its texts contradict.

    "Exchange rate" names one topic, and may yet stand in the texts of several others.
    """
    is_checked = (found != UNKNOWN) & (labels != UNKNOWN)
    votes = np.where(found == labels, 1, -1)[is_checked]
    contradicted = np.flatnonzero(np.bincount(found[is_checked], votes) < 0)
    return np.where(np.isin(found, contradicted), UNKNOWN, found)


def _runs(texts: Ragged, length: int) -> tuple[Array, Array]:
    """The text and the hash of every run of so many words."""
    rows = segment_ids(texts.offsets)
    starts = np.flatnonzero(np.arange(len(rows)) + length <= texts.offsets[rows + 1])
    hashes = np.zeros(len(starts), np.uint64)
    for step in range(length):
        hashes = splitmix64(hashes, texts.values[starts + step] + 1)
    return rows[starts], hashes

"""Ranking the words that describe each topic."""

from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow.compute as pc
import scipy.sparse

from scaleda.arrays.dense import Array, contiguous, one_hot, to_mask
from scaleda.evaluation.coherence import DIVERSITY_WORDS
from scaleda.text.vocabulary import Vocabulary

# Digits alone, a letter alone, and half of a flag. One character of Chinese or Korean is a word.
STRAY = r"^(\pN+|[\p{Lu}\p{Ll}\p{Arabic}\p{Hebrew}\x{1F1E6}-\x{1F1FF}])$"


def top_words(mass: Any, vocabulary: Vocabulary) -> list[tuple[str, ...]]:
    """Each topic's most telling words, from a dense or sparse matrix (V, K) of expected counts.

    Words rank by sqrt p(w | k) - sqrt p(w), their term of the Hellinger distance between the topic
    and the whole data, so one that is as common everywhere scores 0. Stop words, numbers and single
    letters are never listed, and a word counts once, whichever columns it came from.
    """
    is_stray = to_mask(pc.match_substring_regex(vocabulary.words[: mass.shape[0]], STRAY))
    listed = np.flatnonzero(~(vocabulary.is_stop[: mass.shape[0]] | is_stray))
    words = contiguous(vocabulary.words.take(listed)).dictionary_encode()
    merging = one_hot(words.indices.to_numpy(), len(words.dictionary)).T
    merged = scipy.sparse.csc_array(merging @ mass[listed], dtype=float)
    merged.sort_indices()
    in_topic = merged.data / np.repeat(merged.sum(0), np.diff(merged.indptr)).clip(1e-18)
    overall = merged.sum(1) / max(merged.sum(), 1e-18)
    scores = np.sqrt(in_topic) - np.sqrt(overall[merged.indices])
    ranked = (
        merged.indices[start:end][_best(scores[start:end])]
        for start, end in pairwise(merged.indptr)
    )
    return [tuple(words.dictionary.take(top).to_pylist()) for top in ranked]


def _best(scores: Array) -> Array:
    """The positions of the highest scores, in order. A stable sort of all would be slow."""
    least = np.sort(scores)[-DIVERSITY_WORDS:].min(initial=np.inf)
    high = np.flatnonzero(scores >= least)
    return high[np.argsort(-scores[high], kind="stable")[:DIVERSITY_WORDS]]

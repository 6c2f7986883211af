"""Ranking the words that describe each topic."""

from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse

from scaleda.arrays.dense import contiguous, one_hot
from scaleda.evaluation.coherence import DIVERSITY_WORDS
from scaleda.text.vocabulary import Vocabulary

_RELEVANCE = 0.6  # lambda of Sievert and Shirley (2014)


def top_words(mass: Any, vocabulary: Vocabulary) -> list[tuple[str, ...]]:
    """Each topic's most relevant words, from a dense or sparse matrix (V, K) of expected counts.

    Relevance is log p(w | k) - (1 - lambda) log p(w). Stop words are never listed, and a word
    counts once, whichever columns it came from.
    """
    listed = np.flatnonzero(~vocabulary.is_stop[: mass.shape[0]])
    words = contiguous(vocabulary.words.take(listed)).dictionary_encode()
    merging = one_hot(words.indices.to_numpy(), len(words.dictionary)).T
    merged = scipy.sparse.csc_array(merging @ mass[listed], dtype=float)
    merged.sort_indices()
    relevance = merged.data / np.maximum(merged.sum(1), 1e-9)[merged.indices] ** (1 - _RELEVANCE)
    ranked = (
        merged.indices[start:end][
            np.argsort(-relevance[start:end], kind="stable")[:DIVERSITY_WORDS]
        ]
        for start, end in pairwise(merged.indptr)
    )
    return [tuple(words.dictionary.take(top).to_pylist()) for top in ranked]

"""Ranking the words that describe each topic."""

from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow.compute as pc
import scipy.sparse

from scaleda.arrays.dense import contiguous, one_hot, to_mask
from scaleda.evaluation.coherence import DIVERSITY_WORDS
from scaleda.text.vocabulary import Vocabulary

_RELEVANCE = 0.6  # lambda of Sievert and Shirley (2014)
# Digits alone, a letter alone, and half of a flag. One character of Chinese or Korean is a word.
_STRAY = r"^(\pN+|[\p{Lu}\p{Ll}\p{Arabic}\p{Hebrew}\x{1F1E6}-\x{1F1FF}])$"


def top_words(mass: Any, vocabulary: Vocabulary) -> list[tuple[str, ...]]:
    """Each topic's most relevant words, from a dense or sparse matrix (V, K) of expected counts.

    Relevance is log p(w | k) - (1 - lambda) log p(w). Stop words, numbers and single letters are
    never listed, and a word counts once, whichever columns it came from.
    """
    is_stray = to_mask(pc.match_substring_regex(vocabulary.words[: mass.shape[0]], _STRAY))
    listed = np.flatnonzero(~(vocabulary.is_stop[: mass.shape[0]] | is_stray))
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

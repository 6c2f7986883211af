"""Ranking the words that describe each topic."""

import numpy as np

from scaleda.arrays.dense import Array, contiguous
from scaleda.evaluation.coherence import DIVERSITY_WORDS
from scaleda.text.vocabulary import Vocabulary

_RELEVANCE = 0.6  # lambda of Sievert and Shirley (2014)


def top_words(mass: Array, vocabulary: Vocabulary) -> list[tuple[str, ...]]:
    """Rank by relevance, from the expected count (V, K) of each word in each topic.

    Relevance is log p(w | k) - (1 - lambda) log p(w). Stop words are never listed, and a word
    counts once, whichever columns it came from.
    """
    listed = np.flatnonzero(~vocabulary.is_stop[: len(mass)])
    words = contiguous(vocabulary.words.take(listed)).dictionary_encode()
    merged = np.zeros((len(words.dictionary), mass.shape[1]))
    np.add.at(merged, words.indices.to_numpy(), mass[listed])
    relevance = merged / np.maximum(merged.sum(1, keepdims=True), 1e-9) ** (1 - _RELEVANCE)
    order = np.argsort(-relevance, axis=0, kind="stable")[:DIVERSITY_WORDS]
    return [
        tuple(words.dictionary.take(top[relevance[top, topic] > 0]).to_pylist())
        for topic, top in enumerate(order.T)
    ]

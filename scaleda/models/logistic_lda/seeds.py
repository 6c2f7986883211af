"""Seed words, which act as labels: on the word itself, or on a short text that holds it."""

import logging

import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import UNKNOWN, Array
from scaleda.errors import ScaledaError, examples
from scaleda.text.tokeniser import tokenise
from scaleda.text.vocabulary import Vocabulary

log = logging.getLogger(__name__)


def seed_topics(
    seed_words: dict[str, tuple[str, ...]], topics: tuple[str, ...], vocabulary: Vocabulary
) -> Array:
    """(V,) the topic that each word is a seed of. A word given to two topics seeds neither."""
    seeded, claims = np.full(len(vocabulary), UNKNOWN, np.int32), np.zeros(len(vocabulary), int)
    for topic, phrases in seed_words.items():
        tokens = tokenise(pa.array(phrases, pa.string()), vocabulary.version)
        words = tokens.dictionary.take(np.unique(tokens.indices.values))
        ids = np.array([vocabulary.lookup(c, words) for c in np.unique(vocabulary.columns)])
        found = np.isin(np.arange(len(vocabulary)), ids) & ~vocabulary.is_stop
        if not found.any():
            raise ScaledaError(
                f"No seed word of {topic!r} is in the vocabulary: {examples(phrases)}."
            )
        if absent := words.filter((ids == UNKNOWN).all(0)).to_pylist():
            log.warning(
                "Seed words of %r that are not in the vocabulary: %s.", topic, examples(absent)
            )
        seeded[found] = topics.index(topic)
        claims += found
    return np.where(claims > 1, np.int32(UNKNOWN), seeded)

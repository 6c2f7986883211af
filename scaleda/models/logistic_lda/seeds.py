"""Seed words, which act as labels: on the word itself, or on a short text that holds it."""

import logging

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import UNKNOWN, Array, to_mask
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
        found = to_mask(pc.is_in(vocabulary.words, words)) & ~vocabulary.is_stop
        if not found.any():
            raise ScaledaError(
                f"No seed word of {topic!r} is in the vocabulary: {examples(phrases)}."
            )
        if absent := words.filter(pc.invert(pc.is_in(words, vocabulary.words))).to_pylist():
            log.warning(
                "Seed words of %r that are not in the vocabulary: %s.", topic, examples(absent)
            )
        seeded[found] = topics.index(topic)
        claims += found
    return np.where(claims > 1, np.int32(UNKNOWN), seeded)

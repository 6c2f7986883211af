"""The stop words of other languages than English, and the languages of some word counts."""

from functools import cache

import numpy as np
import pyarrow as pa
import stopwordsiso

from scaleda.arrays.dense import Array
from scaleda.text.stop_words import ENGLISH
from scaleda.text.tokeniser import tokenise

CODES = frozenset(stopwordsiso.langs() - {"en"})
_COMMONEST = 500  # words
_LEAST_WORDS, _LEAST_SHARE = 5, 0.015  # of a language's stop words; their share of all words


@cache
def stop_words_of(code: str) -> frozenset[str]:
    """A language's stop words as the tokeniser spells them."""
    tokens = tokenise(pa.array(sorted(stopwordsiso.stopwords(code))))
    single = tokens.indices.take(np.flatnonzero(tokens.indices.lengths == 1))
    return frozenset(tokens.dictionary.take(single.values).to_pylist())


def languages_of(words: pa.Array, rows: Array) -> list[str]:
    """The codes of the languages beside English whose stop words are common, the commonest first.

    `rows` counts the rows that hold each of the `words`. A word speaks for one language alone, and
    for none if English texts could hold it, as they do numbers and single letters.
    """
    commonest = np.argsort(-rows, kind="stable")[:_COMMONEST]
    shares = dict(
        zip(words.take(commonest).to_pylist(), rows[commonest] / max(1, rows.sum()), strict=True)
    )
    left = shares.keys() - ENGLISH - stopwordsiso.stopwords("en")
    left, found = {word for word in left if not word.isdigit()}, list[str]()
    while True:
        held = {code: left & stopwordsiso.stopwords(code) for code in sorted(CODES)}
        mass = {
            code: sum(map(shares.__getitem__, own))
            for code, own in held.items()
            if len(own) >= _LEAST_WORDS
        }
        if max(mass.values(), default=0) < _LEAST_SHARE:
            return found
        found.append(max(mass, key=mass.__getitem__))
        left -= held[found[-1]]

"""The stop words of other languages than English, and the language of some word counts."""

from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import stopwordsiso

from scaleda.arrays.dense import Array, to_mask
from scaleda.text.stop_words import ENGLISH
from scaleda.text.tokeniser import tokenise

CODES = frozenset(stopwordsiso.langs() - {"en"})
_COMMONEST, _LEAST_SHARE = 300, 0.1  # words; and the share of all words that stop words make up


@cache
def stop_words_of(code: str) -> frozenset[str]:
    """A language's stop words as the tokeniser spells them, and the English ones."""
    tokens = tokenise(pa.array(sorted(stopwordsiso.stopwords(code))))
    single = tokens.indices.take(np.flatnonzero(tokens.indices.lengths == 1))
    return ENGLISH | {*tokens.dictionary.take(single.values).to_pylist()}


def language_of(words: pa.Array, rows: Array) -> str | None:
    """The code of the language whose stop words are commonest, if they outnumber English ones.

    `rows` counts the rows that hold each of the `words`.
    """
    commonest = np.argsort(-rows, kind="stable")[:_COMMONEST]
    words, shares = words.take(commonest), rows[commonest] / max(1, rows.sum())

    def share(stop_words: frozenset[str]) -> float:
        return float(shares @ to_mask(pc.is_in(words, pa.array(stop_words, words.type))))

    if (english := share(ENGLISH)) > 2 * _LEAST_SHARE:
        return None
    found = {code: share(stopwordsiso.stopwords(code) - ENGLISH) for code in sorted(CODES)}
    best = max(found, key=found.__getitem__)
    return best if found[best] > max(_LEAST_SHARE, 2 * english) else None

"""Naming topics by the phrases that set their rows apart, in the spelling of those rows.

The words that best tell a topic from the others are its seeds. A seed grows into a phrase for as
long as the same neighbour stands beside it often enough: "security" becomes "Social Security".
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from scaleda.arrays.dense import Array, one_hot
from scaleda.arrays.hashing import hash_bytes
from scaleda.arrays.ragged import Ragged
from scaleda.artifact.row_sample import RowSample
from scaleda.inputs.text import KIND as TEXT
from scaleda.inputs.text import text_columns
from scaleda.text.boilerplate import Boilerplate
from scaleda.topics.written_words import WrittenWords

PHRASES = 3  # in a name
_SEEDS = 12  # the most that are tried
_COVERAGE = 0.4  # of a seed's occurrences in a topic, which its phrase must have
_LEAST_ROWS = 3  # in which a phrase of several words must stand
_LONGEST, _LONGEST_UNSPACED = 4, 10  # in words, and in characters
# If so many of the words are no stop words, the texts are in a language that the list lacks.
_NO_STOP_WORDS = 0.9
_FUNCTION_LETTERS, _FUNCTION_SHARE = 5, 0.01  # the most of a function word; its least share of rows
# Words count as one if they differ only in an English ending, or only after their sixth letter.
_STEM = re.compile(r"^(\D{3,6}?)(?:ing|ers?|e[ds]?|s|(?<=\D{6})\D*)$")


def phrase_names(sample: RowSample, stop_words: pa.Array) -> dict[int, str]:
    """A name for each topic of the sample, by its position. Those without phrases have none."""
    if not text_columns(sample.rows):
        return {}
    words = WrittenWords.of(TEXT.content(sample.rows), stop_words)
    if words.is_edge[words.ids].sum() > _NO_STOP_WORDS * words.is_inner[words.ids].sum():
        words = replace(words, is_edge=words.is_edge & ~_function_words(words, sample.topics))
    places, seeds = _seeds(words)
    is_own = ~_in_boilerplate(words, len(sample))[places]
    places, seeds = places[is_own], seeds[is_own]
    scores = _scores(words.rows[places], seeds, sample)
    keys = sample.topics[words.rows[places]] * scores.shape[1] + seeds
    order = np.argsort(keys, kind="stable")
    keys, places, names = keys[order], places[order], {}
    for topic in np.unique(sample.topics).tolist():
        own = slice(*scores.indptr[topic : topic + 2])
        best = np.argsort(-scores.data[own], kind="stable")[:_SEEDS]
        wanted = topic * scores.shape[1] + scores.indices[own][best].astype(np.int64)
        spans = zip(keys.searchsorted(wanted), keys.searchsorted(wanted, "right"), strict=True)
        if name := _name(words, (_grow(words, places[start:end]) for start, end in spans)):
            names[topic] = name
    return names


def _function_words(words: WrittenWords, topics: Array) -> Array:
    """(U,) whether each word is short, and common even outside the topic that has it most."""
    holds = _holds(words.rows, words.ids, (len(topics), len(words.folded)))
    counts = one_hot(topics, topics.max() + 1).T @ holds
    elsewhere = counts.sum(0) - counts.max(0).toarray()
    is_short = pc.utf8_length(words.folded).to_numpy() <= _FUNCTION_LETTERS
    return np.asarray(is_short & ~words.is_unspaced & (elsewhere >= _FUNCTION_SHARE * len(topics)))


def _in_boilerplate(words: WrittenWords, rows: int) -> Array:
    """(M,) whether each word lies in a passage that many rows share."""
    texts = Ragged(
        words.rows.searchsorted(np.arange(rows + 1)), hash_bytes(words.folded)[words.ids]
    )
    return Boilerplate.of(texts).covers(texts)


def _seeds(words: WrittenWords) -> tuple[Array, Array]:
    """The places at which a seed stands, and its number: a word, or two unspaced characters."""
    is_unspaced = words.is_unspaced[words.ids]
    is_pair = is_unspaced & np.roll(is_unspaced & words.is_edge[words.ids], -1)
    is_pair &= np.diff(words.rows, append=-1) == 0
    places = np.flatnonzero(words.is_edge[words.ids] & (is_pair | ~is_unspaced))
    second = np.where(is_pair, np.roll(words.ids, -1) + 1, 0).astype(np.int64)
    return places, np.unique((second * len(words.folded) + words.ids)[places], return_inverse=True)[
        1
    ]


def _holds(rows: Array, ids: Array, shape: tuple[int, int]) -> scipy.sparse.csr_array:
    """A 1 wherever a row holds an id, however often."""
    return scipy.sparse.csr_array((np.ones(len(rows)), (rows, ids)), shape).sign()


def _scores(rows: Array, seeds: Array, sample: RowSample) -> scipy.sparse.csr_array:
    """(topics, seeds) p log²(p / q), where p of the topic's rows hold the seed, and q of others."""
    holds = _holds(rows, seeds, (len(sample), seeds.max(initial=0) + 1))
    members = one_hot(sample.topics, sample.topics.max() + 1).T * sample.weights
    found, sizes = (members @ holds).tocoo(), members.sum(1)
    unit = sample.weights.mean()  # so that a seed which the others lack is not infinitely good
    p = found.data / sizes[found.row]
    q = (found.sum(0)[found.col] - found.data + unit) / (sizes.sum() - sizes[found.row] + 2 * unit)
    scores = scipy.sparse.csr_array((p * np.log(p / q).clip(0) ** 2, found.coords), found.shape)
    scores.eliminate_zeros()
    return scores


def _grow(words: WrittenWords, starts: Array) -> tuple[Array, int]:
    """Where the phrase around a seed starts, and its length, from where the seed stands."""
    is_unspaced = words.is_unspaced[words.ids[starts[0]]]
    length, least = 1 + int(is_unspaced), _COVERAGE * len(starts)
    phrase = starts, length
    while length < (_LONGEST_UNSPACED if is_unspaced else _LONGEST):
        before, after = (_same_neighbour(words, starts, step) for step in (-1, length))
        starts, length = before - 1 if len(before) > len(after) else after, length + 1
        if len(starts) < least or len(np.unique(words.rows[starts])) < _LEAST_ROWS:
            break
        if words.is_edge[words.ids[[starts[0], starts[0] + length - 1]]].all():
            phrase = starts, length
    return phrase


def _same_neighbour(words: WrittenWords, starts: Array, step: int) -> Array:
    """Those of `starts` that have the commonest word so many steps away."""
    starts = starts[(starts + step >= 0) & (starts + step < len(words.ids))]
    neighbours = words.ids[starts + step]
    fits = words.is_inner[neighbours] & (words.rows[starts + step] == words.rows[starts])
    fits &= words.is_unspaced[neighbours] == words.is_unspaced[words.ids[starts]]
    ids, counts = np.unique(neighbours[fits], return_counts=True)
    return starts[fits & (neighbours == ids[counts.argmax()])] if len(ids) else starts[:0]


class _Phrase(NamedTuple):
    stems: set[str]
    occurrences: int
    spelling: str


def _name(words: WrittenWords, found: Iterable[tuple[Array, int]]) -> str:
    """The first few phrases that share no word. A common one replaces a lone word that it holds."""
    chosen: list[_Phrase] = []
    for starts, length in found:
        ids = words.ids[starts[0] : starts[0] + length]
        own = words.folded.take(ids[words.is_edge[ids]]).to_pylist()
        if words.is_unspaced[ids[0]]:
            own = [first + second for first, second in pairwise(own)]
        stems = {_STEM.sub(r"\1", word.rstrip("-0123456789")) for word in own}
        phrase = _Phrase(stems, len(starts), words.spelling(starts, length))
        match [other for other in chosen if stems & other.stems]:
            case []:
                chosen.append(phrase)
            case [word] if len(word.stems) == 1 < len(stems):
                if phrase.occurrences >= _COVERAGE / 2 * word.occurrences:
                    chosen[chosen.index(word)] = phrase
        if len(chosen) > PHRASES:
            break
    return ", ".join(phrase.spelling for phrase in chosen[:PHRASES])

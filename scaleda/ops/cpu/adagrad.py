"""The sparse update of a word table, from a gradient that is given as terms."""

import numba
import numpy as np

from scaleda.arrays.dense import Array
from scaleda.ops.cpu.matvec import prefer_wide, prefetch
from scaleda.ops.cpu.special import compiled

_DIGIT_BITS = 9


@numba.njit(cache=True, nogil=True)
def sort_by_word(words: Array, sources: Array, weights: Array) -> tuple[Array, Array, Array, Array]:
    """The distinct words, and the offsets, sources and weights of their terms.

    It is a stable radix sort, whose time does not grow with the vocabulary.
    """
    shift, largest, last = 0, words.max() if len(words) else 0, (1 << _DIGIT_BITS) - 1
    while largest >> shift:
        places = np.zeros(last + 2, np.int64)
        for word in words:
            places[(word >> shift & last) + 1] += 1
        places = places.cumsum()
        moved = np.empty_like(words), np.empty_like(sources), np.empty_like(weights)
        for at, word in enumerate(words):
            to = places[word >> shift & last]
            places[word >> shift & last] = to + 1
            moved[0][to], moved[1][to], moved[2][to] = word, sources[at], weights[at]
        (words, sources, weights), shift = moved, shift + _DIGIT_BITS
    offsets, count = np.empty(len(words) + 1, np.int64), 0
    for at in range(len(words)):
        offsets[count] = at
        count += at == 0 or words[at] != words[at - 1]
    offsets[count] = len(words)
    return words[offsets[:count]].astype(np.int64), offsets[: count + 1], sources, weights


@compiled
def adagrad(
    table: Array,
    squares: Array,
    words: Array,
    terms: tuple[Array, Array, Array],
    rows: Array,
    rate: float,
    epsilon: float,
) -> None:
    """Sum each word's gradient from its `terms` of `rows`, and take its step at once."""
    prefer_wide()
    offsets, sources, weights = terms
    gradient = np.empty(table.shape[1], np.float32)
    for u, word in enumerate(words):
        prefetch(table, words[min(u + 2, len(words) - 1)])
        gradient[:] = 0
        for term in range(offsets[u], offsets[u + 1]):
            prefetch(rows, sources[min(term + 2, len(sources) - 1)])
            row, weight = rows[sources[term]], weights[term]
            for i in range(len(gradient)):
                gradient[i] += weight * row[i]
        square, target = np.float32(0), table[word]
        for i in range(len(gradient)):
            square += gradient[i] * gradient[i]
        squares[word] += square / len(gradient)
        step = np.float32(rate / (np.sqrt(squares[word]) + epsilon))
        for i in range(len(gradient)):
            target[i] -= step * gradient[i]

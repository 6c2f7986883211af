"""Passages that recur word for word in many texts, such as mail footers.

A passage is known by the hashes of its runs of eight words. Models store these hashes.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numba
import numpy as np

from scaleda.arrays.dense import UNKNOWN, Array
from scaleda.arrays.hashing import mix
from scaleda.arrays.lookup import HashIndex
from scaleda.arrays.ragged import Ragged, segment_ids

_RUN = 8  # words; shorter runs recur in ordinary speech
_LEAST_TEXTS, _LEAST_SHARE = 10, 0.003
_LEAST_OWN = 3  # words; a text with fewer of its own is a form letter, whose subject is the form


@dataclass(frozen=True)
class Boilerplate:
    """The runs of words that recur. Texts come as lists of their words' hashes."""

    runs: Array

    @classmethod
    def of(cls, texts: Ragged) -> Self:
        """Those of a sample that has no copies."""
        runs = _hash_runs(texts.offsets, texts.values)
        rows, runs = segment_ids(texts.offsets)[runs != 0], runs[runs != 0]
        once_a_text = np.unique(runs + rows.astype(np.uint64), return_index=True)[1]
        found, counts = np.unique(runs[once_a_text], return_counts=True)
        return cls(found[counts >= max(_LEAST_TEXTS, _LEAST_SHARE * len(texts))])

    def __len__(self) -> int:
        return len(self.runs)

    def covers(self, texts: Ragged) -> Array:
        """Whether each word of the texts lies in such a passage."""
        starts = self._index.find(_hash_runs(texts.offsets, texts.values)) != UNKNOWN
        return _cover(texts.offsets, starts)

    @cached_property
    def _index(self) -> HashIndex:
        return HashIndex(self.runs)


@numba.njit(cache=True, nogil=True)
def _hash_runs(offsets: Array, words: Array) -> Array:
    """The hash of the run that starts at each word, or 0 if the text ends too soon."""
    runs = np.zeros(len(words), np.uint64)
    for row in range(len(offsets) - 1):
        for start in range(offsets[row], offsets[row + 1] - _RUN + 1):
            for word in words[start : start + _RUN]:
                runs[start] = mix(runs[start], word)
    return runs


@numba.njit(cache=True, nogil=True)
def _cover(offsets: Array, starts: Array) -> Array:
    covered = np.zeros(len(starts), np.bool_)
    for row in range(len(offsets) - 1):
        own = covered[offsets[row] : offsets[row + 1]]
        for at in range(len(own)):
            if starts[offsets[row] + at]:
                own[at : at + _RUN] = True
        if len(own) - own.sum() < _LEAST_OWN:
            own[:] = False
    return covered

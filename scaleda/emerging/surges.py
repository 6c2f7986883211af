"""Sets of alike rows whose words have surged. Shapes: N rows, V words, S candidates.

Each word that has grown most is the seed of a candidate, which takes in the rows that resemble its
own. A candidate is then tested on all its words at once, since few may have grown clearly alone.

Each word's growth is first compared with that of words which are equally common now, since words
that were chosen for being common seem to have grown. The variance allows for words that share rows,
and for rows that share groups.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse

from scaleda.arrays.dense import Array, one_hot

_SEEDS, _STEPS, _ROUNDS, _OWN_WORDS = 40, 6, 3, 5
_OWN_SHARE = 0.5  # of the words of a subject's rows; the others are as in any row
_LEAST_SCORE = 4.4  # in standard errors; about 1 in 20 random halves of a file reaches it
_LEAST_GROWTH, _LEAST_GROUPS, _MOST_OVERLAP = 2, 5, 0.3
_PRIOR_WORDS, _MOST_SQUARE = 10, 6  # for the mean and the spread of equally common words


@dataclass(frozen=True)
class Surge:
    """One subject, and a classifier that gives its rows a logit above 0."""

    rows: Array  # the most typical first
    rows_before: float  # how many of as many earlier rows had it
    words: Array  # the most telling first
    weights: Array  # (V,)
    bias: float


def find_surges(
    texts: scipy.sparse.csr_array, groups: Array, before: Array, rows_before: int
) -> list[Surge]:
    """The subjects that are surely at least twice as common as they were. No two share a row.

    Args:
        texts: (N, V) a 1 wherever a recent row holds a word.
        groups: (N,) the number of each row's group.
        before: (V,) how many of the earlier rows held each word.
        rows_before: The number of earlier rows.
    """
    found, is_free = list[Surge](), np.ones(len(groups), bool)
    for _ in range(_ROUNDS):  # a large subject may have taken all the seeds
        rest = scipy.sparse.csr_array(texts * is_free[:, None])
        known = np.flatnonzero(rest.sum(0) > 1)
        counts, count = _Counts(rest[:, known], groups, before[known], rows_before), len(found)
        for rows, weights, bias in counts.candidates():
            if is_free[rows].mean() < 1 - _MOST_OVERLAP:
                continue
            rows = rows[is_free[rows]]
            earlier, words = counts.describe(rows)
            if (
                len(np.unique(groups[rows])) >= _LEAST_GROUPS
                and len(rows) >= _LEAST_GROWTH * earlier
            ):
                all_weights = np.bincount(known, weights, len(before))
                found.append(Surge(rows, earlier, known[words], all_weights, bias))
                is_free[rows] = False
        if len(found) == count:
            break
    return found


@dataclass(frozen=True)
class _Counts:
    texts: scipy.sparse.csr_array
    groups: Array
    before: Array
    rows_before: int

    @cached_property
    def now(self) -> Array:
        """(V,) the rows that hold each word."""
        return np.asarray(self.texts.sum(0))

    @cached_property
    def expected(self) -> Array:
        """(V,) those that would, if nothing had changed."""
        return np.asarray(self.before * len(self.groups) / self.rows_before, np.float32)

    @cached_property
    def growth(self) -> Array:
        """(V,) in standard errors, by Anscombe's transform of the two counts."""
        ratio = len(self.groups) / self.rows_before
        change = np.sqrt(self.now + 3 / 8) - np.sqrt(self.expected + ratio * 3 / 8)
        return np.asarray(2 * change / np.sqrt(1 + ratio))

    @cached_property
    def _members(self) -> scipy.sparse.csc_array:
        return one_hot(self.groups, self.groups.max() + 1).T

    def candidates(self) -> list[tuple[Array, Array, float]]:
        """The rows, weights and bias of each that passes the test, the surest first."""
        by_group = self._members @ self.texts
        repeats = (by_group * by_group).sum(0) / self.now  # high for one group's own words
        seeds = np.argsort(-self.growth * (self.now > 2) / np.sqrt(repeats), kind="stable")[:_SEEDS]
        inside = self.texts[:, seeds].toarray() > 0
        for step in range(_STEPS):  # a row's own words are left out, or they would hold it there
            held, sizes = (
                self.texts.T @ inside.astype(np.float32),
                inside.sum(0, np.float32).clip(1),
            )
            weights, bias = self._weights(held, sizes, step), np.log(sizes / len(inside))
            without = self._weights((held - 1).clip(0), sizes, step)
            logits = np.where(inside, self.texts @ without, self.texts @ weights) + bias
            inside = logits > 0
        scores = self._scores(inside)
        return [
            (np.argsort(-logits[:, s], kind="stable")[: inside[:, s].sum()], weights[:, s], bias[s])
            for s in np.argsort(-scores, kind="stable")
            if scores[s] > _LEAST_SCORE
        ]

    def describe(self, rows: Array) -> tuple[float, Array]:
        """How many of as many earlier rows had the subject of these, and its telling words.

        The other rows show how common a word is outside the subject. The rest of its earlier count
        lay inside, which is known best for the words that few other rows hold.
        """
        held, total = self.texts[rows].sum(0), len(self.groups)
        inside, outside = held / len(rows), (self.now - held) / max(1, total - len(rows))
        own = np.argsort(-held * (held / self.now) ** 3, kind="stable")[:_OWN_WORDS]
        least = (
            self.expected * (held / self.now) ** 4
        )  # since some of its rows may have been missed
        earlier = np.maximum(self.expected - total * outside, least)[own].sum() / inside[own].sum()
        telling = (
            (held - 1).clip(0)
            * held
            / self.now
            * np.log((total * inside + 1) / (self.expected + 1))
        )
        return float(earlier), np.argsort(-telling, kind="stable")[: (telling > 0).sum()]

    def _weights(self, held: Array, sizes: Array, step: int) -> Array:
        """(V, S) naive Bayes, in which a word counts only as far as it has grown.

        It must also be rarer in the other recent rows, or all that is new would become one subject.
        In the first step those count half, since they still hold most of this one.
        """
        others, total = (self.now + 0.5).astype(np.float32)[:, None] - held, len(self.groups)
        ever = (others + self.before.astype(np.float32)[:, None]) / (self.rows_before + total)
        usual = sizes * np.maximum(
            ever, (1 if step else 0.5) * (others - 1) / (total - sizes).clip(1)
        )
        lifts = np.minimum(held, (self.now - self.expected).clip(0)[:, None] + usual) / usual
        return np.asarray(np.log(1 - _OWN_SHARE + _OWN_SHARE * lifts), np.float32)

    def _scores(self, inside: Array) -> Array:
        """(S,) the growth of each candidate's words together, in standard errors.

        Words that share rows or groups rise and fall together, and so count for less.
        """
        held, roots = self.texts.T @ inside.astype(np.float32), np.sqrt(self.now)[:, None]
        shares = (held - 1 - inside.mean(0, np.float32) * self.now[:, None]).clip(0) / roots
        by_row = self.texts @ (shares / roots)
        by_group = self._members @ (by_row - by_row.mean(0))
        together = np.maximum((by_row**2).sum(0), (by_group**2).sum(0))
        return np.asarray(
            self._surprises() @ shares / np.sqrt((together + (shares**2).sum(0)) / 2 + 1e-9)
        )

    def _surprises(self) -> Array:
        """(V,) each word's growth beside that of words which are as common now.

        Words were chosen for being common now, so they would seem to have grown even by chance.
        """
        bins = np.where(self.now < 8, self.now, 2 * np.log2(self.now) + 2).astype(int)
        sizes = np.bincount(bins) + _PRIOR_WORDS
        centred = self.growth - (np.bincount(bins, self.growth) / sizes)[bins]
        spread = (np.bincount(bins, np.minimum(centred**2, _MOST_SQUARE)) + _PRIOR_WORDS) / sizes
        return np.asarray(centred / np.sqrt(spread)[bins])

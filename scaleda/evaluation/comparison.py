"""A paired bootstrap of two models over groups.

Each group has a Poisson weight in each replicate, which follows from its key. So both models meet
the same resamples, shards add up, and nothing is kept for each group.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import scipy.sparse

from scaleda.arrays.dense import Array, contiguous, to_mask
from scaleda.arrays.hashing import uniform
from scaleda.batching.batch import Batch
from scaleda.dataset.splits import EVERYTHING, Split
from scaleda.inference.predictor import ScoredBatch
from scaleda.inference.sources import Source
from scaleda.inference.tables import Scores
from scaleda.records import Record
from scaleda.tasks import metrics
from scaleda.tasks.base import Task

Sums = dict[Any, Array]  # by name: on the groups as they are, and then in each replicate
_REPLICATES, _AT_ONCE = 1000, 4096
_POISSON = np.cumsum(np.exp(-1) / np.cumprod([1, *range(1, 12)]))


class Comparison(Record):
    """Both models' scores on the same groups, and a 95% interval for the challenger's gain."""

    metric: str
    level: Literal["groups", "items"]
    labelled: int
    is_holdout: bool
    champion: float
    challenger: float
    lower_bound: float  # of the 95% interval of the challenger's gain
    upper_bound: float

    @classmethod
    def of(cls, sink: "Resampler", split: Split, champion: Sums, challenger: Sums) -> "Comparison":
        """The comparison that follows from both models' sums over all shards."""
        old, new = (_values(sink.task, sink.metric, sums) for sums in (champion, challenger))
        lower, upper = np.quantile((new - old)[1:], [0.025, 0.975])
        figures = {"champion": old[0], "challenger": new[0], "lower_bound": lower}
        count = round(champion["count"][0])
        return cls(
            metric=sink.metric,
            level=sink.level,
            labelled=count,
            is_holdout=split != EVERYTHING,
            upper_bound=upper,
            **figures,
        )


def add_sums(first: Sums, second: Sums) -> Sums:
    """Add the sums of two shards, name by name."""
    return first | second | {name: first[name] + second[name] for name in first if name in second}


@dataclass(frozen=True)
class Resampler:
    """The sink that sums a metric's terms in each bootstrap replicate."""

    task: Task
    metric: str
    level: Literal["groups", "items"]

    def __call__(self, source: Source, batches: Iterable[ScoredBatch]) -> Sums:
        total: Sums = {}
        for rows, batch, _, scores in batches:
            if batch.continues and self.level == "groups":
                continue
            names, terms = self._terms(rows, batch, scores)
            keys = rows["key"].to_numpy().view(np.uint64)[batch.offsets[:-1]]
            for start in range(0, len(batch), _AT_ONCE):
                some = slice(start, start + _AT_ONCE)
                draws = uniform(keys[some, None], 1000 + np.arange(_REPLICATES))
                weights = np.column_stack([np.ones(len(draws)), _POISSON.searchsorted(draws)])
                total = add_sums(total, dict(zip(names, terms[:, some] @ weights, strict=True)))
        return total

    def _terms(
        self, rows: pa.Table, batch: Batch, scores: Scores
    ) -> tuple[list[Any], scipy.sparse.csc_array]:
        """What each group adds to each of the sums that the metric is made of."""
        if self.level == "items" and scores.items is not None:
            truths, answers, owners = rows["item_label"], scores.items["topic"], batch.groups
        else:
            truths, owners = rows["label"].take(batch.offsets[:-1]), np.arange(len(batch))
            answers = scores.groups["topic" if self.metric == "nmi" else "label"]
        known = to_mask(contiguous(truths).is_valid())
        names, terms = _row_terms(
            self.task,
            self.metric,
            contiguous(truths).filter(known),
            contiguous(answers).filter(known),
        )
        members = _ones(np.arange(known.sum()), owners[known], (known.sum(), len(batch)))
        return names, (terms @ members).tocsc()


def _row_terms(
    task: Task, metric: str, truths: pa.Array, answers: pa.Array
) -> tuple[list[Any], Any]:
    terms = {"count": np.ones(len(truths))}
    if not len(truths):
        return ["count"], scipy.sparse.csr_array((1, 0))
    if metric != "nmi":
        terms |= task.metric_terms(truths, answers)
    dense = scipy.sparse.csr_array(np.array(list(terms.values()), float))
    if metric != "nmi":
        return list(terms), dense
    left, right = truths.dictionary_encode(), answers.dictionary_encode()
    codes = np.column_stack([left.indices, right.indices])
    distinct, places = np.unique(codes, axis=0, return_inverse=True)
    sides = (
        side.dictionary.take(c).to_pylist()
        for side, c in zip((left, right), distinct.T, strict=True)
    )
    pairs = _ones(places, np.arange(len(truths)), (len(distinct), len(truths)))
    return [*terms, *zip(*sides, strict=True)], scipy.sparse.vstack([dense, pairs])


def _ones(rows: Array, columns: Array, shape: tuple[int, int]) -> scipy.sparse.csr_array:
    return scipy.sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape)


def _values(task: Task, metric: str, sums: Sums) -> Array:
    """The metric on the groups as they are, and then in each replicate."""
    if metric != "nmi":
        return np.asarray(task.metric(sums))
    pairs = [name for name in sums if name != "count"]
    columns = np.array([sums[pair] for pair in pairs]).T.tolist()
    return np.array([metrics.nmi(Counter(dict(zip(pairs, c, strict=True)))) for c in columns])

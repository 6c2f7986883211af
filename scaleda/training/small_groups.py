"""Calibration for groups that are smaller than those in training, such as a text on its own.

Held-out groups are cut into smaller ones, which the model then answers for. A group layer is
fitted on whole groups, and is surer of itself when it hears of their rows as counts in a memory. So
each group's last row is also answered for alone, with the others as its memory.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from scaleda.arrays.dense import UNKNOWN, Array
from scaleda.arrays.ragged import ranges, sums
from scaleda.batching.batch import Batch
from scaleda.models.logistic_lda.layered import LayeredScorer
from scaleda.models.scorer import Scorer
from scaleda.tasks.calibration import Level
from scaleda.tasks.curve import CalibrationCurve, fit_curve

_SIZES = 1, 2, 3, 5, 10, 30, 100
_REMEMBERED = 0  # in place of a size
_MOST_PARTS = 3  # of one group at one size
_LEAST_RATIO = 1.5  # of the usual size to one that gets a curve


@dataclass(frozen=True)
class SmallGroups:
    """By level and size, (2, answers) each answer's probability and whether it is right."""

    answers: dict[tuple[Level, int], Array] = field(default_factory=dict)
    sizes: Array = field(default_factory=lambda: np.zeros(0))  # of the whole groups

    @classmethod
    def predict(cls, network: Scorer, batch: Batch) -> "SmallGroups":
        """Answer for parts of a batch's groups, if the model is one of classes for rows."""
        if network.stats.task != "multiclass" or network.stats.words_are_items:
            return cls()
        whole, answers = np.diff(batch.offsets), dict[tuple[Level, int], Array]()
        has_items = bool((batch.item_labels != UNKNOWN).any()) and network.LABELS_ARE_TOPICS
        for size in (size for size in _SIZES if size < whole.max(initial=0)):
            cut = batch.apart(size)
            owners = batch.groups[cut.offsets[:-1]]
            ends = cut.offsets[:-1] - batch.offsets[owners] + size
            is_full = ends <= np.minimum(whole[owners], _MOST_PARTS * size)
            parts = cut.take(np.flatnonzero(is_full & (whole[owners] > size)))
            answers |= _answers(network, parts, size, has_items)
        if isinstance(network, LayeredScorer) and answers:
            answers |= _answers(network, _last_with_memory(network, batch), _REMEMBERED, has_items)
        return cls(answers, whole)

    def __add__(self, other: "SmallGroups") -> "SmallGroups":
        both = {
            key: np.hstack([each.answers[key] for each in (self, other) if key in each.answers])
            for key in self.answers | other.answers
        }
        return SmallGroups(both, np.append(self.sizes, other.sizes))

    def curves(self) -> dict[str, Any]:
        """A calibration's `remembered` and, unless groups are all small, its `smaller` curves."""
        usual = float(np.exp(np.log(self.sizes).mean())) if self.answers else 0.0
        smaller: dict[Level, dict[int, CalibrationCurve]] = {}
        remembered: dict[Level, CalibrationCurve] = {}
        for (level, size), pairs in sorted(self.answers.items(), key=lambda pair: pair[0]):
            if size * _LEAST_RATIO <= usual and (curve := fit_curve(*pairs)):
                if size == _REMEMBERED:
                    remembered[level] = curve.bare()
                else:
                    smaller.setdefault(level, {})[size] = curve.bare()
        sizes = {"smaller": smaller, "usual_size": round(usual, 2)} if smaller else {}
        return sizes | {"remembered": remembered}


def _answers(
    network: Scorer, batch: Batch, size: int, has_items: bool
) -> dict[tuple[Level, int], Array]:
    found = network.infer(batch, has_items)
    assert found.labels is not None
    answers: dict[tuple[Level, int], Array] = {
        ("groups", size): _against_labels(found.labels, batch.labels)
    }
    if found.items is not None:
        answers["items", size] = _against_labels(found.items, batch.item_labels)
    return answers


def _last_with_memory(network: Scorer, batch: Batch) -> Batch:
    groups = np.flatnonzero(np.diff(batch.offsets) > 1)
    starts, lasts = batch.offsets[groups], batch.offsets[groups + 1] - 1
    earlier = batch.take_rows(groups, ranges(starts, lasts - starts), lasts - starts)
    counts = network.infer(earlier, False).shares * sums(earlier.weights, earlier.offsets)[:, None]
    return replace(batch.take_rows(groups, lasts, np.ones_like(groups)), memory=counts)


def _against_labels(probabilities: Array, labels: Array) -> Array:
    pairs = np.array([probabilities.max(1), probabilities.argmax(1) == labels])
    return np.asarray(pairs[:, labels != UNKNOWN])

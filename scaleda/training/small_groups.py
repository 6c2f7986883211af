"""Calibration for groups that are smaller than those in training, such as a text on its own.

Held-out groups are cut into smaller ones, which the model then answers for.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from scaleda.arrays.dense import UNKNOWN, Array
from scaleda.batching.batch import Batch
from scaleda.models.scorer import Scorer
from scaleda.tasks.calibration import Level
from scaleda.tasks.curve import CalibrationCurve, fit_curve

_SIZES = 1, 2, 3, 5, 10, 30, 100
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
            found = network.infer(parts, has_items)
            assert found.labels is not None
            answers["groups", size] = _against_labels(found.labels, parts.labels)
            if found.items is not None:
                answers["items", size] = _against_labels(found.items, parts.item_labels)
        return cls(answers, whole)

    def __add__(self, other: "SmallGroups") -> "SmallGroups":
        both = {
            key: np.hstack([each.answers[key] for each in (self, other) if key in each.answers])
            for key in self.answers | other.answers
        }
        return SmallGroups(both, np.append(self.sizes, other.sizes))

    def curves(self) -> dict[str, Any]:
        """The fields `smaller` and `usual_size` of a calibration; none if groups are all small."""
        usual = float(np.exp(np.log(self.sizes).mean())) if self.answers else 0.0
        smaller: dict[Level, dict[int, CalibrationCurve]] = {}
        for (level, size), pairs in sorted(self.answers.items(), key=lambda pair: pair[0]):
            if size * _LEAST_RATIO <= usual and (curve := fit_curve(*pairs)):
                smaller.setdefault(level, {})[size] = curve.model_copy(
                    update={"quantiles": (), "errors": ()}
                )
        return {"smaller": smaller, "usual_size": round(usual, 2)} if smaller else {}


def _against_labels(probabilities: Array, labels: Array) -> Array:
    pairs = np.array([probabilities.max(1), probabilities.argmax(1) == labels])
    return np.asarray(pairs[:, labels != UNKNOWN])

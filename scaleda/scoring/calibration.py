"""What is chosen on validation groups after training: the thresholds of tags."""

import numpy as np

from scaleda.data.ragged import Array
from scaleda.records import Record

_GRID = np.linspace(0.05, 0.95, 37)
_POOLING = 200  # a tag with this many validation groups gets half of the way to its own threshold


class TagRule(Record):
    thresholds: tuple[float, ...] = ()  # one for each tag; without them, one half
    at_least_one: bool = False  # no validation group was without tags

    @classmethod
    def fit(cls, probabilities: Array, truths: Array) -> "TagRule":
        """For the best micro-F1. Most tags are too rare to leave the threshold that all share."""
        found = np.array([(probabilities >= cut).sum(0) for cut in _GRID])
        right = np.array([((probabilities >= cut) * truths).sum(0) for cut in _GRID])
        f1 = 2 * right.sum(1) / np.maximum(found.sum(1) + truths.sum(), 1)
        gains = 2 * right - f1.max() * found  # how each tag's choice moves the micro-F1
        counts = truths.sum(0)
        own, shared = _peak(gains), _peak(f1[:, None])
        thresholds = shared + (own - shared) * counts / (counts + _POOLING)
        return cls(thresholds=thresholds.round(4).tolist(), at_least_one=truths.any(1).all())

    def choose(self, probabilities: Array) -> Array:
        """(G, C) which tags each group gets."""
        chosen: Array = probabilities >= np.array(self.thresholds or 0.5)
        if self.at_least_one:
            chosen[np.arange(len(chosen)), probabilities.argmax(1)] |= ~chosen.any(1)
        return chosen


def _peak(curves: Array) -> Array:
    """Where on the grid each column is highest once smoothed; between equals, their middle."""
    nearness = np.exp(-0.5 * ((_GRID[:, None] - _GRID) / 0.05) ** 2)
    smooth = nearness @ curves / nearness.sum(1, keepdims=True)
    is_top = np.isclose(smooth, smooth.max(0))
    peaks: Array = _GRID @ is_top / is_top.sum(0)
    return peaks


class Calibration(Record):
    tags: TagRule = TagRule()

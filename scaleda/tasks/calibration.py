"""Tag thresholds and confidence curves, which are fitted on held-out groups after training."""

from typing import Literal

import numpy as np
from pydantic import Field

from scaleda.arrays.dense import Array
from scaleda.records import Record, is_empty
from scaleda.tasks.curve import MIN_CALIBRATION_LABELS, CalibrationCurve
from scaleda.tasks.parents import Backoff

Level = Literal["groups", "items"]
_GRID = np.linspace(0.05, 0.95, 37)
_POOLING = 200  # a tag with this many validation groups gets half of the way to its own threshold
_MACRO_POOLING = 10  # for macro-F1, in which a rare tag counts as much as any


class TagThresholds(Record):
    """The probability from which each tag is given."""

    thresholds: tuple[float, ...] = ()  # one for each tag; without them, one half
    at_least_one: bool = False  # no validation group was without tags

    @classmethod
    def fit(cls, probabilities: Array, truths: Array, macro: bool = False) -> "TagThresholds":
        """Choose thresholds for the best micro-F1, or the best macro-F1.

        Rare tags stay near the threshold that all share. With very few groups it is one half.
        """
        if len(truths) < MIN_CALIBRATION_LABELS:
            return cls()
        found = np.array([(probabilities >= cut).sum(0) for cut in _GRID])
        right = np.array([((probabilities >= cut) * truths).sum(0) for cut in _GRID])
        counts = truths.sum(0)
        f1 = 2 * right.sum(1) / np.maximum(found.sum(1) + truths.sum(), 1)
        gains, pooling = 2 * right - f1.max() * found, _POOLING  # how each tag moves the micro-F1
        if macro:
            gains, pooling = 2 * right / np.maximum(found + counts, 1), _MACRO_POOLING
            f1 = gains.mean(1)
        own, shared = _peak(gains), _peak(f1[:, None])
        thresholds = shared + (own - shared) * counts / (counts + pooling)
        return cls(thresholds=thresholds.round(4).tolist(), at_least_one=truths.any(1).all())

    def choose(self, probabilities: Array) -> Array:
        """(G, C) which tags each group gets."""
        chosen: Array = probabilities >= np.array(self.thresholds or 0.5)
        if self.at_least_one:
            chosen[np.arange(len(chosen)), probabilities.argmax(1)] |= ~chosen.any(1)
        return chosen

    def probability(self, probabilities: Array) -> Array:
        """(G,) that the whole chosen set is right, if tags are independent."""
        whole: Array = np.where(self.choose(probabilities), probabilities, 1 - probabilities).prod(
            1
        )
        return whole


def _peak(curves: Array) -> Array:
    """Where on the grid each column is highest once smoothed; between equals, their middle."""
    nearness = np.exp(-0.5 * ((_GRID[:, None] - _GRID) / 0.05) ** 2)
    smooth = nearness @ curves / nearness.sum(1, keepdims=True)
    is_top = np.isclose(smooth, smooth.max(0))
    peaks: Array = _GRID @ is_top / is_top.sum(0)
    return peaks


class Calibration(Record):
    """A model's tag thresholds and confidence curves. A level with too few labels has no curve."""

    tags: TagThresholds = TagThresholds()
    groups: CalibrationCurve | None = None
    items: CalibrationCurve | None = None
    # Curves for groups of so many rows. From the `usual_size` on, those above hold.
    smaller: dict[Level, dict[int, CalibrationCurve]] = Field({}, exclude_if=is_empty)
    usual_size: float | None = Field(None, exclude_if=is_empty)
    # And curves for a row that knows of its group only from a memory.
    remembered: dict[Level, CalibrationCurve] = Field({}, exclude_if=is_empty)
    # Labels of groups do not tell how often items are right, so their confidence is left blank.
    hides_items: bool = Field(False, exclude_if=is_empty)
    parents: dict[Level, Backoff] = Field({}, exclude_if=is_empty)
    # The topics' shares in the sample of `scaleda calibrate`. Without it, those of training hold.
    mix: dict[str, float] = Field({}, exclude_if=is_empty)

    def confidence(self, level: Level, probabilities: Array, sizes: Array, earlier: Array) -> Array:
        """The chance that each answer is right, given how many rows its group has here, and how
        many `earlier` ones its memory counts.
        """
        confidences = self._by_size(level, probabilities, sizes + earlier)
        if not (earlier.any() and (curve := self.remembered.get(level))):
            return confidences
        shares = (earlier / (earlier + sizes - 1).clip(1)).astype(np.float32)  # of the other rows
        return np.asarray(confidences + shares * (curve(probabilities) - confidences))

    def _by_size(self, level: Level, probabilities: Array, sizes: Array) -> Array:
        """Between two sizes that have a curve, it moves with the log of the size."""
        usual = getattr(self, level)
        confidences: Array = usual(probabilities) if usual else probabilities
        if not (self.usual_size and (curves := self.smaller.get(level))):
            return confidences
        small, confidences = np.flatnonzero(sizes < self.usual_size), confidences.copy()
        known = np.log([*curves, self.usual_size])
        places = np.interp(np.log(sizes[small]), known, range(len(known)))
        confidences[small] *= (places - len(curves) + 1).clip(0)
        for place, curve in enumerate(curves.values()):
            if len(near := np.flatnonzero(abs(places - place) < 1)):
                weights = 1 - abs(places[near] - place)
                confidences[small[near]] += weights * curve(probabilities[small[near]])
        return confidences

"""How sure a model is of the parent of its answer, and when it backs off to that parent.

The parent is right if the class is, or if the true class is a sibling. So the parent's confidence
is that of the class, and of the rest the chance of a sibling, which has a curve of its own.
"""

import numpy as np

from scaleda.arrays.dense import Array
from scaleda.records import Record
from scaleda.tasks.curve import CalibrationCurve, fit_curve

_KEPT_ANSWERS = 500


def sibling_shares(probabilities: Array, above: Array) -> Array:
    """(N,) the siblings' share of the probability that the likeliest topic leaves to others.

    `above` (K,) is the parent of each topic.
    """
    best, others = probabilities.argmax(1), probabilities.astype(np.float32)
    others[np.arange(len(best)), best] = 0
    siblings = np.einsum("nk,nk->n", others, above == above[best, None])
    return np.asarray(siblings / others.sum(1).clip(1e-30))


class Backoff(Record):
    """The calibration of the parents of one level's answers."""

    siblings: CalibrationCurve | None = None  # without one, the model's own share holds
    count: int = 0  # of the answers that it was fitted on
    pairs: tuple[tuple[float, float], ...] = ()  # some confidences of a parent and its class

    @classmethod
    def fit(cls, confidences: Array, shares: Array, is_right: Array, is_near: Array) -> "Backoff":
        """From calibrated confidences, `sibling_shares`, and whether class and parent are right."""
        curve = fit_curve(shares[~is_right], is_near[~is_right])
        fit = cls(siblings=curve and curve.bare())
        pairs = np.column_stack([fit.confidence(confidences, shares), confidences]).astype(float)
        ranks = (np.arange(_KEPT_ANSWERS) + 0.5) / _KEPT_ANSWERS * len(pairs)
        kept = pairs[np.argsort(-pairs[:, 0])[ranks.astype(int)]].round(5)
        return cls(siblings=fit.siblings, count=len(pairs), pairs=kept.tolist())

    def confidence(self, of_classes: Array, shares: Array) -> Array:
        """The chance that each parent is right."""
        chances = self.siblings(shares) if self.siblings else shares
        return np.asarray(of_classes + (1 - of_classes) * chances, np.float32)

    def threshold(self, precision: float, of_classes: float) -> float:
        """The least confidence at which parents are surely that precise, among the answers whose
        class is below the threshold `of_classes`.
        """
        if not (unsure := tuple(parent for parent, own in self.pairs if own < of_classes)):
            return precision if self.pairs else np.inf
        count = max(1, self.count * len(unsure) // len(self.pairs))
        return CalibrationCurve(coefficients=(1, 1, 0), count=count, quantiles=unsure).threshold(
            precision
        )

"""The curve that turns a model's probability into the chance that its answer is right."""

import numpy as np
import scipy
from pydantic import Field

from scaleda.arrays.dense import Array, sigmoid
from scaleda.records import Record, is_empty

_QUANTILES = 200
MIN_CALIBRATION_LABELS = 20
_MARGIN = 1.28  # standard errors, for a bound that holds 9 times in 10
_MISFIT = 0.008  # the error that a curve's shape leaves in a precision, however many answers it had
# The precision matrix of the prior on (a, b, c, ceiling). With few answers, a stays near b and the
# ceiling near 1, which is Platt's scaling.
_PRIOR = np.array([[26, -25, 0, 0], [-25, 26, 0, 0], [0, 0, 1, 0], [0, 0, 0, 200]])


class CalibrationCurve(Record):
    """Beta calibration (Kull and others, 2017): sigmoid(a log p - b log(1 - p) + c).

    It is scaled by a `ceiling`, since with noisy labels even the surest answers are often wrong.
    """

    coefficients: tuple[float, float, float]
    ceiling: float = 1.0
    count: int  # of the answers that it was fitted on
    quantiles: tuple[float, ...] = ()  # of their calibrated confidences, the highest first
    # The standard error of the precision down to each quantile. Formats 1 and 2 have none.
    errors: tuple[float, ...] = Field((), exclude_if=is_empty)

    @classmethod
    def fit(
        cls, probabilities: Array, is_right: Array, groups: Array | None = None
    ) -> "CalibrationCurve":
        """Platt's softened targets and a weak pull to the identity keep a small sample sane.

        `is_right` may also be the chance that each answer is right. Answers that tend to be
        wrong together, within their `groups`, give larger errors.
        """
        probabilities, is_right = (
            probabilities[order := np.argsort(-probabilities)],
            is_right[order],
        )
        x, rights = _features(probabilities), is_right.sum()
        y = is_right * (rights + 1) / (rights + 2) + (1.0 - is_right) / (len(x) - rights + 2)
        identity = np.array([1.0, 1.0, 0.0, 1.0])

        def loss(w: Array) -> tuple[float, Array]:
            s, away = sigmoid(x @ w[:3]).clip(1e-9, 1 - 1e-9), w - identity
            q = w[3] * s
            value = away @ _PRIOR @ away / 2 - y @ np.log(q) - (1 - y) @ np.log1p(-q)
            slopes = (q - y) / (1 - q)  # in log q
            gradient = np.append((slopes * (1 - s)) @ x, slopes.sum() / w[3]) + _PRIOR @ away
            return value / len(x), gradient / len(x)

        bounds = [(0, None), (0, None), (None, None), (0.01, 1)]
        w = scipy.optimize.minimize(loss, identity, jac=True, bounds=bounds).x
        s = sigmoid(x @ w[:3]).clip(1e-9, 1 - 1e-9)
        q, places = w[3] * s, ((np.arange(_QUANTILES) + 0.5) / _QUANTILES * len(x)).astype(int)

        # Laplace's approximation gives the covariance of w, and so that of a mean of q.
        slopes = np.column_stack([x * (q * (1 - s))[:, None], s])
        covariance = np.linalg.inv(slopes.T / (q * (1 - q)) @ slopes + _PRIOR)
        if groups is not None:
            covariance *= _design_effect(is_right - q, groups[order])
        means = slopes.cumsum(0)[places] / (places[:, None] + 1)
        return cls(
            coefficients=w[:3].tolist(),
            ceiling=w[3],
            count=len(x),
            quantiles=q[places].round(5).tolist(),
            errors=np.sqrt((means @ covariance * means).sum(1)).round(5).tolist(),
        )

    def __call__(self, probabilities: Array) -> Array:
        confidences: Array = self.ceiling * sigmoid(_features(probabilities) @ self.coefficients)
        return confidences.astype(np.float32)

    def bare(self) -> "CalibrationCurve":
        """The same curve, without what only `threshold` needs."""
        return self.model_copy(update={"quantiles": (), "errors": ()})

    def threshold(self, precision: float) -> float:
        """The least confidence whose answers, with all above, are surely that precise.

        A lower confidence bound of their precision must reach it. If none does, it is infinite.
        """
        ranks = np.arange(1, len(self.quantiles) + 1)
        means = np.cumsum(self.quantiles) / ranks
        errors = self.errors or np.sqrt(means * (1 - means) * len(ranks) / (self.count * ranks))
        reached = np.flatnonzero(means - _MARGIN * np.hypot(errors, _MISFIT) >= precision)
        if not len(reached):
            return np.inf
        return 0.0 if reached[-1] == len(ranks) - 1 else self.quantiles[reached[-1]]


def _design_effect(residuals: Array, groups: Array) -> float:
    """By what factor a variance is larger than if the answers were independent."""
    by_group = np.bincount(np.unique(groups, return_inverse=True)[1], residuals)
    return max(1.0, float(by_group @ by_group / (residuals @ residuals)))


def _features(probabilities: Array) -> Array:
    p = probabilities.astype(float).clip(1e-6, 1 - 1e-4)  # nearer to 1, float32 holds few digits
    return np.column_stack([np.log(p), -np.log1p(-p), np.ones(len(p))])


def fit_curve(
    probabilities: Array, is_right: Array, groups: Array | None = None
) -> CalibrationCurve | None:
    """A curve for these answers, or None if they are too few to learn one from."""
    is_enough = len(is_right) >= MIN_CALIBRATION_LABELS
    return CalibrationCurve.fit(probabilities, is_right, groups) if is_enough else None

"""NMI and calibration error, from counts that add up across shards and workers."""

from collections import Counter
from typing import Any

import numpy as np

from scaleda.arrays.dense import Array
from scaleda.tasks.base import PairCounts

_BINS = 15


def nmi(pairs: PairCounts) -> float:
    """The mutual information of truths and answers, over the mean of their two entropies."""
    from scipy.stats import entropy

    truths, answers = Counter[str](), Counter[str]()
    for (truth, answer), count in pairs.items():
        truths[truth] += count
        answers[answer] += count
    first, second, joint = (entropy(np.sort(list(c.values()))) for c in (truths, answers, pairs))
    return max(0.0, float(2 * (first + second - joint) / (first + second))) if joint > 0 else 1.0


def confidence_sums(confidences: Array, is_right: Array) -> Array:
    """(4, bins) the answers, their confidence, the right ones, and the squared error."""
    bins = np.minimum(confidences * _BINS, _BINS - 1).astype(int)
    terms = np.ones(len(bins)), confidences, is_right, (confidences - is_right) ** 2
    return np.array([np.bincount(bins, term, _BINS) for term in terms])


def reliability(sums: Array) -> dict[str, Any]:
    """The expected calibration error over equal bins, and the Brier score of the confidence.

    `constant_brier` is that of a confidence which always equals the accuracy.
    """
    counts, confidence, right, errors = sums
    accuracy = right.sum() / counts.sum()
    return {
        "ece": float(abs(confidence - right).sum() / counts.sum()),
        "brier": float(errors.sum() / counts.sum()),
        "constant_brier": float(accuracy * (1 - accuracy)),
        "reliability": [
            {"count": int(n), "confidence": c / n, "accuracy": r / n}
            for n, c, r in sums[:3].T.tolist()
            if n
        ],
    }

"""The formula of every metric of answers, from sums that add up across batches and workers.

Epochs, tuning, `evaluate`, `promote` and an estimator's `score` all come here. The functions that
take `sums` work elementwise, so that they serve all replicates of a bootstrap at once.
"""

from collections import Counter
from typing import Any

import numpy as np
import scipy

from scaleda.arrays.dense import Array

PairCounts = Counter[tuple[str, str]]
_BINS = 15


def accuracy(sums: dict[str, Any]) -> Any:
    """The share of the answers that are `right`."""
    return sums["right"] / np.maximum(sums["count"], 1)


def f1(sums: dict[str, Any]) -> Any:
    """F1, from the labels that `both` truth and answer have, and the number that `either` has."""
    return 2 * sums["both"] / np.maximum(sums["either"], 1)


def r2(sums: dict[str, Any]) -> Any:
    """Predictive R²: 1 less the squared `error` over the variance of the labels `y` themselves."""
    spread = sums["squares"] - sums["y"] ** 2 / np.maximum(sums["count"], 1)
    return 1 - sums["error"] / np.maximum(spread, 1e-30)


def f1_scores(truth: Array, answer: Array, both: Array) -> dict[str, float]:
    """Micro- and macro-F1, from how often each label is a truth, an answer, and both."""
    either = truth + answer
    if not either.any():
        return {"micro_f1": 1.0, "macro_f1": 1.0}
    return {
        "micro_f1": float(f1({"both": both.sum(), "either": either.sum()})),
        "macro_f1": float(f1({"both": both, "either": either})[either > 0].mean()),
    }


def per_label(labels: list[str], truth: Array, answer: Array, both: Array) -> dict[str, Any]:
    """Each label's precision, recall, F1 and count, from the same three counts.

    The weakest label comes first, and those that are never the truth come last.
    """
    scores = f1({"both": both, "either": truth + answer})
    columns = both / np.maximum(answer, 1), both / np.maximum(truth, 1), scores, truth
    rows = sorted(zip(labels, *columns, strict=True), key=lambda r: (not r[4], r[3], -r[4]))
    return {
        label: {"precision": float(p), "recall": float(r), "f1": float(f), "count": int(n)}
        for label, p, r, f, n in rows
    }


def nmi(pairs: PairCounts) -> float:
    """The mutual information of truths and answers, over the mean of their two entropies."""
    truths, answers = Counter[str](), Counter[str]()
    for (truth, answer), count in pairs.items():
        truths[truth] += count
        answers[answer] += count
    first, second, joint = (_entropy(np.sort(list(c.values()))) for c in (truths, answers, pairs))
    return max(0.0, float(2 * (first + second - joint) / (first + second))) if joint > 0 else 1.0


def _entropy(counts: Array) -> float:
    return float(scipy.special.entr(counts / max(counts.sum(), 1e-30)).sum())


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
    share = right.sum() / counts.sum()
    return {
        "ece": float(abs(confidence - right).sum() / counts.sum()),
        "brier": float(errors.sum() / counts.sum()),
        "constant_brier": float(share * (1 - share)),
        "reliability": [
            {"count": int(n), "confidence": c / n, "accuracy": r / n}
            for n, c, r in sums[:3].T.tolist()
            if n
        ],
    }


def as_agreement(figures: Any) -> Any:
    """Figures against a language model's labels, in which what was accuracy is named agreement."""
    if isinstance(figures, list):
        return list(map(as_agreement, figures))
    if not isinstance(figures, dict):
        return figures
    return {
        name.replace("accuracy", "agreement"): v if "per_topic" in name else as_agreement(v)
        for name, v in figures.items()
    }

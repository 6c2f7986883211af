"""Metrics from counts and sums, which add up across shards and workers."""

from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import Array
from scaleda.inputs.cells import as_labels

Pairs = Counter[tuple[str, str]]
_BINS = 15
_SIDES = ("truth", "answer", "both")


def count_pairs(truths: pa.ChunkedArray, answers: pa.ChunkedArray) -> Pairs:
    """Rows with no truth are left out, as are all if the truths are not classes."""
    if truths.type != pa.string():
        return Counter()
    table = pa.table({"truth": truths, "answer": answers}).drop_null()
    counted = table.group_by(["truth", "answer"]).aggregate([([], "count_all")])
    return Counter({(row["truth"], row["answer"]): row["count_all"] for row in counted.to_pylist()})


def classification(pairs: Pairs, known: Collection[str]) -> dict[str, Any]:
    """A label that the model never saw counts as a miss, and is named."""
    from sklearn.metrics import precision_recall_fscore_support

    truths, answers = map(list, zip(*sorted(pairs), strict=True))
    counts = [pairs[pair] for pair in sorted(pairs)]
    labels = sorted(set(truths) | (set(answers) & set(known)))
    *figures, support = precision_recall_fscore_support(
        truths, answers, labels=labels, sample_weight=counts, zero_division=0
    )
    accuracy = sum(n for (truth, answer), n in pairs.items() if truth == answer) / pairs.total()
    return {
        "accuracy": accuracy,
        "micro_f1": accuracy,  # they are the same when each row has one label
        "macro_f1": float(figures[2].mean()),
        "unseen_labels": sorted(set(truths) - set(known)),
        "per_topic": _per_label(labels, *figures, support),
    }


def _per_label(labels: list[str], *columns: Array) -> dict[str, dict[str, float]]:
    return {
        label: {"precision": float(p), "recall": float(r), "f1": float(f1), "count": int(n)}
        for label, p, r, f1, n in zip(labels, *columns, strict=True)
    }


def nmi(pairs: Pairs) -> float:
    """Mutual information over the arithmetic mean of the two entropies."""
    from scipy.stats import entropy

    truths, answers = Counter[str](), Counter[str]()
    for (truth, answer), count in pairs.items():
        truths[truth] += count
        answers[answer] += count
    first, second, joint = (entropy(np.sort(list(c.values()))) for c in (truths, answers, pairs))
    return max(0.0, float(2 * (first + second - joint) / (first + second))) if joint > 0 else 1.0


def count_tags(truths: pa.Array, answers: pa.Array) -> tuple[Pairs, Array]:
    """Counts by tag and side, and the rows whose whole set is right.

    A side is "truth", "answer" or "both". The tag "" counts whole rows.
    """
    tables, counts = _tag_tables(truths, answers), Counter[tuple[str, str]]()
    for side, table in zip(_SIDES, tables, strict=True):
        counted = table.group_by("tag").aggregate([([], "count_all")]).to_pylist()
        counts.update({(row["tag"], side): row["count_all"] for row in counted})
    truth, answer, both = (np.bincount(t["row"], minlength=len(truths)) for t in tables)
    is_right = truth + answer == 2 * both
    counts["", "truth"], counts["", "both"] = len(truths), int(is_right.sum())
    return counts, is_right


def tag_counts(truths: pa.Array, answers: pa.Array) -> list[Array]:
    """For each row, the tags of its truth, of its answer, and of both."""
    return [np.bincount(t["row"], minlength=len(truths)) for t in _tag_tables(truths, answers)]


def _tag_tables(truths: pa.Array, answers: pa.Array) -> tuple[pa.Table, ...]:
    truth, answer = _tag_rows(truths), _tag_rows(answers)
    return truth, answer, truth.join(answer, ["row", "tag"], join_type="inner")


def _tag_rows(lists: pa.Array) -> pa.Table:
    rows = np.repeat(np.arange(len(lists)), lists.value_lengths())
    return pa.table({"row": rows, "tag": as_labels(lists.flatten(), "label")})


def tagging(counts: Pairs, known: Collection[str]) -> dict[str, Any]:
    """`accuracy` is the share of rows whose whole set of tags is right."""
    tags = sorted({tag for tag, _ in counts} - {""})
    truth, answer, both = (np.array([counts[tag, side] for tag in tags]) for side in _SIDES)
    precision, recall = both / np.maximum(answer, 1), both / np.maximum(truth, 1)
    f1 = 2 * both / (truth + answer)
    return {
        "labelled": counts["", "truth"],
        "accuracy": counts["", "both"] / counts["", "truth"],
        "micro_f1": float(2 * both.sum() / (truth + answer).sum()) if tags else 1.0,
        "macro_f1": float(f1.mean()) if tags else 1.0,
        "unseen_labels": sorted(set(tags) - set(known)),
        "per_topic": _per_label(tags, precision, recall, f1, truth),
    }


def error_sums(truths: Array, answers: Array) -> Array:
    errors = truths - answers
    return np.array([len(truths), *np.sum([truths, truths**2, errors**2, abs(errors)], 1)])


def regression(sums: Array) -> dict[str, Any]:
    """Predictive R²: 1 less the squared error over the evaluated labels' own variance."""
    count, total, squares, squared_error, error = sums.tolist()
    spread = squares - total**2 / count
    return {
        "labelled": int(count),
        "r2": 1 - squared_error / spread if spread > 1e-12 * squares else None,
        "rmse": (squared_error / count) ** 0.5,
        "mae": error / count,
    }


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

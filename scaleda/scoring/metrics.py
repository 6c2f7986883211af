"""Metrics from counts and sums, which add up across shards and workers."""

from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa

from scaleda.data.cells import as_labels
from scaleda.data.ragged import Array

Pairs = Counter[tuple[str, str]]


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
    return max(0.0, float(2 * (first + second - joint) / (first + second))) if joint else 1.0


def count_tags(truths: pa.Array, answers: pa.Array) -> Pairs:
    """By tag and side: "truth", "answer" or "both". The tag "" counts whole rows."""
    known = truths.is_valid()
    sides = [_tag_rows(lists.filter(known)) for lists in (truths, answers)]
    both = sides[0].join(sides[1], ["row", "tag"], join_type="inner")
    counts: Pairs = Counter()
    for side, table in zip(("truth", "answer", "both"), (*sides, both), strict=True):
        counted = table.group_by("tag").aggregate([([], "count_all")]).to_pylist()
        counts.update({(row["tag"], side): row["count_all"] for row in counted})
    rows = len(truths) - truths.null_count
    sizes = [np.bincount(table["row"], minlength=rows) for table in (*sides, both)]
    counts["", "both"] = int((sizes[0] + sizes[1] == 2 * sizes[2]).sum())
    counts["", "truth"] = rows
    return counts


def _tag_rows(lists: pa.Array) -> pa.Table:
    rows = np.repeat(np.arange(len(lists)), lists.value_lengths())
    return pa.table({"row": rows, "tag": as_labels(lists.flatten(), "label")})


def tagging(counts: Pairs, known: Collection[str]) -> dict[str, Any]:
    """`accuracy` is the share of rows whose whole set of tags is right."""
    tags = sorted({tag for tag, _ in counts} - {""})
    truth, answer, both = (
        np.array([counts[tag, side] for tag in tags]) for side in ("truth", "answer", "both")
    )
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
    """Of the rows whose truth is known."""
    known = ~np.isnan(truths)
    values, errors = truths[known], (truths - answers)[known]
    return np.array([len(values), *np.sum([values, values**2, errors**2, abs(errors)], 1)])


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

"""Metrics from counts of (truth, answer) pairs, which add up across shards and workers."""

from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa

Pairs = Counter[tuple[str, str]]


def count_pairs(truths: pa.ChunkedArray, answers: pa.ChunkedArray) -> Pairs:
    """Rows with no truth are left out."""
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
    return {
        "accuracy": sum(n for (truth, answer), n in pairs.items() if truth == answer)
        / pairs.total(),
        "macro_f1": float(figures[2].mean()),
        "unseen_labels": sorted(set(truths) - set(known)),
        "per_topic": {
            label: {"precision": float(p), "recall": float(r), "f1": float(f1), "count": int(n)}
            for label, p, r, f1, n in zip(labels, *figures, support, strict=True)
        },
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

"""The updates exactly as the paper states them, one group and one item at a time."""

import numpy as np
import torch

from scaleda.arrays.ragged import offsets_from_lengths
from scaleda.models.logistic_lda.base import hold_labels
from scaleda.ops.base import Groups


def literal_updates(logits, offsets, weights, alpha, lam, iterations, labels, item_labels):
    topics, results = logits.shape[1], []
    one_hot = torch.eye(topics, dtype=logits.dtype)
    for d in range(len(offsets) - 1):
        items = range(offsets[d], offsets[d + 1])
        p_d = torch.full((topics,), 1 / topics, dtype=logits.dtype)
        p = {n: logits[n].softmax(0) for n in items}
        for _ in range(iterations):
            if labels[d] >= 0:
                p_d = one_hot[labels[d]]
            p |= {n: one_hot[item_labels[n]] for n in items if item_labels[n] >= 0}
            a = alpha + sum(float(weights[n]) * p[n] for n in items) + lam * p_d
            p = {n: (logits[n] + a.digamma()).softmax(0) for n in items}
            p_d = (lam * a.digamma()).softmax(0)
        results.append(a)
    return torch.stack(results)


CASES = {
    "plain": {},
    "one iteration": {"iterations": 1},
    "twenty iterations": {"iterations": 20},
    "two topics": {"topics": 2},
    "many topics": {"topics": 300},
    "small alpha": {"alpha": 0.005},
    "extreme logits": {"scale": 200.0},
    "extreme logits and small alpha": {"scale": 200.0, "alpha": 0.005, "least_weight": 1e-3},
    "no lambda": {"lam": 0.0},
    "large lambda": {"lam": 10.0},
    "labels": {"labelled": 0.4},
    "a long group": {"sizes": [600, 2]},
}


def unlabelled(offsets, weights, topics, alpha, lam):
    """The constants of groups with no label, as NumPy arrays."""
    count = len(offsets) - 1
    prior, feedback = np.full((count, topics), alpha, np.float32), np.full(count, lam, np.float32)
    return Groups(offsets, weights.astype(np.float32), prior, feedback, lam)


def check_against_paper(
    ops, *, topics=7, sizes=(5, 0, 1, 18, 3), scale=2.0, alpha=0.5, lam=1.5,
    iterations=4, labelled=0.0, least_weight=0.2,
):  # fmt: skip
    """Values and gradients of the updates, against the literal loop in float64."""
    random = np.random.default_rng(0)
    offsets = offsets_from_lengths(np.array(sizes))
    values = (scale * random.standard_normal((offsets[-1], topics))).astype(np.float32)
    weights = np.exp(random.uniform(np.log(least_weight), 1, offsets[-1])).astype(np.float32)
    labels, item_labels = (
        np.where(random.random(n) < labelled, random.integers(topics, size=n), -1)
        for n in (len(sizes), offsets[-1])
    )
    probe = torch.from_numpy(random.standard_normal((len(sizes), topics)))

    exact = torch.tensor(values, dtype=torch.float64, requires_grad=True)
    expected = literal_updates(exact, offsets, weights, alpha, lam, iterations, labels, item_labels)
    (probe * expected.log()).sum().backward()

    logits = ops.put(values, trainable=True)
    groups = unlabelled(offsets, weights, topics, alpha, lam)
    groups = hold_labels(ops, *ops.upload((groups, labels, item_labels)))
    actual = ops.update_groups(logits, groups, iterations).cpu().double()
    (probe * actual.log()).sum().backward()

    torch.testing.assert_close(actual, expected, rtol=2e-4, atol=1e-6)
    slack = 2e-4 * max(1.0, float(exact.grad.abs().max()))
    torch.testing.assert_close(logits.grad.cpu().double(), exact.grad, rtol=1e-3, atol=slack)

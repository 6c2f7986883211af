"""Kernels that do in one pass over a matrix's rows what PyTorch would do in several."""

import numpy as np

from scaleda.arrays.dense import Array
from scaleda.ops.cpu.matvec import prefer_wide
from scaleda.ops.cpu.special import compiled, digamma, exp, largest, trigamma


@compiled
def mask(x: Array, gate: Array | None, masks: Array, picks: Array) -> Array:
    """x[n] * masks[picks[n]], but 0 wherever `gate` is not above 0."""
    y = np.empty_like(x)
    for n in range(len(x)):
        factors = masks[picks[n]]
        for i in range(x.shape[1]):
            value = x[n, i] * factors[i]
            y[n, i] = np.float32(0) if gate is not None and gate[n, i] <= 0 else value
    return y


@compiled
def shifted_softmax(logits: Array, offsets: Array, shifts: Array) -> Array:
    """softmax(logits[n] + shifts[g]) for the rows n of each group g."""
    prefer_wide()
    p, width = np.empty_like(logits), logits.shape[1]
    for g in range(len(shifts)):
        for n in range(offsets[g], offsets[g + 1]):
            row, total = p[n], np.float32(0)
            for k in range(width):
                row[k] = logits[n, k] + shifts[g, k]
            top = largest(row)
            for k in range(width):
                row[k] = exp(row[k] - top)
                total += row[k]
            for k in range(width):
                row[k] /= total
    return p


@compiled
def polygamma(x: Array, is_derivative: bool) -> Array:
    """The digamma function of each number or, with `is_derivative`, the trigamma function."""
    prefer_wide()
    flat, y = x.ravel(), np.empty(x.size, np.float32)
    if is_derivative:
        for i in range(len(y)):
            y[i] = trigamma(np.float64(flat[i]))
    else:
        for i in range(len(y)):
            y[i] = digamma(np.float64(flat[i]))
    return y.reshape(x.shape)

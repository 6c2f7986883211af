"""The per-group updates and their gradient on the CPU, one group at a time while it is in cache.

With e = exp(f - max f) and t = exp(digamma(a)), an item's p is e * t / z with z = e . t, so that

    sum_n w_n p_n = t * sum_n (w_n / z_n) e_n

and an iteration is two matrix-vector products with no exp per item. Shapes: N items, G groups,
K topics, T iterations. Groups share nothing, so the result does not depend on the threads.
"""

from typing import NamedTuple

import numba
import numpy as np

from scaleda.arrays.dense import Array
from scaleda.ops.base import Groups
from scaleda.ops.cpu.matvec import SLACK, combine, dots, lanes, prefer_wide
from scaleda.ops.cpu.special import compiled, digamma, exp, largest, log, trigamma

_UNDERFLOW = np.float32(1e-12)  # an item whose z is smaller is done in log space
_SPAN = 256  # items summed in float32 before the sum moves to float64


class KernelInputs(NamedTuple):
    """The arguments that `forward` and `backward` share."""

    offsets: Array  # (G + 1,)
    logits: Array  # (N, K) f
    weights: Array  # (N,)
    prior: Array  # (G, K)
    feedback: Array  # (G,)
    label_weight: float
    iterations: int
    labels: Array  # (N,) to take each item's cross-entropy with; or none

    @classmethod
    def of(cls, logits: Array, groups: Groups, iterations: int, labels: Array) -> "KernelInputs":
        """The arguments for groups whose constants are NumPy arrays."""
        constants = groups.weights, groups.prior, groups.feedback, float(groups.label_weight)
        return cls(groups.offsets, logits, *constants, iterations, labels)


@compiled
def _room_for_e(inputs: KernelInputs, low: int, high: int) -> Array:
    longest = 0
    for g in range(low, high):
        longest = max(longest, inputs.offsets[g + 1] - inputs.offsets[g])
    return lanes(longest * inputs.logits.shape[1])


@compiled
def _exponentiate(logits: Array, e: Array) -> None:
    """One group's e, flat."""
    prefer_wide()
    count, topics = logits.shape
    for n in range(count):
        row, top = e[n * topics :], largest(logits[n])
        for k in range(topics):
            row[k] = logits[n, k] - top
    for i in range(count * topics):
        e[i] = exp(e[i])
    for i in range(SLACK):
        e[count * topics + i] = 0


@compiled
def _expectations(a: Array, label_weight: float, psi: Array, t: Array, label: Array) -> None:
    """From a group's Dirichlet: psi less its largest entry, t = exp(psi), and p_d."""
    prefer_wide()
    top = digamma(largest(a))
    for k in range(len(a)):
        psi[k] = digamma(a[k]) - top
    total = 0.0
    for k in range(len(a)):
        t[k] = exp(psi[k])
        label[k] = exp(label_weight * psi[k])
        total += label[k]
    for k in range(len(a)):
        label[k] /= total


@compiled
def _uniform_expectations(psi: Array, t: Array, label: Array) -> None:
    for k in range(len(psi)):
        psi[k], t[k], label[k] = 0, 1, 1 / len(psi)


@compiled
def _in_log_space(logits: Array, psi: Array, p: Array) -> None:
    """One item's p."""
    for k in range(len(p)):
        p[k] = logits[k] + psi[k]
    top, total = largest(p), 0.0
    for k in range(len(p)):
        p[k] = exp(p[k] - top)
        total += p[k]
    for k in range(len(p)):
        p[k] /= total


@compiled
def _backward_in_log_space(
    p: Array, weight: float, grad_a: Array, grad_f: Array, grad_psi: Array
) -> None:
    mean = 0.0
    for k in range(len(p)):
        mean += p[k] * grad_a[k]
    for k in range(len(p)):
        grad_f[k] += weight * p[k] * (grad_a[k] - mean)
        grad_psi[k] -= weight * p[k] * mean


@compiled
def _divide(weights: Array, z: Array, out: Array) -> bool:
    """out = w / z, but 0 where z underflows. Says whether any did."""
    underflows = 0
    for n in range(len(weights)):
        out[n] = np.float32(0) if z[n] < _UNDERFLOW else weights[n] / z[n]
        underflows += z[n] < _UNDERFLOW
    return underflows > 0


@compiled
def forward(inputs: KernelInputs, low: int, high: int, history: Array, losses: Array) -> None:
    """Fill `history` (G, T, K) with every iteration's a, or (G, 1, K) with the last one's.

    Only the groups from `low` up to `high` are done.
    """
    offsets, logits, weights, prior, feedback, label_weight, iterations, labels = inputs
    topics = logits.shape[1]
    a, psi, label, p = np.empty(topics), np.empty(topics), np.empty(topics), np.empty(topics)
    t, partial, z, factors = lanes(topics), lanes(topics), lanes(_SPAN), lanes(_SPAN)
    e = _room_for_e(inputs, low, high)
    for g in range(low, high):
        start, end = offsets[g], offsets[g + 1]
        _exponentiate(logits[start:end], e)
        _uniform_expectations(psi, t, label)
        for iteration in range(iterations):
            if iteration:
                _expectations(a, label_weight, psi, t, label)
            for k in range(topics):
                a[k] = prior[g, k] + feedback[g] * label[k]
            for first in range(start, end, _SPAN):
                rows = min(_SPAN, end - first)
                dots(e, first - start, rows, topics, t, z)
                if len(labels) and not iteration:  # t is 1, so z is the sum of a softmax
                    for n in range(first, first + rows):
                        losses[n] = largest(logits[n]) - logits[n, labels[n]] + log(z[n - first])
                if _divide(weights[first : first + rows], z, factors):
                    for n in range(first, first + rows):
                        if z[n - first] < _UNDERFLOW:
                            _in_log_space(logits[n], psi, p)
                            for k in range(topics):
                                a[k] += weights[n] * p[k]
                combine(e, first - start, rows, topics, factors, 0, partial)
                for k in range(topics):
                    a[k] += np.float64(partial[k]) * t[k]
            slot = iteration + history.shape[1] - iterations
            if slot >= 0:
                for k in range(topics):
                    history[g, slot, k] = a[k]


@compiled
def backward(
    inputs: KernelInputs,
    low: int,
    high: int,
    history: Array,
    grad_result: Array,
    grad_losses: Array,
    grad_logits: Array,
) -> None:
    """Fill `grad_logits` (N, K), given the gradient of the last a (G, K) and of the losses.

    With grad_a of an iteration, both f_n and the psi before it get w_n p_n (grad_a - m_n), where
    m_n = p_n . grad_a. For f_n that is e_n * (c_n u - c_n m_n t), with c_n = w_n / z_n and
    u = t * grad_a. The iterations only note u, t and their factors; one product adds them up.
    """
    offsets, logits, weights, prior, feedback, label_weight, iterations, labels = inputs
    prefer_wide()
    topics, terms = logits.shape[1], 2 * iterations
    psi, label, p = np.empty(topics), np.empty(topics), np.empty(topics)
    grad_psi, grad_a = np.empty(topics), np.empty(topics)
    t, u, partial = lanes(topics), lanes(topics), lanes(topics)
    z, m, c, noted = lanes(_SPAN), lanes(_SPAN), lanes(_SPAN), lanes(terms * topics)
    e = _room_for_e(inputs, low, high)
    for g in range(low, high):
        start, end = offsets[g], offsets[g + 1]
        _exponentiate(logits[start:end], e)
        factors = np.empty((end - start) * terms, np.float32)
        grad_logits[start:end] = 0
        for k in range(topics):
            grad_a[k] = grad_result[g, k]
        for iteration in range(iterations - 1, -1, -1):
            before, after = history[g, max(iteration - 1, 0)], history[g, iteration]
            if iteration:
                _expectations(before, label_weight, psi, t, label)
            else:
                _uniform_expectations(psi, t, label)
            mean, note = 0.0, noted[2 * iteration * topics :]
            note_t = note[topics:]
            for k in range(topics):
                u[k] = note[k] = t[k] * grad_a[k]
                note_t[k] = -t[k]
                mean += label[k] * grad_a[k]
            for k in range(topics):
                items = after[k] - prior[g, k] - feedback[g] * label[k]  # sum_n w_n p_n
                through_label = feedback[g] * label_weight * label[k] * (grad_a[k] - mean)
                grad_psi[k] = items * grad_a[k] + through_label
            for first in range(start, end, _SPAN):
                rows = min(_SPAN, end - first)
                dots(e, first - start, rows, topics, t, z)
                dots(e, first - start, rows, topics, u, m)
                if _divide(weights[first : first + rows], z, c):
                    for n in range(first, first + rows):
                        if z[n - first] < _UNDERFLOW:
                            _in_log_space(logits[n], psi, p)
                            _backward_in_log_space(p, weights[n], grad_a, grad_logits[n], grad_psi)
                for n in range(rows):
                    m[n] *= c[n] / max(z[n], _UNDERFLOW)
                if len(labels) and not iteration:
                    for n in range(rows):
                        m[n] -= grad_losses[first + n] / z[n]
                        grad_logits[first + n, labels[first + n]] -= grad_losses[first + n]
                column = factors[(first - start) * terms + 2 * iteration :]
                for n in range(rows):
                    column[n * terms], column[n * terms + 1] = c[n], m[n]
                if iteration:
                    combine(e, first - start, rows, topics, m, 0, partial)
                    for k in range(topics):
                        grad_psi[k] -= np.float64(partial[k]) * t[k]
            if iteration:
                for k in range(topics):
                    grad_a[k] = grad_psi[k] * trigamma(before[k])
        for n in range(start, end):
            combine(noted, 0, terms, topics, factors, (n - start) * terms, partial)
            row = e[(n - start) * topics :]
            for k in range(topics):
                grad_logits[n, k] += row[k] * partial[k]


@numba.njit(cache=True, nogil=True, parallel=True)
def forward_threaded(inputs: KernelInputs, cuts: Array, history: Array, losses: Array) -> None:
    """`forward` in parallel. Thread i takes the groups from `cuts[i]` up to `cuts[i + 1]`."""
    for i in numba.prange(len(cuts) - 1):
        forward(inputs, cuts[i], cuts[i + 1], history, losses)


@numba.njit(cache=True, nogil=True, parallel=True)
def backward_threaded(
    inputs: KernelInputs,
    cuts: Array,
    history: Array,
    grad_result: Array,
    grad_losses: Array,
    grad_logits: Array,
) -> None:
    """`backward` in parallel, with the groups divided as in `forward_threaded`."""
    for i in numba.prange(len(cuts) - 1):
        backward(inputs, cuts[i], cuts[i + 1], history, grad_result, grad_losses, grad_logits)

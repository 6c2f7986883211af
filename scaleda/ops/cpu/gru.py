"""One direction of a GRU on the CPU, a sequence at a time, so that nothing is padded.

    r, z = sigmoid(x_rz + g_rz)     n = tanh(x_n + r * g_n)     h' = (1 - z) * n + z * h

with x = W_ih word + b_ih, computed once for each distinct word, and g = W_hh h + b_hh.
Shapes: G sequences, M positions, U distinct words, H hidden units.
"""

from typing import NamedTuple

import numba
import numpy as np

from scaleda.arrays.dense import Array
from scaleda.ops.cpu.matvec import combine, lanes
from scaleda.ops.cpu.special import compiled, sigmoid

_ONE, _TWO = np.float32(1), np.float32(2)


class GRUInputs(NamedTuple):
    """The arguments that `forward` and `backward` share."""

    offsets: Array  # (G + 1,)
    entries: Array  # (M,) rows of `inputs`
    inputs: Array  # (U, 3H) x
    weights: Array  # flat, with slack: W_hh transposed for `forward`, and as it is for `backward`
    bias: Array  # (3H,) b_hh
    reverse: bool


@compiled
def forward(problem: GRUInputs, low: int, high: int, states: Array, gates: Array) -> None:
    """Fill `states` (M, H), and `gates` (M, 4H) with g_n, r, z and n, unless it has no rows."""
    offsets, entries, inputs, weights, bias, reverse = problem
    size = states.shape[1]
    g, h, spare = lanes(3 * size), lanes(size), np.empty(4 * size, np.float32)
    for sequence in range(low, high):
        start, end = offsets[sequence], offsets[sequence + 1]
        h[:] = 0
        for step in range(end - start):
            at = end - 1 - step if reverse else start + step
            x, gate = inputs[entries[at]], gates[at] if len(gates) else spare
            combine(weights, 0, size, 3 * size, h, 0, g)
            g_n, rz, n = gate[:size], gate[size : 3 * size], gate[3 * size :]
            for i in range(2 * size):
                rz[i] = sigmoid(x[i] + g[i] + bias[i])
            x_n, product, bias_n, z = x[2 * size :], g[2 * size :], bias[2 * size :], rz[size:]
            for i in range(size):
                g_n[i] = product[i] + bias_n[i]
            for i in range(size):
                n[i] = _TWO * sigmoid(_TWO * (x_n[i] + rz[i] * g_n[i])) - _ONE
            for i in range(size):
                h[i] = n[i] + z[i] * (h[i] - n[i])
                states[at, i] = h[i]


@compiled
def backward(
    problem: GRUInputs, low: int, high: int, before: Array, grad_states: Array, gates: Array
) -> None:
    """Overwrite `gates` with the gradients of g_n, of r's and z's arguments, and of x_n.

    `before` (M, H) is the state that each position started from.
    """
    offsets, _, _, weights, _, reverse = problem
    size = before.shape[1]
    grad_h, grad_g, through_g = lanes(size), lanes(3 * size), lanes(size)
    grad_r, grad_z, grad_n = grad_g[:size], grad_g[size : 2 * size], grad_g[2 * size :]
    for sequence in range(low, high):
        start, end = offsets[sequence], offsets[sequence + 1]
        grad_h[:] = 0
        for step in range(end - start):
            at = start + step if reverse else end - 1 - step
            gate, h = gates[at], before[at]
            g_n, r, z, n = gate[:size], gate[size:], gate[2 * size :], gate[3 * size :]
            for i in range(size):
                grad_h[i] += grad_states[at, i]
            for i in range(size):
                grad_z[i] = grad_h[i] * (h[i] - n[i]) * z[i] * (_ONE - z[i])
            for i in range(size):
                n[i] = grad_h[i] * (_ONE - z[i]) * (_ONE - n[i] * n[i])
            for i in range(size):
                grad_n[i] = n[i] * r[i]
            for i in range(size):
                grad_r[i] = grad_n[i] * g_n[i] * (_ONE - r[i])
            combine(weights, 0, 3 * size, size, grad_g, 0, through_g)
            for i in range(size):
                grad_h[i] = grad_h[i] * z[i] + through_g[i]
            for i in range(size):
                g_n[i] = grad_n[i]
            for i in range(2 * size):
                r[i] = grad_g[i]


@compiled
def add_rows(rows: Array, first: int, entries: Array, out: Array) -> None:
    """out[entries[m]] += rows[m, first:]"""
    for m in range(len(entries)):
        row, target = rows[m, first:], out[entries[m]]
        for i in range(len(target)):
            target[i] += row[i]


@numba.njit(cache=True, nogil=True, parallel=True)
def forward_threaded(problem: GRUInputs, cuts: Array, states: Array, gates: Array) -> None:
    """`forward` in parallel. Thread i takes the sequences from `cuts[i]` up to `cuts[i + 1]`."""
    for i in numba.prange(len(cuts) - 1):
        forward(problem, cuts[i], cuts[i + 1], states, gates)


@numba.njit(cache=True, nogil=True, parallel=True)
def backward_threaded(
    problem: GRUInputs, cuts: Array, before: Array, grad_states: Array, gates: Array
) -> None:
    """`backward` in parallel, with the sequences divided as in `forward_threaded`."""
    for i in numba.prange(len(cuts) - 1):
        backward(problem, cuts[i], cuts[i + 1], before, grad_states, gates)

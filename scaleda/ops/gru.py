"""The bidirectional GRU of section 3.2, over sequences that lie end to end with no padding."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence

from scaleda.arrays.dense import Array
from scaleda.arrays.ragged import Ragged, offsets_from_lengths, segment_ids
from scaleda.ops import gru_kernel
from scaleda.ops.matvec import SLACK
from scaleda.ops.tensors import to_tensor
from scaleda.ops.threads import run_on_threads


def hidden_states(gru: nn.GRU, vectors: Tensor, sequences: Ragged) -> Tensor:
    """h (M, 2H) for sequences of M positions in all, which hold rows of `vectors` (U, D)."""
    form = fused if vectors.device.type == "cpu" or not len(vectors) else packed
    return form(gru, vectors, sequences)


def packed(gru: nn.GRU, vectors: Tensor, sequences: Ragged) -> Tensor:
    """`hidden_states` through PyTorch's own GRU, on any device."""
    owners, steps = segment_ids(sequences.offsets), sequences.positions
    ranks = np.argsort(np.argsort(-sequences.lengths, kind="stable"))
    sizes = np.bincount(steps)
    places = offsets_from_lengths(sizes)[steps] + ranks[owners]
    entries = np.empty(len(places), np.int64)
    entries[places] = sequences.values
    inputs = vectors.index_select(0, to_tensor(entries, vectors.device))
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        states: Tensor = gru(PackedSequence(inputs, torch.from_numpy(sizes)))[0].data
    return states.index_select(0, to_tensor(places, vectors.device))


def fused(gru: nn.GRU, vectors: Tensor, sequences: Ragged) -> Tensor:
    """`hidden_states` through the Numba kernel, for float32 on the CPU."""
    directions = []
    for reverse, weights in enumerate(gru.all_weights):
        weight_ih, weight_hh, bias_ih, bias_hh = weights
        inputs = functional.linear(vectors, weight_ih, bias_ih)
        directions.append(
            _Recurrence.apply(  # type: ignore[no-untyped-call]
                inputs, weight_hh, bias_hh, sequences, bool(reverse), inputs.requires_grad
            )
        )
    return torch.cat(directions, 1)


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        weight: Tensor,
        bias: Tensor,
        sequences: Ragged,
        reverse: bool,
        keep_gates: bool,
    ) -> Tensor:
        x, w, b = (tensor.detach().numpy() for tensor in (inputs, weight, bias))
        problem = gru_kernel.GRUInputs(
            sequences.offsets, sequences.values, x, _flat(w.T), b, reverse
        )
        count, size = len(sequences.values), w.shape[1]
        states, gates = torch.empty(count, size), torch.empty(count * keep_gates, 4 * size)
        arrays = states.numpy(), gates.numpy()
        run_on_threads(
            gru_kernel.forward,
            gru_kernel.forward_threaded,
            problem.offsets * w.size,
            problem,
            *arrays,
        )
        ctx.saved = problem._replace(weights=_flat(w)), gates
        ctx.save_for_backward(states)
        return states

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (problem, gates), (states,) = ctx.saved, ctx.saved_tensors
        size, offsets = states.shape[1], problem.offsets
        before = states.roll(-1 if problem.reverse else 1, 0)
        firsts = offsets[1:] - 1 if problem.reverse else offsets[:-1]
        before[firsts[np.diff(offsets) > 0]] = 0
        arrays = before.numpy(), grads[0].contiguous().numpy(), gates.numpy()
        run_on_threads(
            gru_kernel.backward,
            gru_kernel.backward_threaded,
            offsets * 3 * size**2,
            problem,
            *arrays,
        )
        grad_inputs = np.zeros_like(problem.inputs)
        gru_kernel.add_rows(gates.numpy(), size, problem.entries, grad_inputs)
        grad_g = gates[:, : 3 * size]  # in the order n, r, z, where PyTorch has r, z, n
        grad_weight, grad_bias = (grad_g.T @ before).roll(-size, 0), grad_g.sum(0).roll(-size)
        return torch.from_numpy(grad_inputs), grad_weight, grad_bias, None, None, None


def _flat(matrix: Array) -> Array:
    return np.append(matrix, np.zeros(SLACK, np.float32))

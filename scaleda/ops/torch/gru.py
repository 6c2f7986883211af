"""TAM's bidirectional GRU, over sequences that lie end to end with no padding."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence

from scaleda.arrays.bags import number_distinct
from scaleda.arrays.dense import Array, inverse_permutation
from scaleda.arrays.ragged import Ragged, offsets_from_lengths, segment_ids
from scaleda.ops.base import Values
from scaleda.ops.cpu import gru as gru_kernel
from scaleda.ops.cpu.matvec import SLACK
from scaleda.ops.torch.precision import without_tf32
from scaleda.ops.torch.threads import run_on_threads


@dataclass(frozen=True)
class Sequences:
    """G sequences with M positions in all, of U distinct words.

    They are laid out on the host, since cuDNN must know their lengths there.
    """

    offsets: Values  # (G + 1,)
    words: Values  # (U,)
    entries: Values  # (M,) the place of each position's word in `words`
    places: Values  # (M,) of each position in a `PackedSequence`
    sizes: list[int]  # its `batch_sizes`

    @classmethod
    def of(cls, lists: Ragged) -> Self:
        """The layout of these lists of word ids."""
        ranks = inverse_permutation(np.argsort(-lists.lengths, kind="stable"))
        sizes = np.bincount(steps := lists.positions)
        places = offsets_from_lengths(sizes)[steps] + ranks[segment_ids(lists.offsets)]
        words, entries = number_distinct(lists.values.astype(np.int64))
        return cls(lists.offsets, words, entries, places, sizes.tolist())

    def __len__(self) -> int:
        return len(self.offsets) - 1


def packed(gru: nn.GRU, vectors: Tensor, sequences: Sequences) -> Tensor:
    """h (M, 2H) through PyTorch's own GRU on any device, given the words' `vectors` (U, D)."""
    if not sequences.sizes:  # which that GRU refuses
        return vectors.new_zeros(0, 2 * gru.hidden_size)
    entries = torch.empty_like(sequences.entries).scatter_(0, sequences.places, sequences.entries)
    inputs = PackedSequence(vectors.index_select(0, entries), torch.tensor(sequences.sizes))
    with without_tf32():
        states: Tensor = gru(inputs)[0].data
    return states.index_select(0, sequences.places)


def fused(gru: nn.GRU, vectors: Tensor, sequences: Sequences) -> Tensor:
    """The same as `packed` through the Numba kernel, for float32 on the CPU."""
    directions, lists = [], Ragged(sequences.offsets.numpy(), sequences.entries.numpy())
    for reverse, weights in enumerate(gru.all_weights):
        weight_ih, weight_hh, bias_ih, bias_hh = weights
        inputs = functional.linear(vectors, weight_ih, bias_ih)
        directions.append(
            _Recurrence.apply(  # type: ignore[no-untyped-call]
                inputs, weight_hh, bias_hh, lists, bool(reverse), inputs.requires_grad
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

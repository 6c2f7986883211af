"""The variational updates of each group, from p_dn = softmax(f) and a uniform p_d:

    a_d  = alpha + sum_n w_n p_dn + lambda p_d
    p_dn = softmax(f_dn + digamma(a_d))          one-hot where the item is labelled
    p_d  = softmax(lambda digamma(a_d))          one-hot where the group is labelled

Both forms return the last a_d, from which the other two follow.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from scaleda.arrays.dense import Array
from scaleda.arrays.ragged import segment_ids
from scaleda.models.logistic_lda.dirichlet import GroupConstants
from scaleda.ops import dirichlet_kernel, rows
from scaleda.ops.tensors import can_use_kernels, to_array, to_tensor
from scaleda.ops.threads import run_on_threads

_LONG_GROUP = 4096  # float32 sums over more items than this lose digits
_GROUP_WORK = 40  # a group's digammas and exps take as long as this many items


def update(logits: Tensor, groups: GroupConstants, iterations: int) -> Tensor:
    """a_d (G, K) from the items' logits (N, K), differentiable in the logits."""
    return update_and_losses(logits, groups, iterations, None)[0]


def update_and_losses(
    logits: Tensor, groups: GroupConstants, iterations: int, labels: Array | None
) -> tuple[Tensor, Tensor]:
    """The result of `update`, and each item's cross-entropy with its label.

    The kernel computes those at almost no extra cost.
    """
    logits = logits.float()
    if can_use_kernels(logits):
        return fused(logits, groups, iterations, labels)
    losses = logits.new_zeros(0) if labels is None else cross_entropies(logits, labels)
    return batched(logits, groups, iterations), losses


def digamma(a: Tensor) -> Tensor:
    """The differentiable digamma function, through a faster kernel on the CPU."""
    return _Digamma.apply(a) if can_use_kernels(a) else a.digamma()  # type: ignore[no-untyped-call]


def cross_entropies(logits: Tensor, labels: Array) -> Tensor:
    """Each row's cross-entropy with its label. An unknown label counts as the first class."""
    targets = to_tensor(np.maximum(labels, 0), logits.device)
    return functional.cross_entropy(logits, targets, reduction="none")


def item_probabilities(logits: Tensor, offsets: Array, shifts: Tensor) -> Tensor:
    """(N, K) softmax(f_dn + shifts_d), with no gradient."""
    if can_use_kernels(logits):
        return torch.from_numpy(rows.shifted_softmax(to_array(logits), offsets, to_array(shifts)))
    owners = to_tensor(segment_ids(offsets), logits.device)
    return (logits + shifts.index_select(0, owners)).softmax(1).detach()


def batched(logits: Tensor, groups: GroupConstants, iterations: int) -> Tensor:
    """The updates as tensor operations, for any device."""
    is_long = np.diff(groups.offsets).max(initial=0) > _LONG_GROUP
    exact = torch.float64 if is_long else logits.dtype
    owners, weights, prior, feedback = (
        to_tensor(array, logits.device)
        for array in (
            groups.owners,
            groups.weights[:, None],
            groups.prior,
            groups.feedback[:, None],
        )
    )
    a = (prior + feedback / prior.shape[1]).to(exact)
    p = logits.softmax(1)
    for _ in range(iterations - 1):
        psi = a.index_add(0, owners, (weights * p).to(exact)).to(logits.dtype).digamma()
        p = (logits + psi.index_select(0, owners)).softmax(1)
        a = (prior + feedback * (groups.label_weight * psi).softmax(1)).to(exact)
    return a.index_add(0, owners, (weights * p).to(exact)).to(logits.dtype)


def fused(
    logits: Tensor, groups: GroupConstants, iterations: int, labels: Array | None
) -> tuple[Tensor, Tensor]:
    """The updates in one threaded kernel, for float32 on the CPU."""
    keep_all = logits.requires_grad and torch.is_grad_enabled()
    taught = np.zeros(0, np.int64) if labels is None else np.maximum(labels, 0)
    a, losses = _Fused.apply(logits, groups, iterations, taught, keep_all)  # type: ignore[no-untyped-call]
    return a, losses


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        logits: Tensor,
        groups: GroupConstants,
        iterations: int,
        labels: Array,
        keep_all: bool,
    ) -> tuple[Tensor, Tensor]:
        inputs = groups.kernel_inputs(to_array(logits), iterations, labels)
        history = np.empty((len(groups.prior), iterations if keep_all else 1, logits.shape[1]))
        losses = np.empty(len(labels), np.float32)
        run_on_threads(
            dirichlet_kernel.forward,
            dirichlet_kernel.forward_threaded,
            _work(inputs),
            inputs,
            history,
            losses,
        )
        ctx.saved = inputs, history
        return torch.from_numpy(history[:, -1].astype(np.float32)), torch.from_numpy(losses)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        inputs, history = ctx.saved
        grad_logits = np.empty_like(inputs.logits)
        arrays = history, *map(to_array, grads), grad_logits
        run_on_threads(
            dirichlet_kernel.backward,
            dirichlet_kernel.backward_threaded,
            _work(inputs),
            inputs,
            *arrays,
        )
        return torch.from_numpy(grad_logits), None, None, None, None


class _Digamma(torch.autograd.Function):
    """PyTorch's own takes as long as all iterations of the kernel."""

    @staticmethod
    def forward(ctx: Any, a: Tensor) -> Tensor:
        ctx.saved = to_array(a)
        return torch.from_numpy(rows.polygamma(ctx.saved, False))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Tensor:
        return grads[0] * torch.from_numpy(rows.polygamma(ctx.saved, True))


def _work(inputs: dirichlet_kernel.KernelInputs) -> Array:
    items: Array = inputs.offsets + _GROUP_WORK * np.arange(len(inputs.offsets))
    return items * int(inputs.logits.shape[1] * inputs.iterations)

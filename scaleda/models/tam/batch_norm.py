"""Batch norm across workers, which the paper's own topic model has."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn


class BatchNorm(nn.Module):
    """Batch norm whose statistics, and their gradients, span all workers."""

    mean: Tensor
    variance: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("variance", torch.ones(width))

    def forward(self, x: Tensor, all_reduce_sum: Callable[[Tensor], Tensor] | None) -> Tensor:
        """Normalise by the whole step's statistics or, without `all_reduce_sum`, by the running
        ones.
        """
        mean, variance = self.mean, self.variance
        if all_reduce_sum:
            moments = torch.stack([torch.ones_like(x), x, x.square()]).sum(1)
            count, first, second = _AllReduceSum.apply(moments, all_reduce_sum)  # type: ignore[no-untyped-call]
            mean = first / count.clamp(min=1)
            variance = (second / count.clamp(min=1) - mean.square()).clamp(min=0)
            self.mean.lerp_(mean.detach(), 0.1)
            self.variance.lerp_(variance.detach(), 0.1)
        return (x - mean) * (variance + 1e-5).rsqrt() * self.weight + self.bias


class _AllReduceSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, all_reduce_sum: Callable[[Tensor], Tensor]) -> Tensor:
        ctx.all_reduce_sum = all_reduce_sum
        return all_reduce_sum(x).clone()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        return ctx.all_reduce_sum(grads[0].contiguous()), None

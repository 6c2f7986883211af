"""Small building blocks of models: a cache, batch norm across workers, and state on the host."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn

from scaleda.arrays.dense import Array


class CachingModule(nn.Module):
    """Keeps a tensor that follows from its weights, for as long as it is only evaluated."""

    def __init__(self) -> None:
        super().__init__()
        self._cache: list[Tensor] = []

    def cached(self, make: Callable[[], Tensor], device: torch.device) -> Tensor:
        """The result of `make`, which is computed again only after training or loading weights."""
        if self.training or not self._cache:
            self._cache = [make()]
        self._cache = [self._cache[0].to(device)]
        return self._cache[0]

    def train(self, mode: bool = True) -> Self:
        self._cache = []
        return super().train(mode)

    def _load_from_state_dict(self, *arguments: Any) -> None:
        self._cache = []
        super()._load_from_state_dict(*arguments)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cache": []}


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


class HostArray(nn.Module):
    """Numbers that are saved with the weights, but stay on the host, where batches are prepared."""

    def __init__(self, values: Array) -> None:
        super().__init__()
        self.values = values

    def get_extra_state(self) -> Tensor:
        return torch.from_numpy(self.values)

    def set_extra_state(self, state: Tensor) -> None:
        self.values = state.cpu().numpy()


class HostArrays(nn.ModuleDict):
    """Several named arrays that stay on the host."""

    def __init__(self, arrays: dict[str, Array]) -> None:
        super().__init__({name: HostArray(values) for name, values in arrays.items()})

    def arrays(self) -> dict[str, Any]:
        """The arrays, by name."""
        return {name: each.values for name, each in self.items()}

"""The exchanges between the workers of one training run."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn import functional

from scaleda.ops.module import Module, as_tensors
from scaleda.ops.torch import torch_backend
from scaleda.training import shared_memory

_T = TypeVar("_T")
_FEW_NUMBERS = 1024


class Communicator:
    """The collective operations of training. This base class is for a process that is alone."""

    def __init__(self, device: torch.device | str = "cpu") -> None:
        self.ops = torch_backend(str(device))
        self.device = self.ops.device
        self.rank, self.size = 0, 1

    @staticmethod
    def current(device: torch.device | str = "cpu") -> "Communicator":
        """The communicator of the present process group, or of this process if there is none."""
        if not (dist.is_available() and dist.is_initialized()):
            return Communicator(device)
        return ProcessGroup(device)

    def all_reduce_sum(self, tensor: Tensor) -> Tensor:
        """The sum over all workers, with no gradient."""
        return tensor.detach()

    def all_reduce_many(self, tensors: list[Tensor]) -> list[Tensor]:
        """`all_reduce_sum` of many tensors in one exchange."""
        return tensors

    def start_all_reduce(self, tensors: list[Tensor]) -> Callable[[], list[Tensor]]:
        """Start `all_reduce_many` in the background. Calling the result waits for the sums."""
        return lambda: tensors

    def all_gather_objects(self, mine: _T) -> list[_T]:
        """Every worker's value, in the order of their ranks."""
        return [mine]

    def broadcast_weights(self, model: Module) -> None:
        """Give every worker the first one's weights."""


class ProcessGroup(Communicator):
    """Several workers. Tensors on the CPU go over the gloo group `hosts`, even beside a GPU."""

    def __init__(self, device: torch.device | str) -> None:
        super().__init__(device)
        self.rank, self.size, self.hosts = dist.get_rank(), dist.get_world_size(), _host_group()
        is_possible = self.device.type == "cpu" and self.size > 1
        self.shares_memory = is_possible and shared_memory.is_possible(self.hosts)

    def _group(self, tensor: Tensor) -> dist.ProcessGroup | None:
        return self.hosts if tensor.is_cpu else None

    def all_reduce_sum(self, tensor: Tensor) -> Tensor:
        """gloo's own goes twice round a ring of all workers, one hop after the other.

        So on a CPU each worker sums one slice and sends that to all, which takes two hops. A few
        numbers take one, since every worker may as well sum them all.
        """
        flat = tensor.detach().flatten()
        if not flat.is_cpu:
            dist.all_reduce(flat := flat.clone())
            return flat.view(tensor.shape)
        if len(flat) <= _FEW_NUMBERS:
            return (
                self._swap(flat.expand(self.size, -1)).sum(0, dtype=flat.dtype).view(tensor.shape)
            )
        slices = functional.pad(flat, (0, -len(flat) % self.size)).view(self.size, -1)
        own = self._swap(slices).sum(0, dtype=flat.dtype)
        return self._swap(own.expand(self.size, -1)).flatten()[: len(flat)].view(tensor.shape)

    def _swap(self, rows: Tensor) -> Tensor:
        return self.all_to_all(rows.contiguous(), [1] * self.size, [1] * self.size)()

    def all_to_all(
        self, rows: Tensor, sent: list[int], received: list[int]
    ) -> Callable[[], Tensor]:
        """Start to send each worker so many rows. Calling the result waits for those that come."""
        joined = rows.new_empty(sum(received), *rows.shape[1:])
        work = dist.all_to_all_single(joined, rows, received, sent, self._group(rows), True)

        def wait() -> Tensor:
            work.wait()
            return joined

        return wait

    def all_reduce_many(self, tensors: list[Tensor]) -> list[Tensor]:
        return _unflattened(self.all_reduce_sum(_flattened(tensors)), tensors)

    def start_all_reduce(self, tensors: list[Tensor]) -> Callable[[], list[Tensor]]:
        flat = _flattened(tensors)
        work = dist.all_reduce(flat, group=self._group(flat), async_op=True)

        def wait() -> list[Tensor]:
            work.wait()
            return _unflattened(flat, tensors)

        return wait

    def broadcast(self, tensor: Tensor, source: int) -> Tensor:
        """Overwrite a tensor with that of the worker `source`, and return it."""
        dist.broadcast(tensor, source, self._group(tensor))
        return tensor

    def barrier(self) -> None:
        """Wait until every worker has come this far."""
        dist.barrier(self.hosts)

    def all_gather_objects(self, mine: _T) -> list[_T]:
        values = [mine] * self.size
        dist.all_gather_object(values, mine, self.hosts)
        return values

    def broadcast_weights(self, model: Module) -> None:
        state = {
            name: value.to(self.device) for name, value in as_tensors(model.state_dict()).items()
        }
        for value in state.values():
            dist.broadcast(value, src=0)
        model.load_state_dict(state)


def _flattened(tensors: list[Tensor]) -> Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors])


def _unflattened(flat: Tensor, like: list[Tensor]) -> list[Tensor]:
    pieces = torch.split(flat, [tensor.numel() for tensor in like])
    return [piece.view(t.shape).to(t.dtype) for piece, t in zip(pieces, like, strict=True)]


def _host_group() -> dist.ProcessGroup:
    """A gloo group whose threads inherit Linux's batch policy, and so never cut in on another.

    With every core busy, an exchange among ordinary threads takes up to five times as long.
    """

    def make() -> dist.ProcessGroup:
        if sys.platform == "linux":
            with suppress(OSError):
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        group: dist.ProcessGroup = dist.new_group(backend="gloo")
        return group

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(make).result()

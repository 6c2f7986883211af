"""The exchanges between the workers of one training run."""

from collections.abc import Callable
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from scaleda.ops.module import Module, as_tensors
from scaleda.ops.torch import torch_backend
from scaleda.training import shared_memory

_T = TypeVar("_T")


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

    def start_all_reduce(self, tensors: list[Tensor]) -> Callable[[], list[Tensor]]:
        """Start to sum many tensors in one exchange. Calling the result waits for the sums."""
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
        self.rank, self.size, self.hosts = (
            dist.get_rank(),
            dist.get_world_size(),
            dist.new_group(backend="gloo"),
        )
        is_possible = self.device.type == "cpu" and self.size > 1
        self.shares_memory = is_possible and shared_memory.is_possible(self.hosts)

    def _group(self, tensor: Tensor) -> dist.ProcessGroup | None:
        return self.hosts if tensor.is_cpu else None

    def all_reduce_sum(self, tensor: Tensor) -> Tensor:
        total = tensor.detach().clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total, group=self._group(total))
        return total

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

    def start_all_reduce(self, tensors: list[Tensor]) -> Callable[[], list[Tensor]]:
        flat = torch.cat([tensor.reshape(-1) for tensor in tensors])
        work = dist.all_reduce(flat, group=self._group(flat), async_op=True)

        def wait() -> list[Tensor]:
            work.wait()
            pieces = torch.split(flat, [tensor.numel() for tensor in tensors])
            return [
                piece.view(t.shape).to(t.dtype) for piece, t in zip(pieces, tensors, strict=True)
            ]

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

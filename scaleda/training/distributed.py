"""The exchanges between the workers of one training run."""

import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from scaleda.ops.word_table import TableGradient
from scaleda.training import shared_memory

_T = TypeVar("_T")


class Communicator:
    """The collective operations of training. This base class is for a process that is alone."""

    def __init__(self, device: torch.device | str = "cpu") -> None:
        self.device = torch.device(device)
        self.rank, self.size = 0, 1

    @staticmethod
    def current(device: torch.device | str = "cpu") -> "Communicator":
        """The communicator of the present process group, or of this process if there is none."""
        if not (dist.is_available() and dist.is_initialized()):
            return Communicator(device)
        hosts, is_cpu = _host_group(), torch.device(device).type == "cpu"
        if is_cpu and hosts.size() > 1 and shared_memory.is_possible(hosts):
            return _SharedMemoryGroup(device, hosts)
        return _ProcessGroup(device, hosts)

    def all_reduce_sum(self, tensor: Tensor) -> Tensor:
        """The sum over all workers, with no gradient."""
        return tensor.detach()

    def all_reduce_many(self, tensors: list[Tensor]) -> list[Tensor]:
        """`all_reduce_sum` of many tensors in one exchange."""
        return self.start_all_reduce(tensors)()

    def start_all_reduce(self, tensors: list[Tensor]) -> Callable[[], list[Tensor]]:
        """Start `all_reduce_many` in the background. Calling the result waits for the sums."""
        return lambda: tensors

    def all_gather_gradient(self, gradient: TableGradient, table: int) -> TableGradient:
        """All workers' terms of a word table's gradient, valid until the next call for it."""
        return gradient

    def all_gather_objects(self, mine: _T) -> list[_T]:
        """Every worker's value, in the order of their ranks."""
        return [mine]

    def broadcast_weights(self, model: nn.Module) -> None:
        """Give every worker the first one's weights."""

    def share_table(self, rows: Tensor) -> Tensor:
        """The table in memory that all workers share if they can, or else the table itself."""
        return rows

    @contextmanager
    def own_terms(self, gradient: TableGradient) -> Iterator[TableGradient]:
        """The terms of the gradient that this worker must apply to a result of `share_table`."""
        yield gradient


class _ProcessGroup(Communicator):
    """Every worker has a copy of everything. All tensors are dense, as NCCL needs them."""

    def __init__(self, device: torch.device | str, hosts: dist.ProcessGroup) -> None:
        super().__init__(device)
        self.rank, self.size, self._hosts = dist.get_rank(), dist.get_world_size(), hosts

    def _group(self, tensor: Tensor) -> dist.ProcessGroup | None:
        return self._hosts if tensor.is_cpu else None

    def all_reduce_sum(self, tensor: Tensor) -> Tensor:
        summed = tensor.detach().clone()
        dist.all_reduce(summed, group=self._group(summed))
        return summed

    def start_all_reduce(self, tensors: list[Tensor]) -> Callable[[], list[Tensor]]:
        flat = torch.cat([tensor.reshape(-1) for tensor in tensors])
        work = dist.all_reduce(flat, group=self._group(flat), async_op=True)

        def wait() -> list[Tensor]:
            work.wait()
            pieces = torch.split(flat, [tensor.numel() for tensor in tensors])
            return [
                piece.view(tensor.shape).to(tensor.dtype)
                for piece, tensor in zip(pieces, tensors, strict=True)
            ]

        return wait

    def all_gather_gradient(self, gradient: TableGradient, table: int) -> TableGradient:
        """Word ids are known on the host. Gathering them there spares a wait for the GPU."""
        sizes = torch.zeros(2, self.size, dtype=torch.int64)
        sizes[:, self.rank] = torch.tensor([len(gradient.words), len(gradient.rows)])
        term_counts, row_counts = self.all_reduce_sum(sizes).tolist()
        sources = gradient.sources + sum(row_counts[: self.rank])
        mine = np.stack(
            [gradient.words, sources, gradient.weights.view(np.int32)], 1, dtype=np.int32
        )
        terms = self._join(torch.from_numpy(mine), term_counts, f"terms {table}").numpy()
        rows = self._join(gradient.rows, row_counts, f"rows {table}")
        return TableGradient(terms[:, 0], terms[:, 1], terms[:, 2].view(np.float32), rows)

    def _join(self, mine: Tensor, lengths: list[int], name: str) -> Tensor:
        """By broadcasts, which need no padding and, unlike gloo's all-gather, make no copies."""
        joined, group = mine.new_empty(sum(lengths), mine.shape[1]), self._group(mine)
        parts = torch.split(joined, lengths)
        parts[self.rank].copy_(mine)
        sent = [dist.broadcast(p, rank, group, True) for rank, p in enumerate(parts) if len(p)]
        for work in filter(None, sent):
            work.wait()
        return joined

    def all_gather_objects(self, mine: _T) -> list[_T]:
        values = [mine] * self.size
        dist.all_gather_object(values, mine, self._hosts)
        return values

    def broadcast_weights(self, model: nn.Module) -> None:
        state = {name: value.to(self.device) for name, value in model.state_dict().items()}
        for value in state.values():
            dist.broadcast(value, src=0)
        model.load_state_dict(state)


class _SharedMemoryGroup(_ProcessGroup):
    """CPU workers on one machine keep one copy of each word table, and divide its update."""

    def __init__(self, device: torch.device | str, hosts: dist.ProcessGroup) -> None:
        super().__init__(device, hosts)
        self._buffers: dict[str, Tensor] = {}

    def share_table(self, rows: Tensor) -> Tensor:
        shared = shared_memory.empty(rows.numel(), rows.dtype, self._hosts).view(rows.shape)
        if self.rank == 0:
            shared.copy_(rows)
        dist.barrier(self._hosts)
        return shared

    @contextmanager
    def own_terms(self, gradient: TableGradient) -> Iterator[TableGradient]:
        yield gradient.take(np.flatnonzero(gradient.words % self.size == self.rank))
        dist.barrier(self._hosts)

    def _join(self, mine: Tensor, lengths: list[int], name: str) -> Tensor:
        """No worker still reads the buffer, since all have just exchanged `lengths`."""
        shape = torch.Size([sum(lengths), mine.shape[1]])
        if name not in self._buffers or len(self._buffers[name]) < shape.numel():
            self._buffers[name] = shared_memory.empty(2 * shape.numel(), mine.dtype, self._hosts)
        joined = self._buffers[name][: shape.numel()].view(shape)
        torch.split(joined, lengths)[self.rank].copy_(mine)
        dist.barrier(self._hosts)
        return joined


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

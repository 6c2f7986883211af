"""How the workers of a training keep one word table, and exchange its rows and its gradient."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from scaleda.arrays.dense import Array, inverse_permutation
from scaleda.arrays.ragged import counting_argsort, offsets_from_lengths
from scaleda.ops.bags import number_distinct
from scaleda.ops.tensors import to_tensor
from scaleda.ops.word_table import TableGradient, WordTable
from scaleda.training import shared_memory
from scaleda.training.distributed import Communicator, ProcessGroup

# Weights are near 1 and need the digits. Gradients may be tiny, and need the range.
ROW_TYPE, GRADIENT_TYPE = torch.float16, torch.bfloat16


def table_exchange(table: WordTable, comm: Communicator) -> "TableExchange":
    """The exchange that suits where the workers are."""
    if not isinstance(comm, ProcessGroup) or comm.size == 1:
        return TableExchange(table)
    return (SharedTable if comm.shares_memory else OwnedRows)(table, comm)


class TableExchange:
    """A word table and Adagrad's sum for each row. This base class is for a lone process."""

    def __init__(self, table: WordTable) -> None:
        self.table, self.squares = table, table.weight.new_zeros(len(table.weight))

    def send(self, gradient: TableGradient) -> Callable[[], TableGradient]:
        """Pass this worker's gradient on. Calling the result gives the terms that it must apply."""
        return lambda: gradient

    @contextmanager
    def updating(self) -> Iterator[None]:
        """The block in which each worker applies its terms."""
        yield

    def synchronise(self) -> None:
        """Bring every worker's whole table up to date, as validation and checkpoints need it."""


class _Request(NamedTuple):
    """The rows that one read of the table moved."""

    wanted: list[int]  # how many came from each worker
    given: list[int]  # how many went to each worker
    words: Array  # the ids of those that went


class OwnedRows(TableExchange):
    """Each row has one owner, who alone updates it. It travels in 16 bits, to those who read it.

    A worker's traffic and work thus follow its own share of a step, however many workers there are.
    Ids go by frequency, so dealing them out in turn gives all owners about the same load.
    """

    def __init__(self, table: WordTable, comm: ProcessGroup) -> None:
        super().__init__(table)
        self._comm, table.fetch = comm, self._fetch

    def _fetch(self, words: Array) -> tuple[Tensor, Array]:
        comm, weight = self._comm, self.table.weight
        distinct, entries = number_distinct(words.astype(np.int64))
        wanted = np.bincount(owners := distinct % comm.size, minlength=comm.size)
        order = counting_argsort(owners, offsets_from_lengths(wanted))
        one_each = [1] * comm.size
        given = comm.all_to_all(torch.from_numpy(wanted), one_each, one_each)().tolist()
        ids = torch.from_numpy(distinct[order].astype(np.int32))
        asked = comm.all_to_all(ids, wanted.tolist(), given)().numpy()
        rows = weight.index_select(0, to_tensor(asked, weight.device)).to(ROW_TYPE)
        coming = comm.all_to_all(rows, given, wanted.tolist())
        if torch.is_grad_enabled():
            self._request = _Request(wanted.tolist(), given, asked)
        places = inverse_permutation(order)[entries]
        return coming(), places

    def send(self, gradient: TableGradient) -> Callable[[], TableGradient]:
        """The gradient of each row goes back the way that the row came."""
        wanted, given, words = self._request
        places, rows = replace(gradient, rows=gradient.rows.to(GRADIENT_TYPE)).summed()
        if len(places) < sum(wanted):  # the loss did not depend on what was read
            rows = rows.new_zeros(sum(wanted), rows.shape[1])
        coming = self._comm.all_to_all(rows, wanted, given)
        terms = words, np.arange(len(words)), np.ones(len(words), np.float32)
        return lambda: TableGradient(*terms, coming().float())

    def synchronise(self) -> None:
        for values in (self.table.weight, self.squares):
            for owner in range(min(self._comm.size, len(values))):
                own = values[owner :: self._comm.size]
                own.copy_(self._comm.broadcast(own.contiguous(), owner))


class SharedTable(TableExchange):
    """CPU workers on one machine keep one copy of the table, and divide its update."""

    def __init__(self, table: WordTable, comm: ProcessGroup) -> None:
        super().__init__(table)
        self._comm, self._buffers = comm, dict[torch.dtype, Tensor]()
        table.weight, self.squares = self._shared(table.weight), self._shared(self.squares)

    def _shared(self, own: Tensor) -> Tensor:
        shared = shared_memory.empty(own.numel(), own.dtype, self._comm.hosts).view(own.shape)
        if self._comm.rank == 0:
            shared.copy_(own)
        self._comm.barrier()
        return shared

    def send(self, gradient: TableGradient) -> Callable[[], TableGradient]:
        comm = self._comm
        sizes = torch.zeros(2, comm.size, dtype=torch.int64)
        sizes[:, comm.rank] = torch.tensor([len(gradient.words), len(gradient.rows)])
        term_counts, row_counts = comm.all_reduce_sum(sizes).tolist()
        sources = gradient.sources + sum(row_counts[: comm.rank])
        mine = np.stack(
            [gradient.words, sources, gradient.weights.view(np.int32)], 1, dtype=np.int32
        )
        terms = self._join(torch.from_numpy(mine), term_counts).numpy()
        rows = self._join(gradient.rows, row_counts)
        comm.barrier()
        every = TableGradient(terms[:, 0], terms[:, 1], terms[:, 2].view(np.float32), rows)
        return lambda: every.take(np.flatnonzero(every.words % comm.size == comm.rank))

    def _join(self, mine: Tensor, lengths: list[int]) -> Tensor:
        """No worker still reads the buffer, since all have just exchanged `lengths`."""
        shape, kind = torch.Size([sum(lengths), mine.shape[1]]), mine.dtype
        if kind not in self._buffers or len(self._buffers[kind]) < shape.numel():
            self._buffers[kind] = shared_memory.empty(2 * shape.numel(), kind, self._comm.hosts)
        joined = self._buffers[kind][: shape.numel()].view(shape)
        torch.split(joined, lengths)[self._comm.rank].copy_(mine)
        return joined

    @contextmanager
    def updating(self) -> Iterator[None]:
        yield
        self._comm.barrier()

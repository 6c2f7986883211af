"""How the workers of a training keep one word table, and exchange its rows and its gradient.

A table is too large to sum after each step. Between machines each row has one owner, from whom a
worker fetches the rows that its own texts need, in 16 bits. Its traffic then grows with neither the
vocabulary nor the number of workers. Workers on one machine share one copy. Each GPU keeps a whole
copy, because asking for rows would make every step wait for the host.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from scaleda.arrays.bags import number_distinct
from scaleda.arrays.dense import inverse_permutation
from scaleda.arrays.ragged import counting_argsort, offsets_from_lengths
from scaleda.ops.word_table import TableGradient, WordTable
from scaleda.training import shared_memory
from scaleda.training.distributed import Communicator, ProcessGroup

# Weights are near 1 and need the digits. Gradients may be tiny, and need the range.
ROW_TYPE, GRADIENT_TYPE = torch.float16, torch.bfloat16


def table_exchange(table: WordTable, comm: Communicator) -> "TableExchange":
    """The exchange that suits where the workers are."""
    if not isinstance(comm, ProcessGroup) or comm.size == 1:
        return TableExchange(table)
    if comm.device.type != "cpu":
        return CopiedTable(table, comm)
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
    words: Tensor  # the ids of those that went


class OwnedRows(TableExchange):
    """Each row has one owner, who alone updates it. It travels in 16 bits, to those who read it.

    A worker's traffic and work thus follow its own share of a step, however many workers there are.
    Ids go by frequency, so dealing them out in turn gives all owners about the same load.
    """

    def __init__(self, table: WordTable, comm: ProcessGroup) -> None:
        super().__init__(table)
        self._comm, table.fetch = comm, self._fetch

    def _fetch(self, words: Tensor) -> tuple[Tensor, Tensor]:
        comm, weight = self._comm, self.table.weight
        distinct, entries = number_distinct(words.long().numpy())
        wanted = np.bincount(owners := distinct % comm.size, minlength=comm.size)
        order = counting_argsort(owners, offsets_from_lengths(wanted))
        one_each = [1] * comm.size
        given = comm.all_to_all(torch.from_numpy(wanted), one_each, one_each)().tolist()
        ids = torch.from_numpy(distinct[order].astype(np.int32))
        asked = comm.all_to_all(ids, wanted.tolist(), given)()
        rows = weight.index_select(0, asked).to(ROW_TYPE)
        coming = comm.all_to_all(rows, given, wanted.tolist())
        if torch.is_grad_enabled():
            self._request = _Request(wanted.tolist(), given, asked)
        places = inverse_permutation(order)[entries]
        return coming(), torch.from_numpy(places)

    def send(self, gradient: TableGradient) -> Callable[[], TableGradient]:
        """The gradient of each row goes back the way that the row came."""
        wanted, given, words = self._request
        gradient = replace(gradient, rows=gradient.rows.to(GRADIENT_TYPE))
        places, rows = self._comm.ops.sum_by_word(gradient, sum(wanted))
        if len(places) < sum(wanted):  # the loss did not depend on what was read
            rows = rows.new_zeros(sum(wanted), rows.shape[1])
        coming = self._comm.all_to_all(rows.to(GRADIENT_TYPE), wanted, given)
        terms = words, torch.arange(len(words)), torch.ones(len(words))
        return lambda: TableGradient(*terms, coming().float())

    def synchronise(self) -> None:
        for values in (self.table.weight, self.squares):
            for owner in range(min(self._comm.size, len(values))):
                own = values[owner :: self._comm.size]
                own.copy_(self._comm.broadcast(own.contiguous(), owner))


class _JoinedTerms(TableExchange, ABC):
    """An exchange in which every worker sees the terms of all workers."""

    def __init__(self, table: WordTable, comm: ProcessGroup) -> None:
        super().__init__(table)
        self._comm = comm

    @abstractmethod
    def _join(self, mine: Tensor, lengths: list[int]) -> Tensor:
        """Every worker's rows, one worker's after the other, given how many each has."""

    def _all_terms(self, gradient: TableGradient) -> TableGradient:
        comm = self._comm
        sizes = torch.zeros(2, comm.size, dtype=torch.int64)  # on the host, so no GPU is waited for
        sizes[:, comm.rank] = torch.tensor([len(gradient.words), len(gradient.rows)])
        term_counts, row_counts = comm.all_reduce_sum(sizes).tolist()
        sources = gradient.sources + sum(row_counts[: comm.rank])
        mine = gradient.words.int(), sources.int(), gradient.weights.view(torch.int32)
        words, sources, weights = self._join(torch.stack(mine, 1), term_counts).T
        rows = self._join(gradient.rows, row_counts)
        return TableGradient(words, sources, weights.view(torch.float32), rows)


class CopiedTable(_JoinedTerms):
    """Each GPU has the whole table, and applies the terms of all workers to it.

    Owned rows would send less, but each step would wait for the GPU to say which rows it needs.
    """

    def send(self, gradient: TableGradient) -> Callable[[], TableGradient]:
        every = self._all_terms(replace(gradient, rows=gradient.rows.to(GRADIENT_TYPE)))
        terms = every.words.long(), every.sources.long(), every.weights.contiguous()
        return lambda: TableGradient(*terms, every.rows.float())

    def _join(self, mine: Tensor, lengths: list[int]) -> Tensor:
        size = self._comm.size
        return self._comm.all_to_all(mine.repeat(size, 1), [len(mine)] * size, lengths)()


class SharedTable(_JoinedTerms):
    """CPU workers on one machine keep one copy of the table, and divide its update.

    Beside `OwnedRows`, that saves about a fifth of a whole training on two workers.
    """

    def __init__(self, table: WordTable, comm: ProcessGroup) -> None:
        super().__init__(table, comm)
        self._buffers = dict[torch.dtype, Tensor]()
        table.weight, self.squares = self._shared(table.weight), self._shared(self.squares)

    def _shared(self, own: Tensor) -> Tensor:
        shared = shared_memory.empty(own.numel(), own.dtype, self._comm.hosts).view(own.shape)
        if self._comm.rank == 0:
            shared.copy_(own)
        self._comm.barrier()
        return shared

    def send(self, gradient: TableGradient) -> Callable[[], TableGradient]:
        comm, every = self._comm, self._all_terms(gradient)
        comm.barrier()
        return lambda: every.take(np.flatnonzero(every.words.numpy() % comm.size == comm.rank))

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

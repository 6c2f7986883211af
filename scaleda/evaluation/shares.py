"""Counting the share of each topic in each cell, such as one party in one month.

An interval needs each group's own counts, and a group may recur in any batch of any night. The
counts are therefore spilled to a file in hash partitions of the groups, and summed one at a time.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import Array, to_mask
from scaleda.arrays.hashing import hash_bytes, shard_of, splitmix64
from scaleda.errors import ScaledaError
from scaleda.evaluation.dimensions import Dimension
from scaleda.evaluation.intervals import share_intervals
from scaleda.inference.scored_rows import Batch, ScoredRows
from scaleda.inputs.cells import as_labels, as_text, is_list
from scaleda.storage.location import spill_file

PARTITION_ROWS, MOST_SHARES = 1_000_000, 2_000_000
_ALL = -1  # in place of a topic's number, to count all the rows
_PAIR = ["cell", "topic"]
_COUNTS = pa.schema(
    {"cell": pa.uint64(), "topic": pa.int64(), "group": pa.uint64(), "count": pa.int64()}
)


@dataclass(frozen=True)
class Shares:
    """The shares of K topics in C cells, which are in the order of their keys."""

    cells: list[pa.Array]  # for each dimension, (C,) each cell's value as it is shown
    rows: Array  # (C,) that have evidence
    groups: Array  # (C,)
    counts: Array  # (C, K)
    low: Array  # (C, K) the ends of the 95% intervals
    high: Array
    is_known: Array  # (C, K) whether a model that scored some of the cell has the topic
    no_evidence: int  # rows, which are left out

    @property
    def shares(self) -> Array:
        """(C, K) each topic's share of each cell's rows."""
        return np.asarray(self.counts / self.rows[:, None])


def count_shares(
    parts: Sequence[tuple[ScoredRows, dict[str, int]]],
    dimensions: Sequence[Dimension],
    of: str = "topic",
    group: str = "group_id",
) -> Shares:
    """Count the values of the column `of` in each cell, and treat each `group` as one unit.

    Each part comes with the number, in the result, of each of the values that it may hold.
    """
    topics = 1 + max((k for _, numbers in parts for k in numbers.values()), default=-1)
    cells = _Cells(dimensions, topics)
    partitions = math.ceil(sum(rows.rows for rows, _ in parts) / PARTITION_ROWS) or 1
    columns = [of, group, "group_id", "status", *(d.column for d in dimensions)]
    counted = (
        cells.count(batch, numbers, of, group)
        for rows, numbers in parts
        for batch in rows.batches(columns)
    )
    sums = reduce(_add, map(_sums_over_groups, _by_partition(counted, partitions)))
    return cells.result(sums)


class _Cells:
    """The cells that have been met so far, each under a hash of its keys."""

    def __init__(self, dimensions: Sequence[Dimension], topics: int) -> None:
        self._dimensions, self._topics, self._no_evidence = dimensions, topics, 0
        self._keys = pd.DataFrame(index=np.zeros(0, np.uint64), columns=range(len(dimensions)))
        self._met: dict[tuple[int, ...], Array] = {}  # by the topics of the model that met them

    def count(self, batch: Batch, numbers: dict[str, int], of: str, group: str) -> pa.Table:
        """The rows of each topic that each group has in each cell."""
        rows = np.flatnonzero(to_mask(pc.not_equal(batch["status"], "no_evidence")))
        self._no_evidence += len(batch["status"]) - len(rows)
        keys: list[pa.Array] = []
        for dimension in self._dimensions:
            places, own = _each_tag(dimension.keys(batch[dimension.column].take(rows)))
            rows, keys = rows[places], [*(key.take(places) for key in keys), own]
        cells = reduce(_mix, map(hash_bytes, keys), np.zeros(len(rows), np.uint64))
        self._note(cells, keys, tuple(numbers.values()))
        units = pc.coalesce(*(as_text(batch[name], name) for name in (group, "group_id")))
        groups = hash_bytes(units)[rows]
        places, values = _each_tag(as_labels(batch[of].take(rows), of))
        found = pc.index_in(values, pa.array(numbers, pa.string()))
        places = np.append(places[to_mask(found.is_valid())], np.arange(len(rows)))
        topics = np.fromiter(numbers.values(), np.int64)[found.drop_null().to_numpy()]
        topics = np.append(topics, np.full(len(rows), _ALL))
        columns = [cells[places], topics, groups[places], np.ones(len(places), np.int64)]
        return _summed(pa.table(columns, schema=_COUNTS), _COUNTS.names[:3])

    def _note(self, cells: Array, keys: list[pa.Array], topics: tuple[int, ...]) -> None:
        first = np.flatnonzero(~pd.Index(cells).duplicated())
        self._met[topics] = np.union1d(self._met.get(topics, cells[:0]), cells[first])
        first = first[~np.isin(cells[first], self._keys.index)]
        new = {d: key.take(first).to_numpy(zero_copy_only=False) for d, key in enumerate(keys)}
        self._keys = pd.concat([self._keys, pd.DataFrame(new, cells[first], dtype=object)])
        if self._dimensions and len(self._keys) * self._topics > MOST_SHARES:
            names = " and ".join(repr(dimension.column) for dimension in self._dimensions)
            raise ScaledaError(
                f"By {names} there would be over {MOST_SHARES:,} shares, of {self._topics:,} "
                "topics each. Choose a column with fewer values, or a longer period."
            )

    def result(self, sums: pa.Table) -> Shares:
        """The shares and their intervals, from the `_sums_over_groups` of all groups."""
        keys = [pa.array(self._keys[d], pa.string(), from_pandas=True) for d in self._keys]
        ranks = [d.ranks(key) for d, key in zip(self._dimensions, keys, strict=True)]
        order = np.lexsort([self._keys.index, *reversed(ranks)])
        cells = self._keys.index[order]
        dense = np.zeros((4, len(cells), self._topics + 1))  # the last column is that of `_ALL`
        places = cells.get_indexer(sums["cell"].to_numpy()), sums["topic"].to_numpy()
        dense[:, *places] = [column.to_numpy() for column in sums.drop_columns(_PAIR)]
        counts, squares, products, _ = dense[..., :-1]
        rows, squared_sizes, _, groups = dense[..., -1:]
        shares = counts / rows
        residuals = squares - 2 * shares * products + shares**2 * squared_sizes
        is_known = np.zeros(counts.shape, bool)
        for topics, met in self._met.items():
            is_known[np.ix_(cells.get_indexer(met), topics)] = True
        low, high = share_intervals(shares, rows, squared_sizes, residuals)
        return Shares(
            cells=[d.shown(key.take(order)) for d, key in zip(self._dimensions, keys, strict=True)],
            rows=rows[:, 0].astype(np.int64),
            groups=groups[:, 0].astype(np.int64),
            counts=counts.astype(np.int64),
            low=low,
            high=high,
            is_known=is_known,
            no_evidence=self._no_evidence,
        )


def _mix(cells: Array, keys: Array) -> Array:
    return splitmix64(splitmix64(cells, 1), keys)


def _each_tag(values: pa.Array) -> tuple[Array, pa.Array]:
    """Each value or tag, and the row that it stands in. A row with no tag has one null."""
    if not is_list(values.type):
        return np.arange(len(values)), values
    lengths = pc.list_value_length(values).fill_null(0).to_numpy()
    untagged = np.flatnonzero(lengths == 0)
    rows = np.append(np.repeat(np.arange(len(values)), lengths), untagged)
    return rows, pa.concat_arrays([values.flatten(), pa.nulls(len(untagged), pa.string())])


def _by_partition(tables: Iterable[pa.Table], partitions: int) -> Iterator[pa.Table]:
    """The same counts, in tables that each hold all the counts of some groups."""
    extents: list[list[tuple[int, int]]] = [[] for _ in range(partitions)]
    with spill_file() as file:
        for table in tables:
            numbers = shard_of(table["group"].to_numpy(), partitions)
            order = np.argsort(numbers, kind="stable")
            for some in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
                for batch in table.take(some).to_batches():
                    extents[numbers[some[0]]].append((file.tell(), file.write(batch.serialize())))

        def read(start: int, length: int) -> pa.RecordBatch:
            file.seek(start)
            return pa.ipc.read_record_batch(pa.py_buffer(file.read(length)), _COUNTS)

        for own in extents:
            yield pa.Table.from_batches([read(*extent) for extent in own], _COUNTS)


def _sums_over_groups(counts: pa.Table) -> pa.Table:
    """For each cell and topic, sums over the groups that have it.

    They are of the group's count, its square, its product with the group's size, and of 1.
    """
    counts = _summed(counts, _COUNTS.names[:3])
    sizes = counts.filter(pc.field("topic") == _ALL).drop_columns("topic")
    joined = counts.join(sizes.rename_columns({"count": "size"}), ["cell", "group"])
    count, size = (joined[name].to_numpy().astype(float) for name in ("count", "size"))
    terms = {"count": count, "square": count**2, "product": count * size, "one": count**0}
    return _summed(pa.table({name: joined[name] for name in _PAIR} | terms), _PAIR)


def _add(first: pa.Table, second: pa.Table) -> pa.Table:
    return _summed(pa.concat_tables([first, second]), _PAIR)


def _summed(table: pa.Table, keys: list[str]) -> pa.Table:
    """One row for each value of the `keys`, which come first, with the sums of the rest."""
    sums = [(name, "sum") for name in table.column_names[len(keys) :]]
    return table.group_by(keys).aggregate(sums).rename_columns(table.column_names)

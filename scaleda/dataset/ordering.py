"""The order in which rows are stored and scored: by group, and then by position or id."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import Array, contiguous, inverse_permutation
from scaleda.arrays.hashing import hash_rows
from scaleda.arrays.ragged import counting_argsort, offsets_from_lengths
from scaleda.dataset.validation import ORDER, content_columns


def group_order(rows: pa.Table) -> tuple[Array, Array]:
    """The order that sorts rows by group and then id, and the size of each group in that order."""
    groups = contiguous(rows["group_id"]).dictionary_encode()
    rank = inverse_permutation(_natural_order(groups.dictionary))[groups.indices.to_numpy()]
    return _by_rank(rank, rows, by_id=True)


def content_order(rows: pa.Table) -> tuple[Array, Array]:
    """As `group_order`, for rows that have neither groups nor ids: by their hashes and labels."""
    by = ["key", *(n for n in ("label", "item_label") if rows[n].type == pa.string()), "item_id"]
    order = pc.sort_indices(rows.select(by), [(name, "ascending") for name in by])
    return np.asarray(order, np.int64), np.ones(len(rows), np.int64)


def arrival_order(rows: pa.Table, by_id: bool) -> tuple[Array, Array]:
    """As `group_order`, but groups stay in the order of their first rows.

    So do the rows within a group, unless they have an order or are sorted `by_id`.
    """
    rank = contiguous(rows["group_id"]).dictionary_encode().indices.to_numpy().astype(np.int64)
    return _by_rank(rank, rows, by_id)


def _by_rank(rank: Array, rows: pa.Table, by_id: bool) -> tuple[Array, Array]:
    sizes, first = np.bincount(rank), np.arange(len(rank))
    if ORDER in rows.column_names:  # of rows at one position, the content decides, not the file
        content = hash_rows(contiguous(rows[name]) for name in content_columns(rows))
        first = np.lexsort((content, rows[ORDER].to_numpy()))
    elif by_id and len(sizes) < len(rank):
        first = _natural_order(contiguous(rows["item_id"]))
    return first[counting_argsort(rank[first], offsets_from_lengths(sizes))], sizes


def _natural_order(ids: pa.Array) -> Array:
    """Sort by text, but a number at the end by its value, whether the ids came as text or not."""
    lengths = pc.binary_length(ids).to_numpy()
    if pc.all(pc.ascii_is_decimal(ids)).as_py() and lengths.max() < 20:
        numbers = ids.cast(pa.uint64()).to_numpy()
        return np.lexsort((numbers, lengths.astype(np.int8)))
    keys = pa.table([pc.utf8_rtrim(ids, "0123456789"), lengths, ids], ["stem", "length", "id"])
    return np.asarray(
        pc.sort_indices(keys, [(n, "ascending") for n in keys.column_names]), np.int64
    )

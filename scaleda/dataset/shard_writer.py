"""Writing one shard: its rows in blocks, its index of groups and its word counts."""

from functools import reduce
from itertools import pairwise, starmap

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import Array, contiguous, inverse_permutation, to_mask
from scaleda.arrays.hashing import hash_bytes, splitmix64
from scaleda.arrays.ragged import offsets_from_lengths, segment_ids
from scaleda.dataset.labels import UNKNOWN_LABELS, folded
from scaleda.dataset.ordering import content_order, group_order
from scaleda.dataset.shard import ShardInfo, tokenise_columns
from scaleda.dataset.splits import HOLDOUT
from scaleda.dataset.validation import content_columns
from scaleda.errors import ScaledaError, examples
from scaleda.inputs import cells
from scaleda.inputs.text import text_columns
from scaleda.storage.blocks import write_blocks
from scaleda.storage.output import OutputFolder
from scaleda.storage.parquet import write_parquet
from scaleda.text.tokeniser import Tokens

BLOCK_BYTES = 4 << 20
JOINED_BYTES = 128 << 20
_COUNTED_WORDS = 500_000  # per shard and text column


def write_shard(
    output: OutputFolder, name: str, unsorted: pa.Table, tokeniser: int, by_content: bool
) -> ShardInfo:
    """Sort the rows of a shard by group, tokenise them, and write the shard's files.

    Vectors and images are fetched a block at a time, so `unsorted` may be larger than memory.
    Rows whose ids only say where they stood in a file can be sorted `by_content`.
    """
    order, sizes = (content_order if by_content else group_order)(unsorted)
    offsets, content = offsets_from_lengths(sizes), content_sum(unsorted)
    texts = text_columns(unsorted)
    heavy = {
        name: _compact(unsorted[name]) for name in content_columns(unsorted) if name not in texts
    }
    rows = unsorted.drop_columns(list(heavy)).take(order).replace_schema_metadata()
    rows = _share_labels(rows, offsets)
    words = tokenise_columns(rows, tokeniser)
    lengths = sum((column.indices.lengths for column in words.values()), np.zeros(len(rows), int))
    for column, tokens in words.items():
        rows = rows.append_column(column, tokens.to_arrow())

    light = rows.combine_chunks().to_batches()[0]

    def block(start: int, end: int) -> pa.RecordBatch:
        batch = light.slice(start, end - start)
        for key, column in heavy.items():
            batch = batch.append_column(key, _gather(column, order[start:end]))
        return batch

    size = rows.nbytes + sum(map(_bytes, heavy.values()))
    cuts = block_cuts(offsets, rows_per_block=max(1, BLOCK_BYTES * len(rows) // size))
    blocks = write_blocks(output.file(f"shards/{name}.arrow"), starmap(block, pairwise(cuts)))
    groups = _index(rows, offsets, lengths)
    groups = groups.replace_schema_metadata({"blocks": blocks.model_dump_json()})
    counts = None
    if words:
        held_out = HOLDOUT.contains(rows["key"])
        table = pa.concat_tables(_count(i, w, held_out) for i, w in enumerate(words.values()))
        counts = write_parquet(output.file(f"counts/{name}.parquet"), table)
    return ShardInfo(
        name=name,
        rows=len(rows),
        groups=len(sizes),
        words=lengths.sum(),
        largest_group=sizes.max(),
        content=content,
        index=write_parquet(output.file(f"index/{name}.parquet"), groups),
        counts=counts,
    )


def _bytes(column: pa.ChunkedArray) -> int:
    """However the column is cut into chunks."""
    if pa.types.is_fixed_size_list(column.type):
        return int(4 * column.type.list_size * len(column))
    return int(pc.sum(pc.binary_length(column), min_count=0).as_py())


def _compact(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """In one chunk if memory allows. The larger the input, the more pieces a shard comes in."""
    return pa.chunked_array([contiguous(column)]) if _bytes(column) <= JOINED_BYTES else column


def _gather(column: pa.ChunkedArray, rows: Array) -> pa.Array:
    """`column.take(rows)`, which would first join the chunks."""
    if column.num_chunks == 1:
        return column.chunk(0).take(rows)
    starts = offsets_from_lengths(np.array([len(c) for c in column.chunks]))
    ascending = np.argsort(rows)
    pieces = np.split(rows[ascending], rows[ascending].searchsorted(starts[1:-1]))
    taken = [
        column.chunk(n).take(piece - starts[n]) for n, piece in enumerate(pieces) if len(piece)
    ]
    return pa.concat_arrays(taken).take(inverse_permutation(ascending))


def _index(rows: pa.Table, offsets: Array, words: Array) -> pa.Table:
    own, starts = cells.as_tag_lists(contiguous(rows["item_label"])), offsets[:-1]
    by_group = pa.ListArray.from_arrays(own.offsets.take(offsets), own.values)
    facts = {
        "rows": np.diff(offsets),
        "words": np.add.reduceat(words, starts),
        "item_labels": cells.as_labels(by_group, "item_label"),
        "labelled_items": np.add.reduceat(to_mask(own.is_valid()), starts, dtype=np.int64),
    }
    firsts = rows.select(["group_id", "key", "label"]).take(starts)
    return pa.table(dict(zip(firsts.column_names, firsts.columns, strict=True)) | facts)


def _share_labels(rows: pa.Table, offsets: Array) -> pa.Table:
    """Give every row its group's label, which any of its rows may have brought."""
    labels = contiguous(rows["label"])
    if labels.null_count == len(labels) or len(offsets) > len(rows):
        return rows
    is_given, keys = to_mask(labels.is_valid()), folded(labels)
    is_real = is_given & ~to_mask(pc.is_in(keys, pa.array(UNKNOWN_LABELS)))
    ranks = np.where(is_given, np.arange(len(rows)) + len(rows) * is_real, -1)
    best = np.maximum.reduceat(ranks, offsets[:-1])[segment_ids(offsets)]
    source = pa.array(best % len(rows), mask=best < 0)
    clash = pc.and_(pc.not_equal(keys, keys.take(source)), is_real)
    if pc.any(clash).as_py():
        texts = pc.binary_join(labels, ", ") if pa.types.is_list(labels.type) else labels
        row = pc.index(clash, True).as_py()
        groups = pc.unique(rows["group_id"].filter(clash)).to_pylist()
        raise ScaledaError(
            f"A group has one label, but the rows of {examples(groups)} disagree: "
            f"{texts[row].as_py()!r} and {texts[source[row].as_py()].as_py()!r}. "
            "If the column labels each row, pass it as --item-label."
        )
    return rows.set_column(rows.column_names.index("label"), "label", labels.take(source))


def content_sum(rows: pa.Table) -> int:
    """A sum of hashes of validated rows, which labels and order do not change."""
    hashes = [
        np.concatenate(list(map(hash_bytes, rows[name].chunks))) for name in content_columns(rows)
    ]
    return int(
        splitmix64(reduce(splitmix64, hashes, rows["key"].to_numpy().view(np.uint64)), 1).sum()
    )


def block_cuts(offsets: Array, rows_per_block: int) -> list[int]:
    """The rows at which blocks start, between groups. A very large group gets several blocks."""
    cuts = [0]
    while cuts[-1] < offsets[-1]:
        last = np.searchsorted(offsets, cuts[-1] + rows_per_block, "right") - 1
        if offsets[last] > cuts[-1]:
            cuts.append(int(offsets[last]))
        else:
            cuts += [
                *range(cuts[-1], offsets[last + 1], rows_per_block)[1:],
                int(offsets[last + 1]),
            ]
    return cuts


def _count(column: int, words: Tokens, held_out: Array) -> pa.Table:
    """In how many rows each word stands, and in how many rows of the holdout groups."""
    rows = words.rows_holding(np.ones(len(held_out)))
    kept = np.argsort(-rows, kind="stable")[: min(_COUNTED_WORDS, np.count_nonzero(rows))]
    return pa.table(
        {
            "column": np.full(len(kept), column, np.int32),
            "word": words.dictionary.take(kept).cast(pa.string()),
            "rows": rows[kept],
            "holdout_rows": words.rows_holding(held_out)[kept],
        }
    )

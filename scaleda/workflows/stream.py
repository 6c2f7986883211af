"""Scoring files as they are read: one thread reads and validates, and others score and write."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from operator import add

import pyarrow as pa

from scaleda.arrays.dense import contiguous
from scaleda.dataset import spellings
from scaleda.dataset.pieces import OutOfOrderError, in_order, shuffled
from scaleda.dataset.sharding import shard_count
from scaleda.dataset.validation import RowValidator
from scaleda.inference.manifest import ScoreCounts
from scaleda.inference.parts import PartWriter
from scaleda.inference.predictor import Predictor
from scaleda.inference.sources import TableSource
from scaleda.readers import read
from scaleda.storage.parquet import write_parquet
from scaleda.threads import map_in_threads
from scaleda.workflows.shard import FileTables

log = logging.getLogger(__name__)
LEAST_BYTES = 1 << 20  # of input, that are worth a thread and a file of scores
_PIECES, _MOST_BYTES = 16, 4 << 20


def score_stream(
    tables: FileTables, predictor: Predictor, writer: PartWriter
) -> tuple[ScoreCounts, dict[str, int]]:
    """Stage the scores of the rows: as they come if that keeps groups whole, or else shuffled.

    Returns their counts, and the number of rows in each file of rejected rows. What only shards
    can hold, such as a very large group, raises `NeedsShardsError`.
    """
    size = min(_MOST_BYTES, max(LEAST_BYTES, tables.size // _PIECES))
    count = max(min(_PIECES, tables.size // size + 1), shard_count(tables.size))
    score = partial(_score_pieces, tables, predictor, writer, size)
    if writer.output.division != (buckets := f"{count} buckets"):
        writer.output.discard_if_changed(f"pieces of {size} bytes")
        with suppress(OutOfOrderError):
            return score(partial(in_order, columns=tables.columns, size=size))
    writer.output.discard_if_changed(buckets)
    return score(partial(shuffled, columns=tables.columns, count=count))


def _score_pieces(
    tables: FileTables,
    predictor: Predictor,
    writer: PartWriter,
    size: int,
    cut: Callable[[Iterator[pa.Table]], Iterator[pa.Table]],
) -> tuple[ScoreCounts, dict[str, int]]:
    columns, output, ranges = tables.columns, writer.output, tables.checked_ranges
    validator = RowValidator(
        columns, predictor.model.raw_vector_length, tables.skip_errors, tables.day
    )
    rejected, placeholders, first_groups = dict[str, int](), set[str](), list[pa.Array]()

    def validated() -> Iterator[pa.Table]:
        for each in ranges:
            for chunk in read(replace(each, chunk_bytes=size), validator.reads):
                rows, bad = validator(chunk, each)
                if len(bad):
                    rejected[name := f"rejected/part-{len(rejected):05d}.parquet"] = len(bad)
                    write_parquet(output.file(name), bad.sort_by("row"))
                yield rows

    def score(numbered: tuple[int, pa.Table]) -> ScoreCounts:
        name, rows = f"part-{numbered[0]:05d}", numbered[1]
        if columns.group:
            placeholders.update(spellings.placeholders(rows["group_id"]))
            first_groups.extend([] if numbered[0] else [contiguous(rows["group_id"]).unique()])
        source = TableSource(predictor.model, rows, columns, name)
        return writer(source, predictor.score(source))

    pieces = enumerate(cut(validated()))
    counts = reduce(add, (map_in_threads if predictor.uses_threads else map)(score, pieces))
    spellings.warn_of_placeholders(placeholders)
    for ids in first_groups:
        spellings.check_groups(ids)
    if rejected:
        log.warning("Rejected %d rows.", sum(rejected.values()))
    return counts, rejected

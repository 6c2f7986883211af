"""Sharding on Spark. Tasks run scaleda's own readers and writers, and Spark does the shuffle."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby

import pyarrow as pa
from pyspark.errors import PythonException
from pyspark.sql import DataFrame

from scaleda.dataset.sharding import Sharder, ShardResult
from scaleda.dataset.shuffle import ShuffleBlock
from scaleda.errors import ScaledaError
from scaleda.integrations.spark.session import session
from scaleda.readers.chunk import FileRange

RecordBatches = Iterable[pa.RecordBatch]
_SHUFFLE_SCHEMA = pa.schema({"shard": pa.int32(), "block": pa.binary()})


def shard_ranges(sharder: Sharder, ranges: list[FileRange]) -> list[ShardResult]:
    """Write the rows of some files as shards, with one Spark task for each range of a file."""

    def route(batches: RecordBatches) -> Iterator[ShuffleBlock]:
        for batch in batches:
            for number in batch["id"].to_pylist():
                yield from sharder.route_range(ranges[number])

    with session() as spark:
        return shuffle(sharder, spark.range(len(ranges), numPartitions=len(ranges)), route)


def shuffle(
    sharder: Sharder, frame: DataFrame, route: Callable[[RecordBatches], Iterator[ShuffleBlock]]
) -> list[ShardResult]:
    """Route a frame's rows to their shards and write those. The driver gets only their results."""

    def send(batches: RecordBatches) -> Iterator[pa.RecordBatch]:
        for shard, block in route(batches):
            yield pa.record_batch([[shard], [block]], _SHUFFLE_SCHEMA)

    def write(batches: RecordBatches) -> Iterator[pa.RecordBatch]:
        blocks = (pair for batch in batches for pair in zip(*batch.columns, strict=True))
        for shard, pairs in groupby(blocks, lambda pair: pair[0].as_py()):
            result = sharder.write(shard, (block.as_buffer() for _, block in pairs))
            yield pa.record_batch({"result": [result.model_dump_json()]})

    results = (
        frame.mapInArrow(send, "shard int, block binary")
        .repartition(2 * sharder.shards, "shard")
        .sortWithinPartitions("shard")
        .mapInArrow(write, "result string")
    )
    with unwrap_task_errors():
        return [ShardResult.model_validate_json(row.result) for row in results.collect()]


@contextmanager
def unwrap_task_errors() -> Iterator[None]:
    """Raise a task's `ScaledaError` as itself, without the two stack traces around it."""
    try:
        yield
    except PythonException as error:
        if found := re.search(r"^scaleda\.errors\.ScaledaError: (.*)", str(error), re.MULTILINE):
            raise ScaledaError(found[1]) from None
        raise

"""Sharding and scoring a DataFrame that the user's own Spark session made."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from scaleda.data import cells
from scaleda.data.columns import Columns
from scaleda.data.dataset import Dataset
from scaleda.data.publishing import Output
from scaleda.data.readers import require
from scaleda.data.readers.chunk import Chunk, match_name
from scaleda.data.rows import Conformer
from scaleda.data.sharding import Parcel, Sharder, shard_count
from scaleda.engines.spark import Batches, plain_errors, shuffle

if TYPE_CHECKING:
    from scaleda.scoring.options import Options
    from scaleda.scoring.saved import SavedModel

__all__ = ["DataFrame", "score", "shard"]
_ROW, _BUCKET = "scaleda_row", "scaleda_bucket"


@dataclass(frozen=True)
class _Names:
    """Columns travel under numbers, since parts of Spark misread a dot in a name."""

    wanted: list[str]

    def select(self, frame: DataFrame) -> DataFrame:
        known = _names(frame)
        require(self.wanted, known, "The DataFrame")
        columns = [_column(frame, str(match_name(name, known))) for name in self.wanted]
        columns.append(functions.monotonically_increasing_id())
        return frame.select(*(column.alias(f"c{n}") for n, column in enumerate(columns)))

    def alias(self, name: str) -> str:
        return f"c{self.wanted.index(name)}"

    def restore(self, rows: pa.Table | pa.RecordBatch) -> pa.Table:
        names = [*self.wanted, _ROW]
        return pa.table(rows).select(range(len(names))).rename_columns(names)


def shard(
    frame: DataFrame, columns: Columns, output: Output, shards: int | None, skip_errors: bool
) -> Dataset:
    names = _Names(list(dict.fromkeys(columns.required + columns.labels)))
    rows, vector = names.select(frame), columns.vector and names.alias(columns.vector)
    size, length = _measure(rows, vector) if vector or not shards else (0, 0)
    sharder = Sharder(Conformer(columns, length, skip_errors), shards or shard_count(size), output)

    def route(batches: Batches) -> Iterator[Parcel]:
        for table in map(names.restore, batches):
            yield from sharder.route(Chunk(table, table[_ROW].to_numpy()), None)

    return sharder.publish(shuffle(sharder, rows, route))


def score(
    frame: DataFrame, model: "SavedModel", given: dict[str, Any], options: "Options"
) -> DataFrame:
    from scaleda.scoring.compatibility import scoring_columns
    from scaleda.scoring.tables import one_row_per_input, score_table

    columns = scoring_columns(model, given, _names(frame))
    names, named = _Names(columns.required), columns.model_dump() | {"id": columns.id or _ROW}
    rows, shared = names.select(frame), frame.sparkSession.sparkContext.broadcast(model)

    def score_groups(table: pa.Table) -> pa.Table:
        return one_row_per_input(score_table(shared.value, names.restore(table), named, options))

    def score_rows(batches: Batches) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield from score_groups(pa.table(batch)).to_batches()

    schema = from_arrow_schema(score_groups(to_arrow_schema(rows.schema).empty_table()).schema)
    if not columns.group:
        return rows.mapInArrow(score_rows, schema)
    # Many groups share a call, since a call for each would take longer than its scoring.
    buckets = int(frame.sparkSession.conf.get("spark.sql.shuffle.partitions") or 200)
    bucket = functions.pmod(functions.xxhash64(names.alias(columns.group)), functions.lit(buckets))
    return rows.withColumn(_BUCKET, bucket).groupBy(_BUCKET).applyInArrow(score_groups, schema)


def _names(frame: DataFrame) -> list[str]:
    names, fields = [], [(field.name, field.dataType) for field in frame.schema]
    for name, kind in fields:
        names.append(name)
        fields.extend(
            (f"{name}.{field.name}", field.dataType) for field in getattr(kind, "fields", ())
        )
    return names


def _column(frame: DataFrame, name: str) -> Column:
    column = functions.col(f"`{name.replace('`', '``')}`" if name in frame.columns else name)
    if type(frame.select(column).schema[0].dataType).__name__ != "VectorUDT":
        return column
    from pyspark.ml.functions import vector_to_array

    return vector_to_array(column, "float32")


def _measure(rows: DataFrame, vector: str | None) -> tuple[int, int]:
    """The rows' bytes and the vectors' commonest length, counted on the executors."""

    def measure(batches: Batches) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            length = cells.vector_length(batch[vector], vector) if vector else 0
            yield pa.record_batch({"length": [length], "size": [batch.nbytes]})

    with plain_errors():
        counted = rows.mapInArrow(measure, "length long, size long").groupBy("length").sum("size")
        sizes = Counter({row[0]: row[1] for row in counted.collect()})
    return sizes.total(), max(
        (length for length in sizes if length), key=sizes.__getitem__, default=0
    )

"""Sharding and scoring a DataFrame that the user's own Spark session made."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from scaleda.artifact.compatibility import scoring_columns
from scaleda.artifact.saved_model import SavedModel
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.sharding import Sharder, ShardResult, shard_count
from scaleda.dataset.shuffle import ShuffleBlock
from scaleda.dataset.validation import RowValidator
from scaleda.errors import ScaledaError
from scaleda.inference.earlier import EarlierCounts
from scaleda.inference.options import ScoreOptions
from scaleda.inference.pipeline import score_table
from scaleda.inference.predictor import Predictor
from scaleda.inputs.columns import Columns
from scaleda.integrations.spark.session import process_session
from scaleda.integrations.spark.sharing import share
from scaleda.integrations.spark.shuffle import RecordBatches, shuffle, unwrap_task_errors
from scaleda.readers import require
from scaleda.readers.chunk import Chunk, match_name
from scaleda.storage.output import OutputFolder

_ROW, _BUCKET = "scaleda_row", "scaleda_bucket"
_BUCKETS = 200  # where Spark chooses the number of partitions by itself


@dataclass(frozen=True)
class SelectedColumns:
    """Some columns of a frame. They travel under numbers, since Spark misreads a dot in a name."""

    frame: DataFrame
    names: list[str]

    @classmethod
    def of(cls, frame: DataFrame, columns: Columns) -> Self:
        """Select the columns that scaleda reads, and add a number for each row."""
        known, names = column_names(frame), list(dict.fromkeys(columns.required + columns.labels))
        require(names, known, "The table")
        chosen = [_column(frame, str(match_name(name, known))) for name in names]
        chosen.append(functions.monotonically_increasing_id())
        return cls(frame.select(*(c.alias(f"c{n}") for n, c in enumerate(chosen))), names)

    def alias(self, name: str) -> str:
        """The name under which one of the user's columns travels."""
        return f"c{self.names.index(name)}"

    def checksum(self) -> str:
        """A hash of the schema and the values that does not depend on the rows' order."""
        text = functions.to_json(functions.struct(*map(self.alias, self.names)))
        total = functions.sum(functions.xxhash64(text).cast("decimal(38,0)"))
        return f"{self.frame.schema.simpleString()} {self.frame.select(total).collect()[0][0]}"

    def measure(self, columns: Columns) -> tuple[int, int]:
        """The rows' bytes and the vectors' commonest length, counted on the executors."""
        names, kind = columns.vector_input or ([], None)
        alias = kind and self.alias(names[0])

        def measure(batches: RecordBatches) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                length = len(names) * kind.vector_length(batch[alias], names[0]) if kind else 0
                yield pa.record_batch({"length": [length], "size": [batch.nbytes]})

        with unwrap_task_errors():
            counted = self.frame.mapInArrow(measure, "length long, size long").groupBy("length")
            sizes = Counter({row[0]: row[1] for row in counted.sum("size").collect()})
        return sizes.total(), max(filter(None, sizes), key=sizes.__getitem__, default=0)

    def shuffle(self, sharder: Sharder) -> list[ShardResult]:
        """Write the rows as shards, and return each task's result."""
        names = self.names

        def route(batches: RecordBatches) -> Iterator[ShuffleBlock]:
            for table in (_restore(batch, names) for batch in batches):
                yield from sharder.route(Chunk(table, table[_ROW].to_numpy()), None)

        return shuffle(sharder, self.frame, route)


def _restore(rows: pa.Table | pa.RecordBatch, names: list[str]) -> pa.Table:
    return pa.table(rows).select(range(len(names) + 1)).rename_columns([*names, _ROW])


def table(name: str, where: str | None) -> DataFrame:
    """A table of Spark's catalog, with only the rows that the SQL condition `where` chooses."""
    try:
        frame = process_session().table(name)
        frame = frame.where(where) if where else frame
        frame.schema  # noqa: B018 - Spark Connect looks the table up only now
        return frame
    except AnalysisException as error:
        cause = str(error).strip().partition("\n")[0]
        raise ScaledaError(f"Spark cannot read table:{name}: {cause}") from None


def shard(
    frame: DataFrame, columns: Columns, output: OutputFolder, shards: int | None, skip_errors: bool
) -> Dataset:
    """Write a DataFrame as a dataset."""
    rows = SelectedColumns.of(frame, columns)
    size, length = rows.measure(columns) if columns.vector_input or not shards else (0, 0)
    sharder = Sharder(
        RowValidator(columns, length, skip_errors), shards or shard_count(size), output
    )
    return sharder.publish(rows.shuffle(sharder))


def score(
    frame: DataFrame,
    model: SavedModel,
    given: dict[str, Any],
    options: ScoreOptions,
    memory: EarlierCounts | None,
) -> DataFrame:
    """A DataFrame with the scores of each row of `frame`. No group is split between tasks."""
    columns = scoring_columns(model, given, column_names(frame))
    chosen = SelectedColumns.of(frame, columns)
    named = columns.model_dump() | {"id": columns.id or _ROW}
    rows, names = chosen.frame, chosen.names
    shared = share(frame.sparkSession, (model, memory))

    def answers(model: SavedModel, memory: EarlierCounts | None, table: pa.Table) -> pa.Table:
        scores = score_table(Predictor(model, options), _restore(table, names), named, memory)
        return scores.one_row_per_input()

    def score_groups(table: pa.Table) -> pa.Table:
        return answers(*shared(), table)

    def score_rows(batches: RecordBatches) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield from score_groups(pa.table(batch)).to_batches()

    schema = from_arrow_schema(
        answers(model, memory, to_arrow_schema(rows.schema).empty_table()).schema
    )
    if not columns.group:
        return rows.mapInArrow(score_rows, schema)
    # Many groups share a call, since a call for each would take longer than its scoring.
    partitions = frame.sparkSession.conf.get("spark.sql.shuffle.partitions") or "auto"
    buckets = int(partitions) if partitions.isdecimal() else _BUCKETS
    bucket = functions.pmod(functions.xxhash64(chosen.alias(columns.group)), functions.lit(buckets))
    return rows.withColumn(_BUCKET, bucket).groupBy(_BUCKET).applyInArrow(score_groups, schema)


def column_names(frame: DataFrame) -> list[str]:
    """The name of every column, and of every field of a struct as `column.field`."""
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

"""Sharding on Spark. Tasks run scaleda's own readers and writers; Spark does the shuffle."""

import atexit
import os
import re
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import groupby

import pyarrow as pa
from pyspark.errors import PySparkRuntimeError, PythonException
from pyspark.sql import DataFrame, SparkSession

from scaleda.data.readers.chunk import Split
from scaleda.data.sharding import Parcel, Receipt, Sharder
from scaleda.errors import ScaledaError

Batches = Iterable[pa.RecordBatch]
_PARCEL = pa.schema({"shard": pa.int32(), "parcel": pa.binary()})
_LOCAL = {
    "spark.master": "local[*,2]",  # a task whose process dies is tried once more
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": "2g",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "OFF",
}


def has_java() -> bool:
    java_home = os.environ.get("JAVA_HOME")
    return shutil.which("java", path=java_home and os.path.join(java_home, "bin")) is not None


@contextmanager
def session() -> Iterator[SparkSession]:
    """The running session, or the one that `spark-submit` set up, or one on this machine."""
    if active := SparkSession.getActiveSession():
        yield active
        return
    builder = SparkSession.builder.appName("scaleda")
    if "PYSPARK_GATEWAY_PORT" not in os.environ:
        if not has_java():
            raise ScaledaError(
                "Spark needs Java 17 or later, and none was found on PATH or in JAVA_HOME. "
                "Install it, or use `scaleda shard` without --engine spark: the result is the same."
            )
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        builder = builder.config(map=dict(_LOCAL))
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")  # none is used
    with _quiet_start():
        spark = builder.getOrCreate()
    try:
        yield spark
    finally:
        spark.stop()


def lasting_session() -> SparkSession:
    """For a command that comes back to Spark. One that is started here ends with the process."""
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(session())


@contextmanager
def _quiet_start() -> Iterator[None]:
    """The JVM greets on the stderr that it inherits. Show that only if it fails to start."""
    if os.environ.get("SCALEDA_VERBOSE"):
        yield
        return
    with tempfile.TemporaryFile() as greeting:
        stderr = os.dup(2)
        os.dup2(greeting.fileno(), 2)
        try:
            yield
        except PySparkRuntimeError:
            greeting.seek(0)
            said = greeting.read().decode(errors="replace").strip()[-500:]
            raise ScaledaError(
                f"Spark did not start; it needs Java 17 or later. It said: {said}"
            ) from None
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)


def shard_splits(sharder: Sharder, splits: list[Split]) -> list[Receipt]:
    def route(batches: Batches) -> Iterator[Parcel]:
        for batch in batches:
            for number in batch["id"].to_pylist():
                yield from sharder.route_split(splits[number])

    with session() as spark:
        return shuffle(sharder, spark.range(len(splits), numPartitions=len(splits)), route)


def shuffle(
    sharder: Sharder, frame: DataFrame, route: Callable[[Batches], Iterator[Parcel]]
) -> list[Receipt]:
    """Route the frame's batches and write each shard. The driver gets a receipt per shard."""

    def send(batches: Batches) -> Iterator[pa.RecordBatch]:
        for shard, parcel in route(batches):
            yield pa.record_batch([[shard], [parcel]], _PARCEL)

    def write(batches: Batches) -> Iterator[pa.RecordBatch]:
        parcels = (pair for batch in batches for pair in zip(*batch.columns, strict=True))
        for shard, pairs in groupby(parcels, lambda pair: pair[0].as_py()):
            receipt = sharder.write(shard, (parcel.as_buffer() for _, parcel in pairs))
            yield pa.record_batch({"receipt": [receipt.model_dump_json()]})

    receipts = (
        frame.mapInArrow(send, "shard int, parcel binary")
        .repartition(2 * sharder.shards, "shard")
        .sortWithinPartitions("shard")
        .mapInArrow(write, "receipt string")
    )
    with plain_errors():
        return [Receipt.model_validate_json(row.receipt) for row in receipts.collect()]


@contextmanager
def plain_errors() -> Iterator[None]:
    """Raise a task's `ScaledaError` as itself, without the two stack traces around it."""
    try:
        yield
    except PythonException as error:
        if found := re.search(r"^scaleda\.errors\.ScaledaError: (.*)", str(error), re.MULTILINE):
            raise ScaledaError(found[1]) from None
        raise

"""Sending a large value, such as a model, to Spark's tasks once."""

import tempfile
import uuid
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

from pyspark import SparkFiles, cloudpickle
from pyspark.sql import SparkSession

_T = TypeVar("_T")


def share(spark: SparkSession, value: _T) -> Callable[[], _T]:
    """A small function that gives the value in a task.

    Spark Connect has no broadcasts, and limits a task's function to 128 MB, but it takes files.
    """
    if isinstance(spark, SparkSession):  # a session of Spark Connect is no instance of it
        broadcast = spark.sparkContext.broadcast(value)
        return lambda: broadcast.value
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, f"scaleda-{uuid.uuid4().hex}.pickle")
        file.write_bytes(cloudpickle.dumps(value))
        spark.addArtifact(str(file), file=True)
    return partial(_load, file.name)


@lru_cache(1)
def _load(name: str) -> Any:
    return cloudpickle.loads(Path(SparkFiles.get(name)).read_bytes())

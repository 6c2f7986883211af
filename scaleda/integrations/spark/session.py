"""Finding or starting a Spark session."""

import atexit
import os
import shutil
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from pyspark.errors import PySparkRuntimeError
from pyspark.sql import SparkSession

from scaleda.errors import ScaledaError
from scaleda.integrations.environment import LOCAL_SPARK, captured_stderr, variables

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
    """Whether there is a Java to start Spark with."""
    java_home = os.environ.get("JAVA_HOME")
    return shutil.which("java", path=java_home and os.path.join(java_home, "bin")) is not None


@contextmanager
def session() -> Iterator[SparkSession]:
    """The running session, or the one that `spark-submit` set up, or one on this machine."""
    if active := SparkSession.getActiveSession():
        yield active
        return
    builder, defaults = SparkSession.builder.appName("scaleda"), {"PYSPARK_PYTHON": sys.executable}
    if "PYSPARK_GATEWAY_PORT" not in os.environ:
        if not has_java():
            raise ScaledaError(
                "Spark needs Java 17 or later, and none was found on PATH or in JAVA_HOME. "
                "Install it, or use `scaleda shard` without --engine spark: the result is the same."
            )
        builder, defaults = builder.config(map=dict(_LOCAL)), defaults | LOCAL_SPARK
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")  # none is used
    with variables(defaults), captured_stderr() as greeting:
        try:
            spark = builder.getOrCreate()
        except PySparkRuntimeError:
            greeting.seek(0)
            said = greeting.read().decode(errors="replace").strip()[-500:]
            raise ScaledaError(f"Spark did not start; it needs Java 17 or later. {said}") from None
    try:
        yield spark
    finally:
        spark.stop()


def process_session() -> SparkSession:
    """A session that lasts until the process ends, for a command that uses Spark repeatedly."""
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(session())

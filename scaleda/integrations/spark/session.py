"""Sharding on Spark. Tasks run scaleda's own readers and writers; Spark does the shuffle."""

import atexit
import os
import shutil
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from pyspark.errors import PySparkRuntimeError
from pyspark.sql import SparkSession

from scaleda.errors import ScaledaError
from scaleda.integrations.environment import LOCAL_SPARK, is_verbose, variables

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
    builder, defaults = SparkSession.builder.appName("scaleda"), {"PYSPARK_PYTHON": sys.executable}
    if "PYSPARK_GATEWAY_PORT" not in os.environ:
        if not has_java():
            raise ScaledaError(
                "Spark needs Java 17 or later, and none was found on PATH or in JAVA_HOME. "
                "Install it, or use `scaleda shard` without --engine spark: the result is the same."
            )
        builder, defaults = builder.config(map=dict(_LOCAL)), defaults | LOCAL_SPARK
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")  # none is used
    with variables(defaults), _quiet_start():
        spark = builder.getOrCreate()
    try:
        yield spark
    finally:
        spark.stop()


def process_session() -> SparkSession:
    """For a command that comes back to Spark. One that is started here ends with the process."""
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(session())


@contextmanager
def _quiet_start() -> Iterator[None]:
    """The JVM greets on the stderr that it inherits. Show that only if it fails to start."""
    if is_verbose():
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

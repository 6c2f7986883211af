"""Finding or starting a Spark session."""

import atexit
import os
import re
import shutil
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import pyspark
from pyspark.errors import PySparkException, PySparkRuntimeError
from pyspark.sql import SparkSession

from scaleda.errors import ScaledaError
from scaleda.integrations.environment import LOCAL_SPARK, captured_stderr, variables
from scaleda.limits import wait_seconds

_QUIET = {"spark.ui.showConsoleProgress": "false", "spark.log.level": "OFF"}
_LOCAL = {
    "spark.master": "local[*,2]",  # a task whose process dies is tried once more
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": "2g",
    "spark.ui.enabled": "false",
}


def has_java() -> bool:
    """Whether there is a Java to start Spark with."""
    java_home = os.environ.get("JAVA_HOME")
    return shutil.which("java", path=java_home and os.path.join(java_home, "bin")) is not None


@contextmanager
def session() -> Iterator[SparkSession]:
    """The running session, or one at SPARK_REMOTE, or one as this machine's Spark is set up."""
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")  # none is used
    if active := SparkSession.getActiveSession():
        yield active
        return
    spark = _connect() if os.environ.get("SPARK_REMOTE") else _start()
    try:
        yield spark
    finally:
        spark.stop()


def _connect() -> SparkSession:
    """By itself, Spark's client would try an absent server for ten minutes in silence."""
    from pyspark.sql.connect.client.retries import DefaultPolicy

    spark = SparkSession.builder.getOrCreate()
    patient = spark.client.get_retry_policies()
    spark.client.set_retry_policies([DefaultPolicy(wait_seconds(), 1, 1000, 1000, 0)])
    try:
        spark.version  # noqa: B018
    except PySparkException as error:
        cause = re.sub(r'(?s).*details = "(.*?)"\n.*', r"\1", str(error))
        spark.client.set_retry_policies([])
        spark.stop()
        raise ScaledaError(f"Cannot reach Spark Connect at SPARK_REMOTE: {cause}") from None
    spark.client.set_retry_policies(patient)
    return spark


def _start() -> SparkSession:
    options, defaults = dict[str, str](), {"PYSPARK_PYTHON": sys.executable}
    if "PYSPARK_GATEWAY_PORT" not in os.environ:  # which spark-submit sets
        if not has_java():
            raise ScaledaError(
                "Spark needs Java 17 or later, and none was found on PATH or in JAVA_HOME. "
                "Install it, or use `scaleda shard` without --engine spark: the result is the same."
            )
        options |= _QUIET
        if not (_has_file("spark-defaults.conf") or os.environ.get("PYSPARK_SUBMIT_ARGS")):
            options, defaults = options | _LOCAL, defaults | LOCAL_SPARK
    builder = SparkSession.builder.appName("scaleda").config(map=dict(options))
    if _has_file("hive-site.xml") or os.path.isdir("metastore_db"):  # or Hive would create one
        builder = builder.enableHiveSupport()
    with variables(defaults), captured_stderr() as greeting:
        try:
            return builder.getOrCreate()
        except PySparkRuntimeError:
            greeting.seek(0)
            said = greeting.read().decode(errors="replace").strip()[-500:]
            raise ScaledaError(f"Spark did not start; it needs Java 17 or later. {said}") from None


def _has_file(name: str) -> bool:
    """Whether one of the folders from which Spark takes its settings has this file."""
    home = os.environ.get("SPARK_HOME") or os.path.dirname(pyspark.__file__)
    folders = os.environ.get("SPARK_CONF_DIR") or f"{home}/conf", os.environ.get("HADOOP_CONF_DIR")
    return any(os.path.exists(f"{folder}/{name}") for folder in folders if folder)


def process_session() -> SparkSession:
    """A session that lasts until the process ends, for a command that uses Spark repeatedly."""
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(session())

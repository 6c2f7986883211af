"""A real Spark Connect server, with a working folder of its own, as a remote cluster has."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pyspark
import pytest

import scaleda
from scaleda.dataset.dataset import Dataset
from scaleda.integrations.environment import LOCAL_SPARK, variables
from scaleda.integrations.spark.session import has_java, session
from scaleda.storage.location import Location
from tests.corpora import tweets
from tests.support import ROOT, assert_same_scores, flags, make_dataset

pytestmark = [pytest.mark.engines, pytest.mark.skipif(not has_java(), reason="needs Java")]
COLUMNS = {"text": "text", "group": "author", "id": "id", "label": "topic"}


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {
        "master": "local[1]",
        "ui.enabled": "false",
        "sql.shuffle.partitions": 2,
        "connect.grpc.binding.address": "127.0.0.1",
        "connect.grpc.binding.port": port,
    }
    command = [Path(pyspark.__file__).parent / "bin/spark-submit"]
    command += [word for key, v in settings.items() for word in ("--conf", f"spark.{key}={v}")]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    path = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
    environment = os.environ | LOCAL_SPARK | {"PYSPARK_PYTHON": sys.executable, "PYTHONPATH": path}
    server = psutil.Popen(
        command, cwd=tmp_path_factory.mktemp("server"), env=environment, stderr=subprocess.DEVNULL
    )
    remote = {"SPARK_REMOTE": f"sc://127.0.0.1:{port}", "SCALEDA_WAIT_SECONDS": "200"}
    try:
        with variables({}, **remote), session() as running:
            yield running
    finally:
        for each in [*server.children(recursive=True), server]:
            each.kill()
        server.wait()


def test_a_remote_table_is_sharded_like_its_file(spark, cli, tmp_path):
    spark.createDataFrame(tweets()).createOrReplaceTempView("posts")
    cli("shard", "table:posts", *flags(**COLUMNS, out=tmp_path / "out"))
    expected = make_dataset(tweets(), tmp_path, **COLUMNS).manifest.fingerprint
    assert Dataset.open(Location.of(tmp_path / "out")).manifest.fingerprint == expected
    said = cli("shard", "table:posts", *flags(text="text", id="author", out=tmp_path), status=2).err
    assert said.startswith("Error: Column 'author' must name each row once")
    assert (
        "cannot be found" in cli("shard", "table:no", *flags(text="t", out=tmp_path), status=2).err
    )


def test_a_dataframe_is_scored_with_automatic_partitions(spark, tweet_model, monkeypatch):
    """Only Databricks' Spark takes the value "auto", so the test has to pretend."""
    frame, conf = spark.createDataFrame(rows := tweets(3, seed=1)), type(spark.conf)
    get = conf.get
    monkeypatch.setattr(
        conf, "get", lambda own, key, *rest: "auto" if "shuffle" in key else get(own, key, *rest)
    )
    scored = scaleda.spark.score(frame, tweet_model).toArrow().sort_by("item_id")
    assert_same_scores(scored, tweet_model.assign(rows).items)


@pytest.mark.skipif(not os.path.exists("/proc/self/cwd"), reason="needs Linux")
def test_what_executors_write_to_their_own_disk_is_not_published(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(scaleda.ScaledaError, match="this machine does not see them"):
        scaleda.spark.shard(spark.createDataFrame(tweets()), "/proc/self/cwd/out", **COLUMNS)
    assert not (tmp_path / "out/manifest.json").exists()

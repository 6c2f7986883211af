"""Everything on an object store: a local S3 server that the test starts."""

import json
import threading
import time
import uuid
from unittest import mock

import pyarrow.parquet as pq
import pytest

from scaleda.storage import remote
from scaleda.storage.location import Location
from scaleda.storage.parquet import write_parquet
from tests.corpora import tweets
from tests.storage.test_output import is_done, publish
from tests.support import assert_same_scores, flags

pytestmark = pytest.mark.engines


@pytest.fixture
def faults():
    """Functions of a request, each of which may give an error's status and code in its place."""
    return []


@pytest.fixture
def bucket(faults, monkeypatch):
    import boto3
    from moto.server import DomainDispatcherApplication, ThreadedMotoServer

    serve = DomainDispatcherApplication.__call__

    def faulty(application, request, respond):
        for status, code in filter(None, (fault(request) for fault in faults)):
            request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
            respond(status, [("Content-Type", "application/xml")])
            return [f"<Error><Code>{code}</Code></Error>".encode()]
        return serve(application, request, respond)

    monkeypatch.setattr(DomainDispatcherApplication, "__call__", faulty)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    name = f"test-{uuid.uuid4().hex[:8]}"
    for variable, value in {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "SCALEDA_HOME": f"s3a://{name}/home",
    }.items():
        monkeypatch.setenv(variable, value)
    boto3.client("s3").create_bucket(Bucket=name)
    yield f"s3://{name}"
    server.stop()


def test_dataset_checkpoints_model_scores_and_memory(bucket, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    root = Location.of(bucket)
    for day in "12":
        write_parquet(root / f"posts/date=2026-01-0{day}/rows.parquet", tweets(40, int(day)))
    columns = flags(text="text", group="author", id="id", label="topic")
    cli(
        "shard",
        f"{bucket}/posts/date=202?-01-01/row?.parquet",
        *columns,
        "--shards",
        2,
        "--out",
        f"{bucket}/data",
    )

    train = [
        "train",
        "logistic-lda",
        f"{bucket}/data",
        "epochs=3",
        "folds=0",
        "--out",
        f"{bucket}/model",
        "--register",
        "topics",
    ]
    with monkeypatch.context() as patch:
        patch.setattr("scaleda.recipes.targets.describe", mock.Mock(side_effect=OSError("full")))
        cli(*train, status=2)
    assert f"Resuming from {bucket}/home/checkpoints/" in cli(*train).err
    assert not any(info.is_file for info in (root / "home/checkpoints").listing().values())

    cli("score", f"{bucket}/model", f"{bucket}/data", "--out", f"{bucket}/scores")
    nightly = ["nightly", "models:/topics@champion", f"{bucket}/posts/date={{date}}"]
    cli(
        *nightly,
        "--out",
        f"{bucket}/nights",
        "--date",
        "2026-01-01",
        "--until",
        "2026-01-02",
        "--checks=off",
    )

    def items(folder):
        filesystem, path = (root / f"{folder}/items")._resolve()
        return pq.read_table(path, filesystem=filesystem).sort_by("item_id")

    assert_same_scores(items("scores"), items("nights/date=2026-01-01"))
    assert json.loads((root / "nights/date=2026-01-02/manifest.json").read())["remembered"] == 40
    assert "Forgot g1" in cli("forget", f"{bucket}/nights", "g1").err
    assert not any(
        "staging" in name or "lease/" in name
        for name, info in root.listing().items()
        if info.is_file
    )


def test_a_file_too_large_for_one_copy_is_published(bucket, faults, monkeypatch):
    def refuse_large(request):
        return "large" in request.get("HTTP_X_AMZ_COPY_SOURCE", "") and (
            "400 Bad",
            "InvalidRequest",
        )

    faults.append(refuse_large)
    monkeypatch.setattr(remote, "S3_LARGEST_MOVE", 500)
    for request in "12":
        publish(f"{bucket}/out", request, {"large": request * 501}, overwrite=True)
    assert Location.of(bucket.replace("s3:", "s3a:") + "/out/large").read() == b"2" * 501


def test_a_passing_fault_is_waited_out(bucket, faults):
    """Arrow by itself gives up after 6 seconds."""
    end = time.monotonic() + 8
    faults.append(lambda request: time.monotonic() < end and ("503 Slow Down", "SlowDown"))
    publish(f"{bucket}/out", "one", {"a": "1"})
    assert is_done(f"{bucket}/out", "one")


def test_the_old_output_stays_if_the_new_one_cannot_take_its_place(bucket, faults):
    publish(f"{bucket}/out", "one", {"a": "1"})
    faults.append(
        lambda request: (
            (request["REQUEST_METHOD"], request["PATH_INFO"][-6:]) == ("PUT", "/out/b")
            and ("403 Forbidden", "AccessDenied")
        )
    )
    with pytest.raises(OSError, match="ACCESS_DENIED"):
        publish(f"{bucket}/out", "two", {"a": "2", "b": "2"}, overwrite=True)
    out = Location.of(f"{bucket}/out")
    assert (json.loads((out / "manifest.json").read())["request"], (out / "a").read()) == (
        "one",
        b"1",
    )
    assert is_done(f"{bucket}/out", "one")


def test_files_are_published_side_by_side(bucket, faults):
    together = threading.Barrier(4, timeout=30)
    faults.append(
        lambda r: "/files/" in r.get("HTTP_X_AMZ_COPY_SOURCE", "") and together.wait() < 0
    )
    publish(f"{bucket}/out", "one", dict.fromkeys("abcd", "1"))
    assert is_done(f"{bucket}/out", "one")
    assert not together.broken

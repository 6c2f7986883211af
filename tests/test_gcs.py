"""Google Cloud Storage, on a local emulator that the test starts."""

import socket
import subprocess
import sys

import pytest

from scaleda.storage.location import Location
from scaleda.storage.parquet import write_parquet
from tests.corpora import tweets

pytestmark = pytest.mark.engines


@pytest.fixture
def bucket(tmp_path):
    """In a process of its own, since Arrow holds Python's lock during some requests."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = f"start --host 127.0.0.1 --port {port} --in-memory --default-bucket test --quiet"
    with subprocess.Popen(
        [sys.executable, "-m", "gcp_storage_emulator", *command.split()], cwd=tmp_path
    ) as server:
        yield Location.of(
            f"gs://anonymous@test?scheme=http&endpoint_override=127.0.0.1:{port}&retry_limit_seconds=30"
        )
        server.terminate()


def test_a_model_scores_and_a_night(bucket, cli, tweet_model):
    model, rows = bucket / "model", bucket / "rows.parquet"
    tweet_model.save(model.uri)
    write_parquet(rows, tweets(8))
    for command, *more in (["score"], ["nightly", "--no-track"]):
        for _ in range(2):
            cli(command, model.uri, rows.uri, "--out", (bucket / command).uri, "--overwrite", *more)
    shares = cli("shares", (bucket / "nightly").uri)
    assert "baseball" in shares.out
    assert "cannot be opened" not in shares.err
    assert not [name for name in bucket.listing() if "staging" in name]

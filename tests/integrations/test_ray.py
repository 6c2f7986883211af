"""Real Ray, on one embedded cluster that these tests share."""

import json
import os

import pytest

import scaleda
from scaleda.integrations.ray import cluster
from tests.corpora import tweets
from tests.support import assert_same_scores, flags, read_scores, write

pytestmark = [
    pytest.mark.engines,
    pytest.mark.ray,
    pytest.mark.skipif(os.cpu_count() < 2, reason="needs 2 cores"),
]
COLUMNS = flags(text="text", group="author", id="id", label="topic")


@pytest.fixture(scope="module", autouse=True)
def _cluster():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("RAY_ADDRESS", raising=False)
        with cluster.connect():
            yield


def test_ray_scores_as_one_process_does(cli, tweet_model, tweet_model_folder, tmp_path):
    new = tweets(20, seed=1)
    cli(
        "score",
        tweet_model_folder,
        write(new, tmp_path / "new.parquet"),
        "--workers",
        2,
        "--out",
        tmp_path / "out",
    )
    expected = tweet_model.assign(new)
    assert_same_scores(read_scores(tmp_path / "out", "items"), expected.items)
    assert_same_scores(read_scores(tmp_path / "out", "groups"), expected.groups.sort_by("group_id"))


def test_seven_groups_on_two_workers_count_seven(cli, tweet_model_folder, tmp_path):
    rows = write(tweets(7, seed=1, purity=0.3), tmp_path / "new.parquet")
    command = ["evaluate", tweet_model_folder, rows, "--item-label", "own_topic", "--json"]
    one, two = (json.loads(cli(*command, "--workers", workers).out) for workers in (1, 2))
    assert two["groups"]["count"] == 7
    assert one == two


def test_a_workers_complaint_arrives_plain(cli, tmp_path):
    rows = write(tweets(), tmp_path / "rows.parquet")
    outcome = cli(
        "train",
        "logistic-lda",
        rows,
        *COLUMNS,
        "learning_rate=1e38",
        "--engine",
        "ray",
        "--no-track",
        status=2,
    )
    assert "stopped being finite" in outcome.err
    assert "Traceback" not in outcome.err


def test_more_workers_than_cores_are_refused_at_once(cli, tmp_path):
    rows = write(tweets(), tmp_path / "rows.parquet")
    outcome = cli("train", "logistic-lda", rows, *COLUMNS, "--workers", 999, "--no-track", status=2)
    assert "999 workers need 999 CPUs, but Ray has" in outcome.err


@pytest.mark.skipif(not os.path.exists("/proc/self/task"), reason="needs Linux")
def test_a_path_that_another_node_lacks_is_refused(monkeypatch, tmp_path):
    """The one node stands in for another, and only this process has its own thread's folder."""
    monkeypatch.setattr(cluster, "is_embedded", lambda: False)
    monkeypatch.setattr("ray.runtime_context.RuntimeContext.get_node_id", lambda self: "driver")
    cluster.require_on_all_nodes(str(tmp_path))
    with pytest.raises(scaleda.ScaledaError, match="do not share /proc/self/task"):
        cluster.require_on_all_nodes(f"/proc/self/task/{os.getpid()}")

"""Real Ray, on one cluster that these tests share, which is started as the README says."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pyarrow.parquet as pq
import pytest

import scaleda
from scaleda.integrations.environment import variables
from scaleda.integrations.ray import cluster
from tests.corpora import WORDS, documents, tweets
from tests.manual import commands_in
from tests.support import ROOT, assert_same_scores, flags, read_scores, write

pytestmark = [
    pytest.mark.engines,
    pytest.mark.ray,
    pytest.mark.skipif(os.cpu_count() < 2, reason="needs 2 cores"),
]
RAY_COMMANDS = [words for words, _ in commands_in("README.md") if words[0] == "ray"]
COLUMNS = flags(text="text", group="author", id="id", label="topic")


@pytest.fixture(scope="module", autouse=True)
def head(tmp_path_factory):
    """The home folder of the user who started the head, and a function that runs their commands."""
    home = tmp_path_factory.mktemp("ray")
    # This file keeps Ray's head from asking the clouds' metadata addresses where it runs.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    loopback = {"GLOO_SOCKET_IFNAME": "lo", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | loopback | {"HOME": str(home), "PATH": path}
    shell = {"cwd": ROOT, "env": environment, "stderr": subprocess.STDOUT}
    for name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI", "SCALEDA_HOME"):
        environment.pop(name, None)

    def run(words):
        done = subprocess.run(words, **shell, stdout=subprocess.PIPE, text=True, timeout=400)
        assert done.returncode == 0, done.stdout
        return done.stdout

    make_token, start, *_ = RAY_COMMANDS
    run(make_token)
    with (home / "log").open("w") as log:
        process = psutil.Popen([*start, "--block"], **shell, stdout=log)
    try:
        deadline = time.monotonic() + 120
        while "will now block" not in (said := (home / "log").read_text()):
            assert (process.poll(), time.monotonic() < deadline) == (None, True), said
            time.sleep(0.2)
        with variables({}, RAY_ADDRESS="127.0.0.1:6379"), cluster.connect():
            yield home, run
    finally:
        for each in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                each.kill()


def test_the_readmes_jobs_register_a_model_and_score_with_it(head):
    home, run = head
    trained, _ = map(run, RAY_COMMANDS[2:])
    assert "Registered version 1 of demo-topics" in trained
    demo = home / ".scaleda/demo"
    assert (
        json.loads((demo / "scores/manifest.json").read_text())["model"] == "models:/demo-topics/1"
    )
    truth, groups = (
        pq.read_table(demo / "test.parquet").to_pandas(),
        read_scores(demo / "scores", "groups"),
    )
    assert len(read_scores(demo / "scores", "items")) == len(truth)
    assert (truth.groupby("module").subpackage.first() == groups["label"].to_pylist()).mean() > 0.7


def test_ray_trains_from_a_taxonomy_and_scores_as_one_process_does(cli, tmp_path):
    taxonomy = [{"topic": topic, "keywords": words[:2]} for topic, words in WORDS.items()]
    model = scaleda.LogisticLDA(taxonomy=taxonomy, other=True, workers=2, folds=2)
    model.fit(tweets(), text="text", group="author", id="id").save(tmp_path / "model")
    rows = write(new := tweets(20, seed=1), tmp_path / "new.parquet")
    assert model.score(new, new["own_topic"]) > 0.9
    cli("score", tmp_path / "model", rows, "--workers", 2, "--out", tmp_path / "out")
    expected = model.assign(new)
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


def test_tam_learns_on_two_workers():
    model = scaleda.TAM(4, workers=2, word_dimensions=16, gru_size=16, epochs=8, folds=0)
    model.fit(documents(), text="text", label="topic")
    assert model.score(documents(seed=1)) > 0.9

"""Real Ray, on one cluster of two nodes with one CPU each. The last tests change it."""

import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, nullcontext
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from ray.util.placement_group import placement_group, remove_placement_group

import scaleda
from scaleda.estimators.base import saved_model
from scaleda.integrations.environment import private_ray, variables
from scaleda.integrations.ray import cluster
from tests.corpora import WORDS, tweets
from tests.manual import commands_in
from tests.support import ROOT, assert_same_scores, flags, make_dataset, prepare, read_scores, write
from tests.workers import train

pytestmark = [
    pytest.mark.engines,
    pytest.mark.ray,
    pytest.mark.skipif(os.cpu_count() < 2, reason="needs 2 cores"),
]
JOBS = [words for words, _ in commands_in("README.md") if words[:2] == ["ray", "job"]]
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
COLUMNS = flags(text="text", group="author", id="id", label="topic")


@pytest.fixture(scope="module")
def jobs_home(tmp_path_factory):
    return tmp_path_factory.mktemp("jobs")


@pytest.fixture(scope="module", autouse=True)
def nodes(jobs_home):
    from ray.cluster_utils import Cluster

    with private_ray() as own_home:
        nodes = Cluster()
        watchful = {"health_check_period_ms": 500, "health_check_initial_delay_ms": 0}
        with variables({}, **own_home, PATH=PATH, SCALEDA_HOME=str(jobs_home)):
            nodes.add_node(num_cpus=1, include_dashboard=True, _system_config=watchful)
        nodes.add_node(num_cpus=1)
        os.environ["RAY_ADDRESS"] = nodes.address
        with cluster.connect():
            yield nodes
        nodes.shutdown()


def test_the_readmes_jobs_register_a_model_and_score_with_it(jobs_home):
    def submit(words):
        environment = os.environ | {"PATH": PATH}
        done = subprocess.run(
            words, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=400
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    trained, _ = map(submit, JOBS)
    assert "Registered version 1 of demo-topics" in trained
    demo = jobs_home / "demo"
    assert (
        json.loads((demo / "scores/manifest.json").read_text())["model"] == "models:/demo-topics/1"
    )
    truth, groups = (
        pq.read_table(demo / "test.parquet").to_pandas(),
        read_scores(demo / "scores", "groups"),
    )
    assert len(read_scores(demo / "scores", "items")) == len(truth)
    assert (truth.groupby("module").subpackage.first() == groups["label"].to_pylist()).mean() > 0.7


def test_ray_trains_from_a_taxonomy_and_scores_as_one_process_does(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("scaleda.copies.search.LOCAL_SHARDS", 0)  # workers make the signatures
    taxonomy = [{"topic": t, "keywords": words[:2], "parent": t[0]} for t, words in WORDS.items()]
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


@pytest.mark.skipif(not os.path.exists("/proc/self/task"), reason="needs Linux")
def test_a_path_that_another_node_lacks_is_refused(tmp_path):
    """Only this process has its own thread's folder."""
    cluster.require_on_all_nodes(str(tmp_path))
    with pytest.raises(scaleda.ScaledaError, match="do not share /proc/self/task"):
        cluster.require_on_all_nodes(f"/proc/self/task/{os.getpid()}")


def test_a_request_that_finds_no_room_says_what_it_awaits_and_gives_up(monkeypatch, caplog):
    monkeypatch.setenv("SCALEDA_WAIT_SECONDS", "1")
    caplog.set_level("INFO", "scaleda")
    with pytest.raises(scaleda.ScaledaError, match=r"2 CPUs on one node.*room for 0 of the 1"):
        cluster.reserve(1, 2, False)
    assert "Waiting up to 1 seconds" in caplog.text
    other_job = placement_group([{"CPU": 1}])
    assert other_job.wait(30)
    with pytest.raises(scaleda.ScaledaError, match="need 2 CPUs, but other jobs leave 1 CPUs free"):
        cluster.reserve(2, None, False)
    remove_placement_group(other_job)


def test_tam_learns_while_a_node_dies_and_is_replaced_and_then_one_is_not(
    nodes, on_two_workers, cli, tmp_path, monkeypatch
):
    columns = {"text": "text", "group": "author", "id": "id", "label": "topic"}
    settings = {
        "epochs": 12,
        "batch_items": 100,
        "topics": 4,
        "word_dimensions": 16,
        "gru_size": 16,
        "checkpoint_seconds": 0.1,
        "folds": 0,
    }
    dataset, epochs = make_dataset(tweets(), tmp_path, shards=2, **columns), []
    is_under_way = threading.Event()

    def listen(progress):
        epochs.append(progress.epochs_done)
        if progress.epochs_done >= 2:
            is_under_way.set()

    def train_while_a_node_dies(is_replaced, *more, status=0):
        choices = *(f"{key}={value}" for key, value in settings.items()), *more, "--no-track"
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(
                cli,
                "train",
                "tam",
                dataset.folder,
                *choices,
                "--workers",
                2,
                status=status,
            )
            assert is_under_way.wait(240)
            nodes.remove_node(*nodes.worker_nodes, allow_graceful=False)
            if is_replaced:
                nodes.add_node(num_cpus=1)
            return running.result()

    monkeypatch.setattr("scaleda.cli.commands.training_progress", lambda: nullcontext(listen))
    outcome = train_while_a_node_dies(is_replaced=True)
    assert outcome.err.count("A worker failed") == 1
    assert epochs.count(1.0) == 1  # it did not start again from nothing
    (_, unbroken), _ = on_two_workers(train, prepare(dataset, "tam", **settings).job)
    np.testing.assert_equal(saved_model(outcome.out.strip()).weights.tensors, unbroken)
    assert scaleda.load(outcome.out.strip()).score(tweets(seed=1)) > 0.9

    is_under_way.clear()
    monkeypatch.setenv("RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S", "5")
    outcome = train_while_a_node_dies(False, "epochs=500", status=2)
    assert "2 workers need 2 CPUs, but Ray has 1" in outcome.err
    assert list((tmp_path / "home/checkpoints").glob("*/checkpoint.safetensors"))


@pytest.mark.skipif(not os.path.exists("/proc/self/cwd"), reason="needs Linux")
def test_a_node_that_joins_late_is_awaited_and_its_own_disk_is_not_published(
    nodes, cli, tweet_model_folder, tmp_path, monkeypatch
):
    """The output's path leads to another folder in each process."""
    dataset = make_dataset(tweets(), tmp_path, text="text", group="author")
    for name in ("node", "driver"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "driver")

    def autoscale(*message):
        with chdir(tmp_path / "node"):
            nodes.add_node(num_cpus=2)

    monkeypatch.setattr(cluster.log, "info", autoscale)
    choices = flags(engine="ray", cpus_per_worker=2, out="/proc/self/cwd/out")
    outcome = cli("score", tweet_model_folder, dataset.folder, *choices, status=2)
    assert "this machine does not see them" in outcome.err
    assert list((tmp_path / "node").rglob("items/*.parquet"))
    assert not list(tmp_path.glob("*/out/manifest.json"))

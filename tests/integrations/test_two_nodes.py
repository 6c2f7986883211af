"""A Ray cluster of two nodes on this machine, with one CPU each. The last tests change it."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, nullcontext

import numpy as np
import pytest
from ray.util.placement_group import placement_group, remove_placement_group

import scaleda
from scaleda.estimators.base import saved_model
from scaleda.integrations.environment import private_ray, variables
from scaleda.integrations.ray import cluster
from tests.corpora import tweets
from tests.support import flags, make_dataset, prepare
from tests.workers import train

pytestmark = [
    pytest.mark.engines,
    pytest.mark.ray,
    pytest.mark.skipif(os.cpu_count() < 2, reason="needs 2 cores"),
]


@pytest.fixture(scope="module", autouse=True)
def nodes():
    from ray.cluster_utils import Cluster

    with private_ray() as own_home:
        nodes = Cluster()
        watchful = {"health_check_period_ms": 500, "health_check_initial_delay_ms": 0}
        with variables({}, **own_home):
            nodes.add_node(num_cpus=1, include_dashboard=False, _system_config=watchful)
        nodes.add_node(num_cpus=1)
        os.environ["RAY_ADDRESS"] = nodes.address
        with cluster.connect():
            yield nodes
        nodes.shutdown()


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


def test_a_node_dies_and_is_replaced_and_then_one_is_not(
    nodes, on_two_workers, cli, tmp_path, monkeypatch
):
    columns = {"text": "text", "group": "author", "id": "id", "label": "topic"}
    settings = {
        "epochs": 15,
        "batch_items": 100,
        "word_dimensions": 8,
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
                "logistic-lda",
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
    (_, unbroken), _ = on_two_workers(train, prepare(dataset, **settings).job)
    np.testing.assert_equal(saved_model(outcome.out.strip()).weights.tensors, unbroken)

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

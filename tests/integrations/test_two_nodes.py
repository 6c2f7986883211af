"""A Ray cluster of two nodes on this machine, with one CPU each."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from unittest import mock

import pytest
import torch

import scaleda
from scaleda.integrations.ray import cluster
from scaleda.integrations.resources import Resources
from tests.corpora import tweets
from tests.support import make_dataset, prepare
from tests.workers import train

pytestmark = [
    pytest.mark.engines,
    pytest.mark.ray,
    pytest.mark.skipif(os.cpu_count() < 2, reason="needs 2 cores"),
]
COLUMNS = {"text": "text", "group": "author", "id": "id", "label": "topic"}
SETTINGS = {"epochs": 15, "batch_items": 100, "word_dimensions": 8, "checkpoint_seconds": 0.1}


@pytest.fixture
def ray_nodes(monkeypatch):
    from ray.cluster_utils import Cluster

    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    with mock.patch.dict(os.environ), mock.patch("ray._private.node.Node.start_api_server"):
        os.environ["RAY_AUTH_TOKEN"] = os.urandom(32).hex()
        ray_nodes = Cluster()
        watchful = {"health_check_period_ms": 500, "health_check_initial_delay_ms": 0}
        ray_nodes.add_node(num_cpus=1, include_dashboard=False, _system_config=watchful)
        ray_nodes.add_node(num_cpus=1)
        os.environ["RAY_ADDRESS"] = ray_nodes.address
        with cluster.connect():
            yield ray_nodes
        ray_nodes.shutdown()


def kill_second_node(ray_nodes):
    (node,) = ray_nodes.worker_nodes
    ray_nodes.remove_node(node, allow_graceful=False)


def test_a_node_dies_and_is_replaced_and_then_one_is_not(
    ray_nodes, on_two_workers, cli, tmp_path, monkeypatch
):
    dataset, epochs = make_dataset(tweets(), tmp_path, shards=2, **COLUMNS), []
    is_under_way = threading.Event()

    def listen(progress):
        epochs.append(progress.epochs_done)
        if progress.epochs_done >= 2:
            is_under_way.set()

    monkeypatch.setattr("scaleda.cli.commands.training_progress", lambda: nullcontext(listen))
    choices = *(f"{key}={value}" for key, value in SETTINGS.items()), "--workers", 2, "--no-track"
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(cli, "train", "logistic-lda", dataset.folder, *choices)
        assert is_under_way.wait(240)
        kill_second_node(ray_nodes)
        ray_nodes.add_node(num_cpus=1)
        outcome = running.result()
    assert outcome.err.count("A worker failed") == 1
    assert epochs.count(1.0) == 1  # it did not start again from nothing

    (_, unbroken), _ = on_two_workers(train, prepare(dataset, **SETTINGS).job)
    weights = scaleda.load(outcome.out.strip())._model.network.state_dict()
    torch.testing.assert_close(
        weights, {k: torch.from_numpy(v) for k, v in unbroken.items()}, rtol=0, atol=0
    )

    kill_second_node(ray_nodes)
    monkeypatch.setenv("SCALEDA_WAIT_SECONDS", "3")
    with pytest.raises(scaleda.ScaledaError, match="2 workers need 2 CPUs, but Ray has 1"):
        cluster.reserve(Resources(workers=2), 2, after_loss=True)

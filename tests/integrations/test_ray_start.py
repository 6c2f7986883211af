"""Starting Ray from a program that goes on afterwards."""

import os

import pytest

from scaleda.integrations.ray import cluster

pytestmark = [pytest.mark.engines, pytest.mark.ray]


def test_a_process_starts_one_cluster_after_another_each_with_its_own_token(monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    before, tokens = dict(os.environ), set()
    for _ in range(2):
        with cluster.connect():
            assert cluster.ray.cluster_resources()["CPU"] >= 1
            tokens.add(os.environ["RAY_AUTH_TOKEN"])
    assert len(tokens) == 2
    assert dict(os.environ) == before

"""The variables that are set while an engine is used."""

import os

import pytest

from scaleda.errors import ScaledaError
from scaleda.integrations import environment


def test_variables_give_way_to_the_users_and_are_undone(monkeypatch):
    monkeypatch.setenv("KEPT", "mine")
    monkeypatch.setenv("FORCED", "mine")
    before = dict(os.environ)
    with environment.variables({"KEPT": "ours", "ADDED": "ours"}, FORCED="ours"):
        assert [os.environ[name] for name in ("KEPT", "ADDED", "FORCED")] == [
            "mine",
            "ours",
            "ours",
        ]
        del os.environ["KEPT"]
    assert dict(os.environ) == before


def test_the_address_for_jobs_is_refused_with_the_way_out(monkeypatch):
    from scaleda.integrations.ray import cluster

    monkeypatch.setenv("RAY_ADDRESS", "http://127.0.0.1:8265")
    monkeypatch.setattr("ray.is_initialized", lambda: False)
    with pytest.raises(ScaledaError, match="ray job submit"), cluster.connect():
        pass

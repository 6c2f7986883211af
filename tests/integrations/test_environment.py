"""Ray as scaleda starts it, when there is no cluster to join."""

import os

import psutil
import pytest

from scaleda.errors import ScaledaError
from scaleda.integrations import environment
from scaleda.integrations.ray import cluster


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


@pytest.mark.engines
@pytest.mark.ray
def test_a_process_starts_one_private_cluster_after_another_and_is_left_as_it_was():
    """This fails if Ray moves the private names that keep it from starting its API server."""
    before, tokens = dict(os.environ), set()
    for _ in range(2):
        with cluster.connect():
            tokens.add(os.environ["RAY_AUTH_TOKEN"])
            programs = " ".join(" ".join(p.cmdline()) for p in psutil.Process().children())
            assert ("raylet" in programs, "dashboard.py" in programs) == (True, False)
            with pytest.raises(ScaledaError, match="999 workers need 999 CPUs, but Ray has"):
                cluster.reserve(999, None, False)
    assert len(tokens) == 2
    assert dict(os.environ) == before

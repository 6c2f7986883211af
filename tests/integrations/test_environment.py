"""The variables that are set while an engine is used."""

import os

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

"""Tracking on a server that restarts, and on one that keeps Databricks' rule for experiments."""

import threading

import pytest
from werkzeug.serving import make_server

from scaleda.integrations.mlflow import runs, store

pytestmark = pytest.mark.engines


@pytest.fixture
def away(monkeypatch, tmp_path):
    """MLflow's own server, which answers 503 for as long as this list has entries."""
    from mlflow import server
    from mlflow.server import handlers
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    database = SqlAlchemyStore(f"sqlite:///{tmp_path}/mlflow.db", str(tmp_path))
    monkeypatch.setattr(handlers, "_tracking_store", database)
    refusals = []

    def answer(request, respond):
        if not refusals:
            return server.app(request, respond)
        request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
        respond(refusals.pop(), [("Content-Length", "0")])
        return []

    running = make_server("127.0.0.1", 0, answer, threaded=True)
    threading.Thread(target=running.serve_forever).start()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{running.port}")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "0")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_BACKOFF_JITTER", "0")
    yield refusals
    running.shutdown()


def test_a_restart_is_waited_out_and_a_longer_absence_loses_no_metric(away):
    away += ["503 Restarting"] * 6
    run = runs.Run("patient")
    away += ["503 Down"] * 100
    for step in range(5):
        run.log({"loss": step}, step)
    assert len(away) == 93  # only the first step waited for the server
    away.clear()
    run.end("FINISHED")
    with store.connect() as client:
        assert [point.value for point in client.get_metric_history(run.id, "loss")] == [*range(5)]


def test_on_databricks_the_experiment_is_a_path(away, monkeypatch):
    with store.connect() as client:
        monkeypatch.setattr(type(client), "tracking_uri", "databricks")
        assert client.get_experiment(runs._experiment(client)).name == "/Shared/scaleda"

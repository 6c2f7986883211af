"""One MLflow run: its settings, its dataset and its live curves."""

import json
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import mlflow
from mlflow.entities import Dataset, DatasetInput, Metric, Param

from scaleda.errors import ScaledaError
from scaleda.integrations.mlflow import store
from scaleda.limits import wait_seconds
from scaleda.storage.location import Location

log = logging.getLogger(__name__)
_LONGEST_PARAMETER = 6000
_KIND = {"mlflow.experimentKind": "custom_model_development"}  # as opposed to one of traces
_PAUSE = 10  # times the wait, before metrics try a server again that has not answered


class Run:
    """An MLflow run. Once it has started, a failure to log a metric or a file is only a warning."""

    def __init__(self, name: str, marker: Location | None = None) -> None:
        """Start a run, or go on with the one whose id an interrupted attempt left in `marker`.

        The time is added to the `name`, so that no two runs read the same.
        """
        self._unsent: list[Metric] = []
        self._next_try = 0.0
        with store.connect() as client:
            self.id = marker.read().decode() if marker and marker.exists() else ""
            experiment = _experiment(client)
            if self.id and _is_active(client, self.id):
                client.update_run(self.id, "RUNNING")
            else:
                name = f"{name}, {time.strftime('%Y-%m-%d %H:%M:%S', time.gmtime())}"
                self.id = client.create_run(experiment, run_name=name).info.run_id
                if marker:
                    marker.write(self.id.encode())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.end("FAILED" if kind else "FINISHED")

    def rename(self, name: str) -> None:
        """Give the run another name."""
        with _forgiven(), store.connect() as client:
            client.update_run(self.id, name=name)

    def describe(self, settings: dict[str, Any], role: str, source: str, fingerprint: str) -> None:
        """Log the settings, and the dataset with its `role`, such as "training"."""
        parameters = settings | {"dataset_fingerprint": fingerprint}
        dataset = Dataset(role, fingerprint, "local", json.dumps({"uri": source}))
        with store.connect() as client:
            client.log_batch(self.id, params=_parameters(parameters))
            client.log_inputs(self.id, [DatasetInput(dataset)])

    def log_settings(self, settings: dict[str, Any]) -> None:
        """Log further settings. One that is logged already must have the same value."""
        with _forgiven(), store.connect() as client:
            client.log_batch(self.id, params=_parameters(settings))

    def log(self, metrics: dict[str, float], step: int) -> None:
        """Log metrics at a step. While the server is away they are kept, and training goes on."""
        now = time.time()
        self._unsent += [Metric(key, v, int(1000 * now), step) for key, v in metrics.items()]
        if now >= self._next_try:
            self._next_try = now + _PAUSE * wait_seconds()
            with _forgiven(), store.connect() as client:
                self._send(client)

    def _send(self, client: mlflow.MlflowClient) -> None:
        client.log_batch(self.id, self._unsent)
        self._unsent, self._next_try = [], 0.0

    def attach(self, name: str, text: str) -> None:
        """Store a text as one of the run's artifacts."""
        with _forgiven(), store.connect() as client:
            client.log_text(self.id, text, name)

    def end(self, status: str) -> None:
        """End the run as "FINISHED" or "FAILED"."""
        with _forgiven(), store.connect() as client:
            client.set_terminated(self.id, status)
            self._send(client)


def _parameters(settings: dict[str, Any]) -> list[Param]:
    return [Param(key, str(value)[:_LONGEST_PARAMETER]) for key, value in settings.items()]


@contextmanager
def _forgiven() -> Iterator[None]:
    """Training goes on when tracking fails."""
    try:
        yield
    except (ScaledaError, OSError) as error:
        log.warning("Could not write to MLflow: %s", str(error)[:200])


def _is_active(client: mlflow.MlflowClient, run_id: str) -> bool:
    with store.unless_absent():
        return bool(client.get_run(run_id).info.lifecycle_stage == "active")
    return False


def runs_page() -> str:
    """The path of the experiment's runs in the UI, whose start page is one for tracing."""
    with store.connect() as client:
        return f"/#/experiments/{_experiment(client)}/runs?workflowType=machine_learning"


def _experiment(client: mlflow.MlflowClient) -> str:
    if given := os.environ.get("MLFLOW_EXPERIMENT_ID"):
        return given
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME", "scaleda")
    if client.tracking_uri.startswith("databricks") and not name.startswith("/"):
        name = f"/Shared/{name}"  # there an experiment is a path in the workspace
    if found := client.get_experiment_by_name(name):
        if name == "scaleda" and not _KIND.keys() & found.tags:
            client.set_experiment_tag(found.experiment_id, *next(iter(_KIND.items())))
        return str(found.experiment_id)
    # Without a server, MLflow's own choice is relative to a working folder that may not last.
    artifacts = None if store.is_server(client.tracking_uri) else store.artifact_root()
    return str(client.create_experiment(name, artifacts, _KIND))

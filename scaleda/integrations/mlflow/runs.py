"""One MLflow run: its settings, its dataset and its live curves."""

import json
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import mlflow
from mlflow.entities import Dataset, DatasetInput, Metric, Param

from scaleda.errors import ScaledaError
from scaleda.integrations.mlflow import store
from scaleda.storage.location import Location

log = logging.getLogger(__name__)
_LONGEST_PARAMETER = 6000


class Run:
    """An MLflow run. Once it has started, a failure to log a metric or a file is only a warning."""

    def __init__(self, name: str, marker: Location | None = None) -> None:
        """Start a run, or go on with the one whose id an interrupted attempt left in `marker`."""
        with store.connect() as client:
            self._client = client
            self.id = marker.read().decode() if marker and marker.exists() else ""
            experiment = _experiment(client)
            if self.id and client.search_runs([experiment], f"attributes.run_id = '{self.id}'"):
                client.update_run(self.id, "RUNNING")
            else:
                self.id = client.create_run(experiment, run_name=name).info.run_id
                if marker:
                    marker.write(self.id.encode())

    def describe(self, settings: dict[str, Any], role: str, source: str, fingerprint: str) -> None:
        """Log the settings, and the dataset with its `role`, such as "training"."""
        parameters = settings | {"dataset_fingerprint": fingerprint}
        dataset = Dataset(role, fingerprint, "local", json.dumps({"uri": source}))
        with store.connect() as client:
            client.log_batch(self.id, params=_parameters(parameters))
            client.log_inputs(self.id, [DatasetInput(dataset)])

    def log_settings(self, settings: dict[str, Any]) -> None:
        """Log further settings. One that is logged already must have the same value."""
        with _forgiven():
            self._client.log_batch(self.id, params=_parameters(settings))

    def log(self, metrics: dict[str, float], step: int) -> None:
        """Log metrics at a step."""
        now = int(1000 * time.time())
        with _forgiven():
            self._client.log_batch(self.id, [Metric(k, v, now, step) for k, v in metrics.items()])

    def attach(self, name: str, text: str) -> None:
        """Store a text as one of the run's artifacts."""
        with _forgiven(), store.connect() as client:
            client.log_text(self.id, text, name)

    def end(self, status: str) -> None:
        """End the run as "FINISHED" or "FAILED"."""
        with _forgiven():
            self._client.set_terminated(self.id, status)


def _parameters(settings: dict[str, Any]) -> list[Param]:
    return [Param(key, str(value)[:_LONGEST_PARAMETER]) for key, value in settings.items()]


@contextmanager
def _forgiven() -> Iterator[None]:
    """Training goes on when tracking fails."""
    try:
        yield
    except (*store.FAILURES, ScaledaError, OSError) as error:
        log.warning("Could not write to MLflow: %s", str(error)[:200])


def _experiment(client: mlflow.MlflowClient) -> str:
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME", "scaleda")
    if found := client.get_experiment_by_name(name):
        return str(found.experiment_id)
    # Without a server, MLflow's own choice is relative to a working folder that may not last.
    artifacts = None if store.is_server(client.tracking_uri) else store.artifact_root()
    return str(client.create_experiment(name, artifacts))

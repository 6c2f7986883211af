"""Putting a model into the registry, with the figures that a person needs to promote it."""

import json
import logging

from scaleda.artifact.manifest import ModelManifest
from scaleda.artifact.saved_model import SavedModel
from scaleda.integrations.mlflow import aliases, versions
from scaleda.integrations.mlflow.descriptions import describe_version
from scaleda.integrations.mlflow.runs import Run
from scaleda.integrations.mlflow.versions import Version
from scaleda.records import fingerprint
from scaleda.workflows.models import check_name

log = logging.getLogger(__name__)


def register(model: SavedModel, name: str, source: str) -> tuple[Version, bool]:
    """The version that holds a model from `source`, and whether it is new. A retry adds none."""
    check_name(name)
    content = content_of(model)
    for version, origin in versions.latest_origins(name).items():
        if origin.get("content") == content:
            return version, False
    if model.holds_rows:
        log.warning("This model holds some training rows, and so will its registered version.")
    with Run(name) as run:
        run.log_settings({"source": source})
        log_outcome(run, model.manifest)
        return add_version(model, name, run, {}), True


def add_version(model: SavedModel, name: str, run: Run, origin: dict[str, str]) -> Version:
    """Register the model that a run has made, and name the run after its version."""
    version = versions.register(model, name, run.id, {"content": content_of(model)} | origin)
    run.rename(f"{name} version {version.number}")
    describe_version(version, aliases.reconcile(name), model)
    return version


def content_of(model: SavedModel) -> str:
    """A hash that two models share only if they have the same answers and the same names."""
    return fingerprint(model.fingerprint, [(t.name, t.description) for t in model.topics])


def log_outcome(run: Run, manifest: ModelManifest) -> None:
    """Record the settings that tuning settled, each candidate's scores, and the baselines."""
    run.log_settings({"model": manifest.model} | manifest.settings)
    for number, trial in enumerate(manifest.trials):
        for fold, score in enumerate(trial.scores):
            run.log({f"candidate_{number}_score": score}, fold)
    if manifest.trials:
        run.attach(
            "tuning.json", json.dumps([trial.model_dump() for trial in manifest.trials], indent=1)
        )
    if found := manifest.imitation:
        agreements = {f"{level}_agreement": v for level, v in found.agreement.items()}
        run.log(agreements | {"speed_up": found.speed_up}, 0)
    if figures := manifest.validation:
        rows = {
            "held_out": figures.model,
            "linear": figures.linear or {},
            "constant": figures.constant,
        }
        run.log(
            {f"{row}_{name}": v for row, values in rows.items() for name, v in values.items()}, 0
        )

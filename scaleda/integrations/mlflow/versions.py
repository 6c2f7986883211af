"""Registering a model folder as a pyfunc, and fetching the folder back."""

import re
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import mlflow
from mlflow.entities.model_registry import ModelVersion, RegisteredModel

import scaleda
from scaleda.artifact.saved_model import SavedModel
from scaleda.errors import ScaledaError
from scaleda.integrations.mlflow import store
from scaleda.integrations.mlflow.signature import CONFIG, signature
from scaleda.integrations.mlflow.tags import get_tag, set_tag, tags_under
from scaleda.storage.location import Location

CHAMPION, CHALLENGER = "champion", "challenger"
NEXT_TOPIC = "scaleda.next_topic"  # a tag of the registered model
_ORIGIN, _LATEST = "scaleda.origin.", 30
_FOLDER = "scaleda-model"
_NEEDED = """
    chardet ijson numba numpy pandas pyarrow pydantic pyzstd regex rich safetensors scikit-learn
    scipy sentencex stopwordsiso threadpoolctl urllib3 zlib-ng
""".split()
_REFERENCE = re.compile(r"models:/(?P<name>[^@/]+)(?:@(?P<alias>[\w-]+)|/(?P<number>\d+))")


@dataclass(frozen=True)
class Version:
    """One version of a registered model, and the alias by which it was found."""

    name: str
    number: str
    alias: str | None = None

    @property
    def uri(self) -> str:
        """The reference that names this version even after its alias has moved."""
        return f"models:/{self.name}/{self.number}"


def register(model: SavedModel, name: str, run_id: str, origin: dict[str, str]) -> Version:
    """Register a model: as the champion if it is the first version, else as the challenger.

    `origin` holds fingerprints of the request, by which a retry finds the version again.
    """
    with store.connect() as client:
        made = [v for v in list_versions(client, name) if (v.run_id, v.status) == (run_id, "READY")]
        registered = find_model(client, name) or client.create_registered_model(name)
        number = str((made[0] if made else _log(client, model, name, run_id)).version)
        alias = CHAMPION if str(registered.aliases.get(CHAMPION, number)) == number else CHALLENGER
        issued = max(int(get_tag(registered.tags, NEXT_TOPIC) or 0), model.manifest.next_topic)
        set_tag(client, name, None, NEXT_TOPIC, str(issued))
        client.set_registered_model_alias(name, alias, number)
        for key, value in origin.items():  # last, since they say that all is done
            set_tag(client, name, number, _ORIGIN + key, value)
    return Version(name, number, alias)


def find_model(client: mlflow.MlflowClient, name: str) -> RegisteredModel | None:
    """The registered model of this name, if there is one. Unity Catalog has no search for it."""
    with store.unless_absent():
        return client.get_registered_model(name)
    return None


def get_model(client: mlflow.MlflowClient, name: str) -> RegisteredModel:
    """The registered model of this name, which must exist."""
    if found := find_model(client, name):
        return found
    raise ScaledaError(
        f"No model is registered as {name!r} in {store.shown(store.tracking_uri())}. "
        f"Train one with --register {name}, or set MLFLOW_TRACKING_URI to another store."
    )


def list_versions(client: mlflow.MlflowClient, name: str) -> Iterator[ModelVersion]:
    """A model's versions. Unity Catalog filters by name alone, and leaves out tags and aliases."""
    token = "" if find_model(client, name) else None
    while token is not None:
        page = client.search_model_versions(f"name = '{name}'", page_token=token or None)
        yield from page
        token = page.token or None


def latest_origins(name: str) -> dict[Version, dict[str, str]]:
    """The `origin` with which each of a model's latest versions was registered, newest first."""
    with store.connect() as client:
        numbers = sorted(
            (int(version.version) for version in list_versions(client, name)), reverse=True
        )
        latest = (client.get_model_version(name, str(number)) for number in numbers[:_LATEST])
        return {Version(name, str(v.version)): tags_under(_ORIGIN, v.tags) for v in latest}


def _log(client: mlflow.MlflowClient, model: SavedModel, name: str, run_id: str) -> ModelVersion:
    with (
        tempfile.TemporaryDirectory() as scratch,
        mlflow.start_run(run_id),
        # MLflow asks for type hints and an example, past any filter. We give a signature instead.
        warnings.catch_warnings(record=True),
    ):
        folder = Location.of(scratch) / _FOLDER
        model.save_to(folder)
        logged = mlflow.pyfunc.log_model(
            name="model",
            python_model=str(Path(__file__).with_name("pyfunc.py")),
            artifacts={_FOLDER: folder.path},
            code_paths=[str(Path(scaleda.__file__).parent)],  # scaleda is in no package index
            signature=signature(model),
            model_config=CONFIG,
            pip_requirements=[
                f"{p}=={metadata.version(p).partition('+')[0]}" for p in _needed(model)
            ],
        )
    return client.create_model_version(name, logged.model_uri, run_id, model_id=logged.model_id)


def _needed(model: SavedModel) -> list[str]:
    """The packages that scoring with this model imports."""
    needs_torch = model.embedders or model.scorer.needs_torch
    libraries = [embedder.library for embedder in model.embedders.values()]
    libraries += ["torch"] if needs_torch else []
    libraries += ["onnxruntime"] * any(each.is_quantised for each in model.embedders.values())
    return _NEEDED + libraries + ["pillow"] * bool(model.manifest.columns.image)


def resolve(reference: str) -> Version:
    """The version that a reference names at this moment."""
    parts = _REFERENCE.fullmatch(reference)
    if parts is None:
        raise ScaledaError(f"Write {reference} as models:/NAME@ALIAS or models:/NAME/VERSION.")
    name, alias = parts["name"], parts["alias"]
    with store.connect() as client:
        aliases = get_model(client, name).aliases
        if alias and alias not in aliases:
            known = ", ".join(f"@{each}" for each in sorted(aliases)) or "none"
            raise ScaledaError(
                f"{name} has no @{alias}; its aliases are: {known}. Name a version, which "
                f"`scaleda history {name}` lists, or set the alias in `scaleda ui`."
            )
        with store.unless_absent():
            found = client.get_model_version(
                name, str(aliases[alias] if alias else parts["number"])
            )
            return Version(name, str(found.version), alias)
    raise ScaledaError(f"There is no {reference}. `scaleda history {name}` lists the versions.")


@contextmanager
def fetch(version: Version) -> Iterator[Location]:
    """A temporary copy of the version's model folder."""
    with tempfile.TemporaryDirectory() as scratch:
        with store.connect() as client:
            root = version.uri  # only so does Databricks lend the credentials for its storage
            if not mlflow.get_registry_uri().startswith("databricks"):  # a name may hold a #
                root = client.get_model_version_download_uri(version.name, version.number)
            folder = mlflow.artifacts.download_artifacts(
                f"{root}/artifacts/{_FOLDER}", dst_path=scratch
            )
        yield Location.of(folder)

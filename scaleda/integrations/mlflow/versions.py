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
from mlflow.entities.model_registry import ModelVersion

import scaleda
from scaleda.artifact.saved_model import SavedModel
from scaleda.errors import ScaledaError
from scaleda.integrations.mlflow import store
from scaleda.integrations.mlflow.signature import signature
from scaleda.storage.location import Location

CHAMPION, CHALLENGER = "champion", "challenger"
NEXT_TOPIC = "scaleda.next_topic"  # a tag of the registered model
_FOLDER = "scaleda-model"
_NEEDED = """
    numba numpy pandas pillow pyarrow pydantic safetensors scikit-learn scipy torch zlib-ng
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


def register(model: SavedModel, name: str, run_id: str) -> Version:
    """Register a model: as the champion if it is the first version, else as the challenger."""
    with store.connect() as client:
        made = [v for v in client.search_model_versions(f"run_id = '{run_id}'") if v.name == name]
        if not client.search_registered_models(f"name = '{name}'"):
            client.create_registered_model(name)
        version = made[0] if made else _log(client, model, name, run_id)
        number = str(version.version)
        registered = client.get_registered_model(name)
        alias = CHAMPION if str(registered.aliases.get(CHAMPION, number)) == number else CHALLENGER
        issued = max(int(registered.tags.get(NEXT_TOPIC, 0)), model.manifest.next_topic)
        client.set_registered_model_tag(name, NEXT_TOPIC, issued)
        client.set_registered_model_alias(name, alias, number)
    return Version(name, number, alias)


def _log(client: mlflow.MlflowClient, model: SavedModel, name: str, run_id: str) -> ModelVersion:
    needed = [*_NEEDED, *(embedder.library for embedder in model.embedders.values())]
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
            pip_requirements=[f"{p}=={metadata.version(p).partition('+')[0]}" for p in needed],
        )
    return client.create_model_version(name, logged.model_uri, run_id, model_id=logged.model_id)


def resolve(reference: str) -> Version:
    """The version that a reference names at this moment."""
    parts = _REFERENCE.fullmatch(reference)
    if parts is None:
        raise ScaledaError(f"Write {reference} as models:/NAME@ALIAS or models:/NAME/VERSION.")
    name, alias = parts["name"], parts["alias"]
    with store.connect() as client:
        if alias:
            return Version(name, str(client.get_model_version_by_alias(name, alias).version), alias)
        return Version(name, str(client.get_model_version(name, parts["number"]).version))


@contextmanager
def fetch(version: Version) -> Iterator[Location]:
    """A temporary copy of the version's model folder."""
    with tempfile.TemporaryDirectory() as scratch:
        with store.connect() as client:
            root = client.get_model_version_download_uri(version.name, version.number)
            folder = mlflow.artifacts.download_artifacts(
                f"{root}/artifacts/{_FOLDER}", dst_path=scratch
            )
        yield Location.of(folder)

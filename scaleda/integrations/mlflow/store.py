"""Which MLflow store to use: MLFLOW_TRACKING_URI, or SQLite under SCALEDA_HOME."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import mlflow
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from scaleda.errors import ScaledaError
from scaleda.integrations.environment import mlflow_defaults, variables
from scaleda.storage import home

FAILURES = (MlflowException, SQLAlchemyError)
_VARIABLE, _SQLITE = "MLFLOW_TRACKING_URI", "sqlite:///"


def tracking_uri() -> str:
    """The store's URI. A SQLite file is made absolute, and its folder is created."""
    uri = os.environ.get(_VARIABLE)
    if uri and not uri.startswith(_SQLITE):
        return uri
    database = home.output_location(uri.removeprefix(_SQLITE)) if uri else home.home() / "mlflow.db"
    if not database.is_local:
        raise ScaledaError(
            f"SQLite cannot live at {database}. Set MLFLOW_TRACKING_URI to a server."
        )
    os.makedirs(database.parent.path, exist_ok=True)
    return _SQLITE + database.path


def is_server(uri: str) -> bool:
    """Whether a tracking URI names a server, rather than a database."""
    return uri.startswith(("http://", "https://", "databricks"))


def shown(uri: str) -> str:
    """The URI without its password, for messages."""
    return uri.replace(f":{urlsplit(uri).password}@", "@")


@contextmanager
def connect() -> Iterator[mlflow.MlflowClient]:
    """A client of the store. In the block, MLflow's errors are raised as `ScaledaError`."""
    uri = tracking_uri()
    try:
        with variables(mlflow_defaults(), MLFLOW_TRACKING_URI=uri):
            yield mlflow.MlflowClient(uri)
    except NotImplementedError:
        raise ScaledaError(
            "scaleda needs a registry with aliases and tags, which that of open-source Unity "
            "Catalog lacks. Set MLFLOW_REGISTRY_URI to an MLflow server or to databricks-uc."
        ) from None
    except FAILURES as error:
        raise ScaledaError(f"MLflow at {shown(uri)}: {str(error).splitlines()[0][:300]}") from None


def is_unity_catalog() -> bool:
    """Whether that is the registry, within `connect`."""
    return bool(mlflow.get_registry_uri().startswith("databricks-uc"))


@contextmanager
def unless_absent() -> Iterator[None]:
    """End a block quietly if what it asks MLflow for does not exist."""
    try:
        yield
    except MlflowException as error:
        if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND"):
            raise


def ui_command(host: str, port: int) -> list[str]:
    """The command line that serves MLflow's UI on the store."""
    store = ["--backend-store-uri", tracking_uri(), "--default-artifact-root", artifact_root()]
    server = [sys.executable, "-m", "mlflow", "server", "--no-serve-artifacts", "--workers", "1"]
    return [*server, *store, "--host", host, "--port", str(port), "--uvicorn-opts=--no-access-log"]


def artifact_root() -> str:
    """Where runs keep their files when there is no tracking server."""
    return (home.home() / "artifacts").uri

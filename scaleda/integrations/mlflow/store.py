"""Which MLflow store to use: MLFLOW_TRACKING_URI, or SQLite under SCALEDA_HOME."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import mlflow
from mlflow.exceptions import MlflowException
from mlflow.tracking._tracking_service.utils import _use_tracking_uri
from sqlalchemy.exc import SQLAlchemyError

from scaleda.errors import ScaledaError
from scaleda.storage import home

FAILURES = (MlflowException, SQLAlchemyError)
_VARIABLE, _SQLITE = "MLFLOW_TRACKING_URI", "sqlite:///"


def tracking_uri() -> str:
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
    return uri.startswith(("http://", "https://", "databricks"))


def shown(uri: str) -> str:
    return uri.replace(f":{urlsplit(uri).password}@", "@")


@contextmanager
def connect() -> Iterator[mlflow.MlflowClient]:
    """A client. Inside, MLflow's functions use the same store, and its errors are made plain."""
    uri, given = tracking_uri(), os.environ.get(_VARIABLE)
    try:
        with _use_tracking_uri(uri):  # `set_tracking_uri` would outlast the call
            yield mlflow.MlflowClient(uri)
    except FAILURES as error:
        raise ScaledaError(f"MLflow at {shown(uri)}: {str(error).splitlines()[0][:300]}") from None
    finally:
        if given:  # MLflow removes it on the way out
            os.environ[_VARIABLE] = given


def ui_command(host: str, port: int) -> list[str]:
    store = ["--backend-store-uri", tracking_uri(), "--default-artifact-root", artifact_root()]
    server = [sys.executable, "-m", "mlflow", "server", "--no-serve-artifacts", "--workers", "1"]
    return [*server, *store, "--host", host, "--port", str(port)]


def artifact_root() -> str:
    return (home.home() / "artifacts").uri

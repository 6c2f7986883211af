"""What keeps Ray, Spark and MLflow quiet and from calling home, while scaleda uses them."""

import os
import secrets
import socket
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from scaleda.limits import retries, wait_seconds

LOCAL_SPARK = {"SPARK_LOCAL_IP": "127.0.0.1"}


def is_verbose() -> bool:
    """Whether the user has asked for the engines' logs and for tracebacks."""
    return bool(os.environ.get("SCALEDA_VERBOSE"))


@contextmanager
def variables(defaults: Mapping[str, str], **overrides: str) -> Iterator[None]:
    """Set environment variables for a block, and afterwards undo whatever the block changed.

    A value that the user has set wins over `defaults`, but not over `overrides`.
    """
    before = dict(os.environ)
    os.environ.update({k: v for k, v in defaults.items() if k not in before} | overrides)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before.items() - os.environ.items())


def mlflow_defaults() -> dict[str, str]:
    """No telemetry, no progress bars, and a bounded wait for a server that does not answer."""
    return {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
        "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
        "MLFLOW_HTTP_REQUEST_MAX_RETRIES": str(retries()),
        "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
        "MLFLOW_HTTP_REQUEST_TIMEOUT": str(wait_seconds()),
    } | ({} if is_verbose() else {"MLFLOW_LOGGING_LEVEL": "ERROR"})


def ray_defaults() -> dict[str, str]:
    """A bounded wait for workers and, unless there is a cluster to join, loopback only."""
    values = {
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
        "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": str(wait_seconds()),
    }
    values |= {} if is_verbose() else {"RAY_BACKEND_LOG_LEVEL": "fatal"}
    return values | (
        {} if os.environ.get("RAY_ADDRESS") else {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    )


@contextmanager
def private_ray() -> Iterator[dict[str, str]]:
    """Within this block, a new Ray cluster needs a token and contacts nothing outside.

    Even with the dashboard and usage stats off, Ray's API server asks the clouds' metadata
    addresses where it runs, unless its home folder describes the cluster. So the block gets the
    variables of such a home, in which to start the cluster.
    """
    loopback = next(name for _, name in socket.if_nameindex() if name.lower().startswith("lo"))
    overrides = dict.fromkeys(["GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"], loopback)
    overrides |= {"HOME": str(Path.home()), "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        tempfile.TemporaryDirectory() as home,
        variables(_ray_token() | {"RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0"}, **overrides),
    ):
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        yield {"HOME": home}


def _ray_token() -> dict[str, str]:
    """The user's token, which is made where Ray would make it. A process can only ever use one."""
    if {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & os.environ.keys():
        return {}
    if not (file := Path.home() / ".ray/auth_token").exists():
        file.parent.mkdir(exist_ok=True)
        file.touch(0o600)
        file.write_text(secrets.token_hex(32))
    return {"RAY_AUTH_TOKEN_PATH": str(file)}


@contextmanager
def captured_stderr() -> Iterator[IO[bytes]]:
    """Divert the process's stderr to a file, on which the engines greet in native code."""
    with tempfile.TemporaryFile() as file:
        stderr = os.dup(2)
        os.dup2(stderr if is_verbose() else file.fileno(), 2)
        try:
            yield file
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)

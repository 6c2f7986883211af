"""What keeps Ray, Spark and MLflow quiet and from calling home, set only while scaleda uses them.

This is the one place that relies on Ray's private names. tests/integrations/test_environment.py
fails when they move.
"""

import importlib
import os
import secrets
import socket
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO
from unittest import mock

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
def private_ray() -> Iterator[None]:
    """Within this block, a new Ray cluster gets its own token and contacts nothing outside.

    Even with the dashboard and usage stats off, Ray's API server asks the clouds' metadata
    addresses where it runs. Nothing here needs that server, so it is not started.

    Nor are the helpers of Ray Train that guard a shared cluster. The one that tidies up after a
    dead driver would wait 12 seconds for that server at the end of each training.
    """
    callbacks = importlib.import_module("ray.train.v2._internal.execution.callback")
    trainer = importlib.import_module("ray.train.v2.api.data_parallel_trainer")
    loopback = next(name for _, name in socket.if_nameindex() if name.lower().startswith("lo"))
    sockets = dict.fromkeys(["GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"], loopback)
    with (
        variables({}, RAY_USAGE_STATS_ENABLED="0", RAY_AUTH_TOKEN=secrets.token_hex(32), **sockets),
        variables({"RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0"}),
        mock.patch("ray._private.node.Node.start_api_server"),
        mock.patch.object(trainer, "PlacementGroupCleanerCallback", callbacks.ControllerCallback),
    ):
        yield


def forget_ray_token() -> None:
    """Ray keeps the first token that it reads, which no other cluster would accept."""
    importlib.import_module("ray._raylet").AuthenticationTokenLoader.instance().reset_cache()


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

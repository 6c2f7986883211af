"""Joining a Ray cluster, or starting one that keeps to this machine."""

import logging
import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

from scaleda.errors import ScaledaError, examples
from scaleda.integrations.resources import Resources
from scaleda.limits import wait_seconds

IS_VERBOSE = bool(os.environ.get("SCALEDA_VERBOSE"))
_EMBEDDED = "SCALEDA_EMBEDDED_RAY"

# Ray reads these as it is imported.
os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", "0.5")
if not IS_VERBOSE:
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
if not os.environ.get("RAY_ADDRESS"):
    os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # loopback, on Linux too

import ray  # noqa: E402
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]  # noqa: E402
from ray.util.placement_group import placement_group, remove_placement_group  # noqa: E402
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy  # noqa: E402

_scopes: list[ExitStack] = []


@contextmanager
def shared() -> Iterator[None]:
    """A connection that is made inside lasts until the outermost such scope ends."""
    with ExitStack() as scope:
        _scopes.append(scope)
        try:
            yield
        finally:
            _scopes.pop()


@contextmanager
def connect() -> Iterator[None]:
    """Use the cluster that this process is in, else the one at RAY_ADDRESS, else a new one."""
    with shared():
        if not ray.is_initialized():
            _scopes[0].enter_context(_own_environment())
            _scopes[0].callback(ray.shutdown)
            options = {} if IS_VERBOSE else {"log_to_driver": False, "logging_level": logging.ERROR}
            (_join if os.environ.get("RAY_ADDRESS") else _start_embedded)(options)
        yield


@contextmanager
def _own_environment() -> Iterator[None]:
    """Ray keeps the first token that it reads, which no other cluster would accept."""
    tokens = AuthenticationTokenLoader.instance()
    tokens.reset_cache()
    try:
        with mock.patch.dict(os.environ):
            yield
    finally:
        tokens.reset_cache()


def _join(options: dict[str, Any]) -> None:
    try:
        ray.init(**options)
    except (ConnectionError, ray.exceptions.AuthenticationError) as error:
        address = os.environ["RAY_ADDRESS"]
        raise ScaledaError(
            f"Cannot join the Ray cluster at RAY_ADDRESS={address}: {error}"
        ) from None


def _start_embedded(options: dict[str, Any]) -> None:
    loopback = next(name for _, name in socket.if_nameindex() if name.lower().startswith("lo"))
    os.environ.update(
        {
            _EMBEDDED: "1",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "GLOO_SOCKET_IFNAME": loopback,
            "NCCL_SOCKET_IFNAME": loopback,
        }
    )
    # Even with the dashboard and usage stats off, Ray's API server asks the clouds' metadata
    # addresses where it runs. Nothing here needs that server, so it is not started.
    with mock.patch("ray._private.node.Node.start_api_server"):
        ray.init("local", include_dashboard=False, _node_ip_address="127.0.0.1", **options)


def is_embedded() -> bool:
    return _EMBEDDED in os.environ


def count_gpus() -> int:
    with connect():
        return int(ray.cluster_resources().get("GPU", 0))


def require_on_all_nodes(path: str) -> None:
    """Every other node must see this file of the driver's."""
    if is_embedded() or not (ray.is_initialized() or os.environ.get("RAY_ADDRESS")):
        return
    with connect():
        own = ray.get_runtime_context().get_node_id()
        nodes = [node for node in ray.nodes() if node["Alive"] and node["NodeID"] != own]
        look = ray.remote(num_cpus=0)(lambda: os.path.exists(path))
        places = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes)
        answers = ray.get([look.options(scheduling_strategy=place).remote() for place in places])
    if blind := [
        n["NodeManagerHostname"] for n, sees in zip(nodes, answers, strict=True) if not sees
    ]:
        raise ScaledaError(
            f"The cluster's nodes do not share {os.path.dirname(path)}: it is missing on "
            f"{examples(blind)}. Put the data, the output and SCALEDA_HOME on storage that every "
            "node reaches, such as s3:// or a shared mount."
        )


def here() -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)


def reserve(resources: Resources, workers: int, after_loss: bool = False) -> dict[str, float]:
    """What each worker gets. Ray would wait for ever for resources that do not exist.

    For a while `after_loss`, it still counts those of a dead node.
    """
    present = ray.cluster_resources()
    cpus = max(1, int(present.get("CPU", 0)) // workers) if is_embedded() else 1
    bundle = {"CPU": float(resources.cpus_per_worker or cpus)} | (
        {"GPU": 1.0} if resources.gpu else {}
    )
    exists = all(present.get(name, 0) >= workers * amount for name, amount in bundle.items())
    if exists and (is_embedded() or not after_loss):
        return bundle
    if not is_embedded():  # an autoscaler may yet add nodes
        group = placement_group([bundle] * workers)
        is_ready = group.wait(wait_seconds())
        remove_placement_group(group)
        if is_ready:
            return bundle
        present = ray.cluster_resources()
    asked = " and ".join(f"{workers * amount:g} {name}s" for name, amount in bundle.items())
    has = " and ".join(f"{present.get(name, 0):g} {name}s" for name in bundle)
    raise ScaledaError(
        f"{workers} workers need {asked}, but Ray has {has}. Ask for less, or add nodes."
    )

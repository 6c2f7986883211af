"""Joining a Ray cluster, or starting one that keeps to this machine."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import ray
from ray import cloudpickle
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from scaleda.errors import ScaledaError, examples
from scaleda.integrations.environment import (
    captured_stderr,
    forget_ray_token,
    is_verbose,
    private_ray,
    ray_defaults,
    variables,
)
from scaleda.integrations.resources import Resources
from scaleda.limits import wait_seconds

_EMBEDDED = "SCALEDA_EMBEDDED_RAY"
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
        scope = _scopes[0]
        scope.enter_context(variables(ray_defaults()))
        if not ray.is_initialized():
            forget_ray_token()
            scope.callback(forget_ray_token)
            options: dict[str, Any] = (
                {} if is_verbose() else {"log_to_driver": False, "logging_level": logging.ERROR}
            )
            if os.environ.get("RAY_ADDRESS"):
                _join(options)
            else:
                scope.enter_context(private_ray())
                os.environ[_EMBEDDED] = "1"
                with captured_stderr():
                    ray.init(
                        "local", include_dashboard=False, _node_ip_address="127.0.0.1", **options
                    )
            scope.callback(ray.shutdown)
        yield


def _join(options: dict[str, Any]) -> None:
    try:
        with captured_stderr():
            ray.init(**options)
    except (ConnectionError, ray.exceptions.AuthenticationError) as error:
        address = os.environ["RAY_ADDRESS"]
        raise ScaledaError(
            f"Cannot join the Ray cluster at RAY_ADDRESS={address}: {error}"
        ) from None


def is_embedded() -> bool:
    """Whether scaleda itself started the present cluster, on this machine."""
    return _EMBEDDED in os.environ


def count_gpus() -> int:
    """The number of GPUs in the cluster."""
    with connect():
        return int(ray.cluster_resources().get("GPU", 0))


def require_on_all_nodes(path: str) -> None:
    """Refuse to go on unless every node of the cluster sees this file of the driver's."""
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


def on_this_node() -> NodeAffinitySchedulingStrategy:
    """A scheduling strategy that keeps an actor on the driver's node."""
    return NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)


def reserve(resources: Resources, workers: int) -> dict[str, float]:
    """The resources that each worker gets. Ray would wait for ever for some that do not exist."""
    cpus = max(1, int(ray.cluster_resources().get("CPU", 0)) // workers) if is_embedded() else 1
    bundle = {"CPU": float(resources.cpus_per_worker or cpus)} | (
        {"GPU": 1.0} if resources.gpu else {}
    )
    if shortage(bundle, workers) and not is_embedded():  # an autoscaler may yet add nodes
        group = placement_group([bundle] * workers)
        group.wait(wait_seconds())
        remove_placement_group(group)
    if lacking := shortage(bundle, workers):
        raise ScaledaError(lacking)
    return bundle


def shortage(bundle: dict[str, float], workers: int) -> str | None:
    """A message if the cluster is too small for so many workers with `bundle` each."""
    present = ray.cluster_resources()
    if all(present.get(name, 0) >= workers * amount for name, amount in bundle.items()):
        return None
    asked = " and ".join(f"{workers * amount:g} {name}s" for name, amount in bundle.items())
    has = " and ".join(f"{present.get(name, 0):g} {name}s" for name in bundle)
    return f"{workers} workers need {asked}, but Ray has {has}. Ask for less, or add nodes."


def share(value: Any) -> "ray.ObjectRef[bytes]":
    """Store a value for workers. As a pickle, since Ray would hand them read-only arrays."""
    return ray.put(cloudpickle.dumps(value))


def fetch(reference: "ray.ObjectRef[bytes]") -> Any:
    """A worker's own copy of what `share` stored."""
    return cloudpickle.loads(ray.get(reference))

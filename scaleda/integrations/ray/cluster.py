"""Joining a Ray cluster, or starting one that keeps to this machine."""

import logging
import os
import socket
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
    is_verbose,
    private_ray,
    ray_defaults,
    variables,
)
from scaleda.limits import wait_seconds
from scaleda.storage.output import SHARE_STORAGE

log = logging.getLogger(__name__)
_QUIET_SECONDS = 2  # of waiting for room, before saying so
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
            options: dict[str, Any] = (
                {} if is_verbose() else {"log_to_driver": False, "logging_level": logging.ERROR}
            )
            if os.environ.get("RAY_ADDRESS"):
                _join(options)
            else:
                _start(scope.enter_context(private_ray()), options)
            scope.callback(ray.shutdown)
        yield


def _start(own_home: dict[str, str], options: dict[str, Any]) -> None:
    """Workers get the user's real home back, for the credentials and models that lie there."""
    os.environ[_EMBEDDED] = "1"
    options |= {"runtime_env": {"env_vars": {"HOME": os.environ["HOME"]}}}
    with variables({}, **own_home), captured_stderr():
        ray.init("local", include_dashboard=False, _node_ip_address="127.0.0.1", **options)


def _join(options: dict[str, Any]) -> None:
    refusal = f"Cannot join the Ray cluster at RAY_ADDRESS={os.environ['RAY_ADDRESS']}"
    if os.environ["RAY_ADDRESS"].startswith(("http://", "https://")):
        raise ScaledaError(
            f"{refusal}: that is its dashboard, which only takes jobs. Run this command through "
            "`ray job submit`. Or set RAY_ADDRESS=auto on one of its nodes, or unset it to start "
            "Ray on this machine."
        )
    try:
        with captured_stderr():
            ray.init(**options)
    except (ConnectionError, RuntimeError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise ScaledaError(f"{refusal}: {error}") from None


def is_embedded() -> bool:
    """Whether scaleda itself started the present cluster, on this machine."""
    return _EMBEDDED in os.environ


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
            f"{examples(blind)}. {SHARE_STORAGE}"
        )


@contextmanager
def explain_missing_files() -> Iterator[None]:
    """On a worker, say what a missing file means: its node joined after the paths were checked."""
    try:
        yield
    except FileNotFoundError as error:
        raise ScaledaError(f"On {socket.gethostname()}: {error}. {SHARE_STORAGE}") from None


def on_this_node() -> NodeAffinitySchedulingStrategy:
    """A scheduling strategy that keeps an actor on the driver's node."""
    return NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)


def reserve(workers: int, cpus: int | None, gpu: bool) -> dict[str, float]:
    """The resources that each worker gets, once they are free. Ray itself would wait for ever."""
    share = max(1, int(ray.cluster_resources().get("CPU", 0)) // workers) if is_embedded() else 1
    bundle = {"CPU": float(cpus or share)} | ({"GPU": 1.0} if gpu else {})
    require_room(bundle, workers)
    return bundle


def require_room(bundle: dict[str, float], workers: int, wait: bool = True) -> None:
    """Refuse to go on unless so many workers can start, now or after the set wait."""
    if not (_room(bundle) >= workers if is_embedded() else _find_room(bundle, workers, wait)):
        raise ScaledaError(f"{_shortage(bundle, workers)} Ask for less, or add nodes.")


def _find_room(bundle: dict[str, float], workers: int, wait: bool) -> bool:
    """A pending placement group is also what makes an autoscaler add nodes."""
    group = placement_group([bundle] * workers)
    try:
        if (is_found := bool(group.wait(_QUIET_SECONDS))) or not wait:
            return is_found
        log.info("%s Waiting up to %d seconds.", _shortage(bundle, workers), wait_seconds())
        return bool(group.wait(wait_seconds()))
    finally:
        remove_placement_group(group)


def _room(bundle: dict[str, float]) -> int:
    """The number of workers that the nodes would hold if they were idle."""
    nodes = (node["Resources"] for node in ray.nodes() if node["Alive"])
    return int(sum(min(node.get(name, 0) // n for name, n in bundle.items()) for node in nodes))


def _shortage(bundle: dict[str, float], workers: int) -> str:
    """A sentence on why so many workers, with `bundle` each, find no place."""

    def amounts(available: dict[str, float], times: int = 1) -> str:
        return " and ".join(f"{times * available.get(name, 0):g} {name}s" for name in bundle)

    present, asked = ray.cluster_resources(), f"{workers} workers need {amounts(bundle, workers)}"
    if any(present.get(name, 0) < workers * amount for name, amount in bundle.items()):
        return f"{asked}, but Ray has {amounts(present)}."
    if (room := _room(bundle)) < workers:
        return (
            f"A worker needs {amounts(bundle)} on one node, "
            f"and Ray's nodes have room for {room} of the {workers}."
        )
    return f"{asked}, but other jobs leave {amounts(ray.available_resources())} free."


def share(value: Any) -> "ray.ObjectRef[bytes]":
    """Store a value for workers. As a pickle, since Ray would hand them read-only arrays."""
    return ray.put(cloudpickle.dumps(value))


def fetch(reference: "ray.ObjectRef[bytes]") -> Any:
    """A worker's own copy of what `share` stored."""
    return cloudpickle.loads(ray.get(reference))

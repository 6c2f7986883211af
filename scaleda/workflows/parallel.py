"""One task for each shard, in this process or on Ray Data."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import TypeVar

import torch

from scaleda.integrations.resources import Resources
from scaleda.storage.location import Location
from scaleda.storage.manifest import MANIFEST

_T = TypeVar("_T")


def map_shards(task: Callable[[int, str], _T], shards: int, resources: Resources) -> Iterator[_T]:
    """`task(number, device)` for each shard, in any order."""
    if resources.on_ray:
        from scaleda.integrations.ray.data import map_shards_on_ray

        return map_shards_on_ray(task, shards, resources)
    device = resources.local_device()
    return (task(number, device) for number in range(shards))


def shared_cluster(resources: Resources) -> AbstractContextManager[None]:
    """Let several steps share a Ray cluster that the first of them would start."""
    if not resources.on_ray:
        return nullcontext()
    from scaleda.integrations.ray import cluster

    return cluster.shared()


def check_shared_storage(
    resources: Resources, reads: Location | None = None, writes: Location | None = None
) -> None:
    """Refuse a published folder, or one to write in, that some of a cluster's nodes lack."""
    if not resources.on_ray:
        return
    from scaleda.integrations.ray import cluster

    if reads and reads.is_local:
        cluster.require_on_all_nodes((reads / MANIFEST).path)
    if writes and writes.is_local:
        probe = writes / f".{uuid.uuid4().hex}.draft"
        probe.write(b"")
        try:
            cluster.require_on_all_nodes(probe.path)
        finally:
            probe.delete()


def use_available_gpus(resources: Resources) -> Resources:
    """These resources with GPUs, if this machine or the cluster has any."""
    if resources.gpu:
        return resources
    if not resources.on_ray:
        return replace(resources, gpu=torch.cuda.is_available())
    from scaleda.integrations.ray import cluster

    gpus = cluster.count_gpus()
    return (
        replace(resources, engine="ray", workers=min(gpus, resources.workers), gpu=True)
        if gpus
        else resources
    )

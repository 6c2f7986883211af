"""One task for each shard, in this process or on Ray Data."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import TypeVar

import torch

from scaleda.data.publishing import MANIFEST
from scaleda.data.storage import Location
from scaleda.engines.resources import Resources

_T = TypeVar("_T")


def map_shards(task: Callable[[int, str], _T], shards: int, resources: Resources) -> Iterator[_T]:
    """`task(number, device)` for each shard, in any order."""
    if resources.on_ray:
        from scaleda.engines import ray_data

        return ray_data.map_shards(task, shards, resources)
    device = resources.local_device()
    return (task(number, device) for number in range(shards))


def one_cluster(resources: Resources) -> AbstractContextManager[None]:
    """Let several steps share a Ray cluster that the first of them would start."""
    if not resources.on_ray:
        return nullcontext()
    from scaleda.engines import ray_cluster

    return ray_cluster.shared()


def check_shared(
    resources: Resources, reads: Location | None = None, writes: Location | None = None
) -> None:
    """Refuse a published folder, or one to write in, that some of a cluster's nodes lack."""
    if not resources.on_ray:
        return
    from scaleda.engines import ray_cluster

    if reads and reads.is_local:
        ray_cluster.require_everywhere((reads / MANIFEST).path)
    if writes and writes.is_local:
        probe = writes / f".{uuid.uuid4().hex}.draft"
        probe.write(b"")
        try:
            ray_cluster.require_everywhere(probe.path)
        finally:
            probe.delete()


def with_any_gpus(resources: Resources) -> Resources:
    if resources.gpu:
        return resources
    if not resources.on_ray:
        return replace(resources, gpu=torch.cuda.is_available())
    from scaleda.engines import ray_cluster

    gpus = ray_cluster.count_gpus()
    return (
        replace(resources, engine="ray", workers=min(gpus, resources.workers), gpu=True)
        if gpus
        else resources
    )

"""One task for each shard, in this process or on Ray Data."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import TypeVar

import torch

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

"""One task for each shard, in this process or on Ray Data."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from scaleda.engines.resources import Resources

_T = TypeVar("_T")


def map_shards(task: Callable[[int, str], _T], shards: int, resources: Resources) -> Iterator[_T]:
    """`task(number, device)` for each shard, in any order."""
    if resources.on_ray:
        from scaleda.engines import ray_data

        return ray_data.map_shards(task, shards, resources)
    device = resources.local_device()
    return (task(number, device) for number in range(shards))

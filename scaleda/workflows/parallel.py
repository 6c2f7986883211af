"""Running work in this process or on Ray: a task for each shard, or a training."""

import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, TypeVar

from scaleda.integrations.resources import Resources
from scaleda.storage import home
from scaleda.storage.location import Location
from scaleda.storage.manifest import MANIFEST
from scaleda.threads import map_in_threads

if TYPE_CHECKING:
    from scaleda.training.checkpoint import Checkpoint
    from scaleda.training.loop import ProgressListener
    from scaleda.training.tuning import Tuner, TuningResult

_T = TypeVar("_T")


def map_shards(
    task: Callable[[int, str], _T], shards: int, resources: Resources, in_threads: bool = False
) -> Iterator[_T]:
    """`task(number, device)` for each shard, or other numbered piece of work, in any order.

    With `in_threads`, this process runs several tasks at once.
    """
    if resources.on_ray:
        from scaleda.integrations.ray.data import map_shards_on_ray

        return map_shards_on_ray(task, shards, resources)
    device = resources.local_device()
    return (map_in_threads if in_threads else map)(lambda n: task(n, device), range(shards))


def run_tuner(
    tuner: "Tuner", resources: Resources, listener: "ProgressListener"
) -> "tuple[TuningResult, Checkpoint]":
    """Tune and train. On Ray, the tuner needs a checkpoint that all nodes can reach."""
    if not resources.on_ray:
        from scaleda.training.distributed import Communicator

        return tuner.run(Communicator(resources.local_device()), listener)
    from scaleda.integrations.ray.train import train_on_ray

    check_shared_storage(resources, writes=tuner.checkpoint and tuner.checkpoint.parent)
    return train_on_ray(tuner, resources, listener)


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


@contextmanager
def scratch_folder(resources: Resources) -> Iterator[Location]:
    """A temporary folder. For Ray it lies in SCALEDA_HOME, which all workers must reach."""
    if resources.on_ray:
        with home.scratch() as folder:
            yield folder
    else:
        with tempfile.TemporaryDirectory() as path:
            yield Location.of(path)

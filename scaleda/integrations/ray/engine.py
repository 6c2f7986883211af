"""The engine whose workers are on a Ray cluster."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, TypeVar

from scaleda.engine import Engine
from scaleda.integrations.ray import cluster
from scaleda.integrations.ray.data import map_on_workers
from scaleda.storage import home
from scaleda.storage.location import Location
from scaleda.storage.manifest import MANIFEST

if TYPE_CHECKING:
    from scaleda.training.checkpoint import Checkpoint
    from scaleda.training.loop import ProgressListener
    from scaleda.training.tuning import Tuner, TuningResult

_T = TypeVar("_T")


@dataclass(frozen=True)
class RayEngine(Engine):
    """Ray Data maps over shards, and Ray Train trains. With `gpu`, each worker has one."""

    IS_LOCAL: ClassVar[bool] = False

    cpus_per_worker: int | None = None  # by default 1 on a cluster; an equal share of this machine

    @property
    def device(self) -> str:
        return "cpu"

    def map(
        self, task: Callable[[int, str], _T], count: int, in_threads: bool = False
    ) -> Iterator[_T]:
        with cluster.connect():
            workers = min(self.workers, count)
            bundle = cluster.reserve(workers, self.cpus_per_worker, self.gpu)
            yield from map_on_workers(task, count, workers, bundle)

    def train(
        self, tuner: "Tuner", listener: "ProgressListener"
    ) -> "tuple[TuningResult, Checkpoint]":
        """The workers hand their result back in the checkpoint, so there is always one."""
        from scaleda.integrations.ray.train import train_on_workers  # which imports PyTorch

        with cluster.connect(), self.scratch() as scratch:
            checkpoint = tuner.checkpoint or scratch / "checkpoint.safetensors"
            self.require_shared(writes=checkpoint.parent)
            bundle = cluster.reserve(self.workers, self.cpus_per_worker, self.gpu)
            tuner = replace(tuner, checkpoint=checkpoint)
            return train_on_workers(tuner, self.workers, bundle, listener)

    def session(self) -> AbstractContextManager[None]:
        return cluster.shared()

    def require_shared(self, reads: Location | None = None, writes: Location | None = None) -> None:
        if reads and reads.is_local:
            cluster.require_on_all_nodes((reads / MANIFEST).path)
        if writes and writes.is_local:
            probe = writes / f".{uuid.uuid4().hex}.draft"
            probe.write(b"")
            try:
                cluster.require_on_all_nodes(probe.path)
            finally:
                probe.delete()

    def scratch(self) -> AbstractContextManager[Location]:
        return home.scratch()

"""What each worker of Ray Train runs, and is told.

Ray's controller imports this module before it starts the workers, so PyTorch is imported late.
"""

import pickle
import uuid
from dataclasses import dataclass

import ray
import ray.train
from ray.train.backend import Backend, BackendConfig
from ray.train.collective import broadcast_from_rank_zero
from ray.util.queue import Queue

from scaleda.errors import ScaledaError
from scaleda.integrations.ray import cluster
from scaleda.storage.location import Location
from scaleda.training.allocator import collect_garbage_seldom, keep_freed_memory

STARTED = b"started"


@dataclass(frozen=True)
class WorkerConfig:
    """The training that the workers are to run, and how they reach the driver and each other."""

    tuner: "ray.ObjectRef[bytes]"
    progress: Queue  # of pickles, or the queue's process would have to import PyTorch
    error: Location  # where a worker leaves a mistake of the user's, which no restart can mend
    rendezvous: str | None  # a folder, if the workers are to meet through a file
    cpus: int


def work(arguments: dict[str, WorkerConfig]) -> None:
    """The training function of one worker."""
    config, context = arguments["config"], ray.train.get_context()
    if config.error.exists():
        return
    collect_garbage_seldom()
    import torch
    import torch.distributed as dist
    from ray.train.torch import get_device

    from scaleda.training.distributed import Communicator

    torch.set_num_threads(config.cpus)
    keep_freed_memory()
    device, tuner = get_device(), cluster.fetch(config.tuner)
    if config.rendezvous:
        dist.init_process_group(  # through a file whose name is new after each restart
            "nccl" if device.type == "cuda" else "gloo",
            f"{config.rendezvous}/{broadcast_from_rank_zero(uuid.uuid4().hex)}",
            rank=context.get_world_rank(),
            world_size=context.get_world_size(),
        )
    if context.get_world_rank() == 0:
        config.progress.put(STARTED)
    try:
        tuner.run(Communicator.current(device), lambda p: config.progress.put(pickle.dumps(p)))
    except ScaledaError as error:
        config.error.write(str(error).encode())
        raise


class _NoProcessGroup(Backend):
    share_cuda_visible_devices = True


class FileRendezvous(BackendConfig):
    """Leaves the process group to `work`: PyTorch's TCP rendezvous listens on every interface."""

    backend = "own"  # in place of gloo or nccl, which `TorchTrainer` would otherwise fill in

    @property
    def backend_cls(self) -> type[Backend]:
        return _NoProcessGroup

"""What each worker of Ray Train runs, and is told.

Ray's controller imports this module before it starts the workers, so PyTorch is imported late.
"""

import pickle
import uuid
from dataclasses import dataclass
from datetime import timedelta

import ray
import ray.train
from ray.train.backend import Backend, BackendConfig
from ray.train.collective import broadcast_from_rank_zero
from ray.util.queue import Queue

from scaleda.engine import Engine
from scaleda.errors import ScaledaError
from scaleda.garbage import collect_garbage_seldom
from scaleda.integrations.ray import cluster
from scaleda.storage.location import Location

STARTED = b"started"
# Workers wait while the first one makes the first weights. This is Ray Train's own limit, and
# gloo's, but NCCL's is 10 minutes.
_TIMEOUT = timedelta(minutes=30)


@dataclass(frozen=True)
class WorkerConfig:
    """The training that the workers are to run, and how they reach the driver and each other."""

    tuner: "ray.ObjectRef[bytes]"
    progress: Queue  # of pickles, or the queue's process would have to import PyTorch
    error: Location  # where a worker leaves a mistake of the user's, which no restart can mend
    rendezvous: str | None  # a folder, if the workers are to meet through a file
    cpus: int
    gpu: bool


def work(arguments: dict[str, WorkerConfig]) -> None:
    """The training function of one worker."""
    config, context = arguments["config"], ray.train.get_context()
    if config.error.exists():
        return
    collect_garbage_seldom()
    import torch

    from scaleda.training.distributed import Communicator

    torch.set_num_threads(config.cpus)
    tuner = cluster.fetch(config.tuner)
    try:
        device = join(config)
        if context.get_world_rank() == 0:
            config.progress.put(STARTED)
        tuner.run(Communicator.current(device), lambda p: config.progress.put(pickle.dumps(p)))
    except ScaledaError as error:
        config.error.write(str(error).encode())
        raise


def join(config: WorkerConfig) -> str:
    """Take this worker's device, meet the others if Ray has not seen to it, and name the device."""
    import torch
    import torch.distributed as dist
    from ray.train.torch import get_device

    device = Engine(config.gpu).device
    if config.gpu:  # a worker sees the GPUs of all the workers on its node
        torch.cuda.set_device(device := str(get_device()))
    if config.rendezvous:
        dist.init_process_group(  # through a file whose name is new after each restart
            "nccl" if config.gpu else "gloo",
            f"{config.rendezvous}/{broadcast_from_rank_zero(uuid.uuid4().hex)}",
            _TIMEOUT,
            rank=ray.train.get_context().get_world_rank(),
            world_size=ray.train.get_context().get_world_size(),
        )
    return device


class _NoProcessGroup(Backend):
    share_cuda_visible_devices = True


class FileRendezvous(BackendConfig):
    """Leaves the process group to `work`: PyTorch's TCP rendezvous listens on every interface."""

    backend = "own"  # in place of gloo or nccl, which `TorchTrainer` would otherwise fill in

    @property
    def backend_cls(self) -> type[Backend]:
        return _NoProcessGroup

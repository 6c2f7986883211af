"""The training loop on the workers of Ray Train's `TorchTrainer`."""

import logging
import pickle
import sys
import tempfile
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from scaleda.integrations.ray import cluster

# isort: split
import ray
import ray.train
import torch
import torch.distributed as dist
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.util.queue import Queue

from scaleda.errors import ScaledaError
from scaleda.integrations.resources import Resources
from scaleda.training.checkpoint import Checkpoint
from scaleda.training.distributed import Communicator
from scaleda.training.job import Progress, TrainingJob
from scaleda.training.loop import ProgressListener, Trainer

log = logging.getLogger(__name__)
_RESTARTS = 3


def train_on_ray(job: TrainingJob, resources: Resources, listener: ProgressListener) -> Checkpoint:
    """Train until the job's checkpoint is the finished one. Lost workers resume from the last."""
    assert job.checkpoint is not None
    with cluster.connect(), redirect_stdout(sys.stderr):  # where Ray tells of a dead node
        for restarts in range(_RESTARTS + 1):
            bundle = cluster.reserve(resources, resources.workers, after_loss=restarts > 0)
            try:
                _attempt(job, resources.workers, bundle, listener)
                break
            except ray.train.TrainingFailedError as error:
                if restarts == _RESTARTS:
                    raise
                log.warning(
                    "A worker failed; resuming from the last checkpoint. %s", str(error)[-300:]
                )
    return Checkpoint.read(job.checkpoint)


def _attempt(
    job: TrainingJob, workers: int, bundle: dict[str, float], listener: ProgressListener
) -> None:
    assert job.checkpoint is not None
    messages = Queue(actor_options={"num_cpus": 0, "scheduling_strategy": cluster.here()})
    with tempfile.TemporaryDirectory() as scratch:
        rendezvous = Path(scratch, "meeting").as_uri() if cluster.is_embedded() else None
        trainer = TorchTrainer(
            _work,
            train_loop_config={
                "job": ray.put(job),
                "news": messages,
                "meeting": rendezvous,
                "cpus": bundle["CPU"],
            },
            torch_config=_FileRendezvous() if rendezvous else TorchConfig(),
            scaling_config=ray.train.ScalingConfig(
                num_workers=workers, use_gpu="GPU" in bundle, resources_per_worker=bundle
            ),
            # A new name each time: under an old one Ray would resume a state of its own.
            run_config=ray.train.RunConfig(
                f"ray-{uuid.uuid4().hex[:8]}", job.checkpoint.parent.uri
            ),
        )
        with _relayed(messages, listener):
            trainer.fit()


@contextmanager
def _relayed(messages: Queue, listener: ProgressListener) -> Iterator[None]:
    """Pass the workers' progress on, and raise their `ScaledaError` instead of Ray's own."""

    def relay() -> list[ScaledaError]:
        errors = []
        for message in map(pickle.loads, iter(messages.get, None)):
            if isinstance(message, Progress):
                listener(message)
            else:
                errors.append(message)
        return errors

    with ThreadPoolExecutor(1) as pool:
        relayed = pool.submit(relay)
        try:
            yield
        finally:
            messages.put(None)
            errors = relayed.result()
            messages.shutdown(force=True)
            if errors:
                raise errors[0] from None


def _work(config: dict[str, Any]) -> None:
    context, device, messages = ray.train.get_context(), get_device(), config["news"]
    torch.set_num_threads(int(config["cpus"]))
    if config["meeting"]:
        dist.init_process_group(
            "nccl" if device.type == "cuda" else "gloo",
            config["meeting"],
            rank=context.get_world_rank(),
            world_size=context.get_world_size(),
        )

    def send(message: Progress | ScaledaError) -> None:
        messages.put(pickle.dumps(message))  # as bytes, or the queue's process would import PyTorch

    try:
        Trainer(ray.get(config["job"]), Communicator.current(device), send).run()
    except ScaledaError as error:
        send(error)
        raise


class _NoProcessGroup(Backend):
    share_cuda_visible_devices = True


class _FileRendezvous(TorchConfig):
    """Leaves the process group to `_work`: PyTorch's TCP rendezvous listens on every interface."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _NoProcessGroup

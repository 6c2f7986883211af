"""The training loop on the workers of Ray Train's `TorchTrainer`."""

import logging
import pickle
import sys
import tempfile
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import ray
import ray.train
import torch
import torch.distributed as dist
from ray.train.backend import Backend
from ray.train.collective import broadcast_from_rank_zero
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.util.queue import Queue

from scaleda.errors import ScaledaError
from scaleda.integrations.ray import cluster
from scaleda.integrations.resources import Resources
from scaleda.storage.location import Location
from scaleda.storage.output import SHARE_STORAGE
from scaleda.training.allocator import keep_freed_memory
from scaleda.training.checkpoint import Checkpoint
from scaleda.training.distributed import Communicator
from scaleda.training.loop import ProgressListener
from scaleda.training.tuning import RESULT_FILE, Tuner, TuningResult

log = logging.getLogger(__name__)
_RESTARTS, _STARTED = 3, b"started"


@dataclass(frozen=True)
class _WorkerConfig:
    tuner: "ray.ObjectRef[bytes]"
    progress: Queue  # of pickles, or the queue's process would have to import PyTorch
    error: Location  # where a worker leaves a mistake of the user's, which no restart can mend
    rendezvous: str | None  # a folder, if the workers are to meet through a file
    cpus: int


def train_on_ray(
    tuner: Tuner, resources: Resources, listener: ProgressListener
) -> tuple[TuningResult, Checkpoint]:
    """Tune and train. If a worker is lost, Ray restarts them all from the checkpoint."""
    assert tuner.checkpoint is not None
    folder = tuner.checkpoint.parent
    name = f"ray-{uuid.uuid4().hex[:8]}"  # under an old name Ray would resume a state of its own
    with (
        cluster.connect(),
        redirect_stdout(sys.stderr),  # where Ray tells of a dead node
        tempfile.TemporaryDirectory() as scratch,
    ):
        bundle = cluster.reserve(resources, resources.workers)
        config = _WorkerConfig(
            cluster.share(tuner),
            Queue(actor_options={"num_cpus": 0, "scheduling_strategy": cluster.on_this_node()}),
            folder / f"{name}.error",
            Path(scratch).as_uri() if cluster.is_embedded() else None,
            int(bundle["CPU"]),
        )
        failures = ray.train.FailureConfig(_RESTARTS, controller_failure_limit=1)  # type: ignore[call-arg]
        trainer = TorchTrainer(
            _work,
            train_loop_config={"config": config},
            torch_config=_FileRendezvous() if config.rendezvous else TorchConfig(),
            scaling_config=ray.train.ScalingConfig(
                num_workers=resources.workers, use_gpu="GPU" in bundle, resources_per_worker=bundle
            ),
            run_config=ray.train.RunConfig(name, folder.uri, failure_config=failures),
        )
        try:
            with _relayed(config.progress, listener):
                trainer.fit()
        except ray.train.ControllerError as error:
            cluster.require_room(bundle, resources.workers, wait=False)
            cause = f"Ray could not start the workers: {error.controller_failure}"
            raise ScaledaError(cause) from None
    if config.error.exists():
        raise ScaledaError(config.error.read().decode())
    if not (folder / RESULT_FILE).exists():
        raise ScaledaError(
            f"This machine does not see what the workers wrote to {folder}. {SHARE_STORAGE}"
        )
    return TuningResult.model_validate_json((folder / RESULT_FILE).read()), Checkpoint.read(
        tuner.checkpoint
    )


@contextmanager
def _relayed(progress: Queue, listener: ProgressListener) -> Iterator[None]:
    """Pass the workers' progress on to the `listener`, in a thread."""

    def relay() -> None:
        for number, message in enumerate(iter(progress.get, None)):
            if message != _STARTED:
                listener(pickle.loads(message))
            elif number:
                log.warning("A worker failed, so training resumes from the last checkpoint.")

    with ThreadPoolExecutor(1) as pool:
        relayed = pool.submit(relay)
        try:
            yield
        finally:
            progress.put(None)
            relayed.result()
            progress.shutdown(force=True)


def _work(arguments: dict[str, _WorkerConfig]) -> None:
    config, context, device = arguments["config"], ray.train.get_context(), get_device()
    if config.error.exists():
        return
    torch.set_num_threads(config.cpus)
    keep_freed_memory()
    if config.rendezvous:
        dist.init_process_group(  # through a file whose name is new after each restart
            "nccl" if device.type == "cuda" else "gloo",
            f"{config.rendezvous}/{broadcast_from_rank_zero(uuid.uuid4().hex)}",
            rank=context.get_world_rank(),
            world_size=context.get_world_size(),
        )
    if context.get_world_rank() == 0:
        config.progress.put(_STARTED)
    try:
        comm = Communicator.current(device)
        cluster.fetch(config.tuner).run(comm, lambda p: config.progress.put(pickle.dumps(p)))
    except ScaledaError as error:
        config.error.write(str(error).encode())
        raise


class _NoProcessGroup(Backend):
    share_cuda_visible_devices = True


class _FileRendezvous(TorchConfig):
    """Leaves the process group to `_work`: PyTorch's TCP rendezvous listens on every interface."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _NoProcessGroup

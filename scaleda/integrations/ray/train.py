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
from typing import cast

import ray
import ray.train
from ray.train.torch import TorchConfig, TorchTrainer
from ray.util.queue import Queue

from scaleda.errors import ScaledaError
from scaleda.integrations.ray import cluster
from scaleda.integrations.ray.worker import STARTED, FileRendezvous, WorkerConfig, work
from scaleda.storage.output import SHARE_STORAGE
from scaleda.training.checkpoint import Checkpoint
from scaleda.training.loop import ProgressListener
from scaleda.training.tuning import RESULT_FILE, Tuner, TuningResult

log = logging.getLogger(__name__)
_RESTARTS = 3


def train_on_workers(
    tuner: Tuner, workers: int, bundle: dict[str, float], listener: ProgressListener
) -> tuple[TuningResult, Checkpoint]:
    """Tune and train. If a worker is lost, Ray restarts them all from the checkpoint."""
    assert tuner.checkpoint is not None
    folder = tuner.checkpoint.parent
    name = f"ray-{uuid.uuid4().hex[:8]}"  # under an old name Ray would resume a state of its own
    with (
        redirect_stdout(sys.stderr),  # where Ray tells of a dead node
        tempfile.TemporaryDirectory() as scratch,
    ):
        config = WorkerConfig(
            cluster.share(tuner),
            Queue(actor_options={"num_cpus": 0, "scheduling_strategy": cluster.on_this_node()}),
            folder / f"{name}.error",
            Path(scratch).as_uri() if cluster.is_embedded() else None,
            int(bundle["CPU"]),
            "GPU" in bundle,
        )
        failures = ray.train.FailureConfig(_RESTARTS, controller_failure_limit=1)  # type: ignore[call-arg]
        trainer = TorchTrainer(
            work,
            train_loop_config={"config": config},
            torch_config=cast(TorchConfig, FileRendezvous()) if config.rendezvous else None,
            scaling_config=ray.train.ScalingConfig(
                num_workers=workers, use_gpu="GPU" in bundle, resources_per_worker=bundle
            ),
            run_config=ray.train.RunConfig(name, folder.uri, failure_config=failures),
        )
        try:
            with _relayed(config.progress, listener):
                trainer.fit()
        except ray.train.ControllerError as error:
            cluster.require_room(bundle, workers, wait=False)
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
            if message != STARTED:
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

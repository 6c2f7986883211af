"""What two real processes over gloo are told to do."""

from contextlib import suppress
from unittest import mock

import torch
import torch.distributed as dist

from scaleda.training.distributed import Communicator
from scaleda.training.loop import Trainer


def join(meeting, rank):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", meeting, rank=rank, world_size=2)


def as_on_two_machines(work, job):
    """There, the path of the first worker's shared memory leads to some other file, or none."""
    with mock.patch("os.readlink", return_value="/var/log/other"):
        return work(job)


def train(job):
    last = Trainer(job, Communicator.current()).run()
    return last.state, {name: value.numpy() for name, value in last.model.items()}


def train_in_small_buckets(job):
    with mock.patch("scaleda.training.buckets.BUCKET_BYTES", 2000):
        return train(job)


def train_until(job, epochs, batches=None):
    """Train, and stop all workers in the first step that comes after so many epochs."""
    trainer = Trainer(job, Communicator.current(), batches=batches)
    step, done = trainer.step, []

    def stop_or_step(batch, share):
        if sum(share == 0 for share in [*done, share]) - 1 + share >= epochs:
            raise InterruptedError
        done.append(share)
        step(batch, share)

    with mock.patch.object(trainer, "step", stop_or_step), suppress(InterruptedError):
        trainer.run()

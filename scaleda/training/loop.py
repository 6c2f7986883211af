"""The training loop. Every worker runs it whole, and all hold the same weights after an epoch."""

import time
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor

from scaleda.errors import ScaledaError
from scaleda.models.base import StepContext, TopicModel
from scaleda.ops.module import as_tensors
from scaleda.training.batches import WorkerBatches
from scaleda.training.checkpoint import Checkpoint, TrainingState, Weights
from scaleda.training.distributed import Communicator
from scaleda.training.feed import Feed
from scaleda.training.job import Progress, TrainingJob
from scaleda.training.optimiser import Gradient, Optimiser
from scaleda.training.timer import SharedTimer

ProgressListener = Callable[[Progress], None]
PROGRESS_SECONDS = 0.25


class Trainer:
    """Fits with validation groups set aside, then once more with them if `refit` asks for it."""

    def __init__(
        self,
        job: TrainingJob,
        comm: Communicator,
        listener: ProgressListener = lambda progress: None,
        batches: WorkerBatches | None = None,
    ) -> None:
        self._job, self._settings, self._comm, self._listener = job, job.settings, comm, listener
        self._batches = batches or WorkerBatches(job, comm)
        self._timer = SharedTimer(job.settings.checkpoint_seconds, comm)
        self._reported_at = time.monotonic()
        self._best: Weights = {}  # on the first worker alone
        self._state = TrainingState()
        if job.checkpoint and job.checkpoint.exists():
            self._resume(Checkpoint.read(job.checkpoint))
        else:
            self._start()

    def run(self) -> Checkpoint:
        """Train to the end, and return the finished checkpoint."""
        while not self._state.is_finished:
            metrics = {"loss": self.train_epoch()}
            if not self._state.refit:
                self._validate_and_record(metrics)
            self._report(0.0, metrics)
            if self._is_fit_over():
                self._end_fit()
            self._save()
        return self._checkpoint()

    def _start(self) -> None:
        self.model = self._job.build_trainable()
        if self._comm.rank == 0:
            self._initialise()
        self._comm.broadcast_weights(self.model)
        self._move_to_device()

    @torch.no_grad()
    def _initialise(self) -> None:
        job, settings, warm = self._job, self._settings, self._job.warm_start
        sample = self._batches.sample(job.training(self._state.refit))
        if not len(sample):
            raise ScaledaError("No group is left to train on. Set validation=0 and holdout=false.")
        sample = warm.add_parent_topics(sample) if warm else sample
        self.model.initialise(sample, job.source.featuriser.vocabulary, settings.seed)
        if warm and warm.keeps_weights and isinstance(self.model, TopicModel):
            # Weights that have seen the validation groups wait for the refit, if there is one.
            would_leak = warm.trained_on.low < settings.validation and not self._state.refit
            if not (would_leak and settings.refit):
                self.model.inherit(warm.network, warm.maps)

    def _resume(self, checkpoint: Checkpoint) -> None:
        self._state = checkpoint.state
        self._best = checkpoint.best if self._comm.rank == 0 else {}
        self.model = self._job.build_trainable()
        self.model.load_state_dict(checkpoint.model)
        self._move_to_device()
        for name, value in checkpoint.optimiser.items():
            self._optimiser.state[name].copy_(value)  # where it is shared, all write the same

    def _move_to_device(self) -> None:
        ops = self._comm.ops
        self._optimiser = Optimiser(self.model.to(ops).train(), self._settings, self._comm)
        self._feed = Feed(self.model, self._batches, self._job.training(self._state.refit))
        self._loss_sum = ops.full((), self._state.loss_sum)
        self._is_finite = ops.full((), True).bool()

    def steps(self) -> Iterator[tuple[Any, float]]:
        """The rest of the epoch's batches on the device, each with the share that came before."""
        state = self._state
        return self._feed.training(
            state.epoch, state.step_in_epoch, map(self._seed, count(state.step))
        )

    def _seed(self, step: int) -> int:
        return int(np.random.SeedSequence([self._settings.seed, step]).generate_state(1)[0])

    def gradient(self, batch: Any, progress: float) -> Gradient:
        """The gradient of the next step, of whose global batch `batch` is this worker's share."""
        context = StepContext(self._seed(self._state.step), progress, self._comm.all_reduce_sum)
        return self._optimiser.gradient(self.model.loss(batch, context))

    def step(self, batch: Any, done: float) -> None:
        """Take the next of the `steps`. A GPU is not waited for."""
        state = self._state
        progress = (state.epoch + done) / self._settings.epochs
        gradient = self.gradient(batch, progress)
        self._is_finite &= gradient.is_finite()
        if self._comm.device.type == "cpu":
            self._check_finite()
        state.step, state.step_in_epoch = state.step + 1, state.step_in_epoch + 1
        self._optimiser.update(gradient, state.step, scale=1 - progress)
        self._loss_sum += gradient.loss

    def train_epoch(self) -> float:
        """Train for the rest of the present epoch, and return its mean loss."""
        state = self._state
        self.model.train()
        for batch, done in self.steps():
            self.step(batch, done)
            if time.monotonic() - self._reported_at >= PROGRESS_SECONDS:
                self._report(done, {})
            if self._job.checkpoint and self._timer.is_due():
                self._optimiser.synchronise()
                self._save()
        self._check_finite()
        self._optimiser.synchronise()
        loss = float(self._loss_sum) / state.step_in_epoch
        state.epoch, state.step_in_epoch = state.epoch + 1, 0
        self._loss_sum.zero_()
        return loss

    def _check_finite(self) -> None:
        if not self._is_finite:
            raise ScaledaError(
                f"The loss or its gradient stopped being finite in epoch {self._state.epoch + 1}, "
                "so training stopped; the last checkpoint is from before that. Try a lower "
                "learning_rate or word_learning_rate."
            )

    def _validate_and_record(self, metrics: dict[str, float]) -> None:
        """Validate, and keep the weights unless earlier ones were clearly better."""
        state = self._state
        if self._settings.validation:
            metrics |= {f"validation_{name}": value for name, value in self._validate().items()}
        state.history = [*state.history, metrics]
        scores = [epoch.get("validation_score", 0.0) for epoch in state.history]
        if scores[-1] >= max(scores) - self._settings.tolerance:
            state.best_epoch = state.epoch
            if self._settings.validation and self._comm.rank == 0:
                self._best = {}  # never two copies at once
                self._best = {name: v.clone() for name, v in self._weights().items()}

    @torch.no_grad()
    def _validate(self) -> dict[str, float]:
        self.model.train(False)
        totals: dict[str, Tensor] = {}
        for batch in self._feed.validation(self._job.validation):
            for name, value in self.model.validation_sums(batch).items():
                totals[name] = totals.get(name, 0) + value.double()
        if not totals:
            raise ScaledaError("No group fell to validation. Raise `validation`, or set it to 0.")
        return self.model.validation_metrics(
            {name: self._comm.all_reduce_sum(v).cpu() for name, v in totals.items()}
        )

    def _is_fit_over(self) -> bool:
        state = self._state
        assert state.best_epoch is not None
        if state.refit:
            return state.epoch == state.best_epoch
        return (
            state.epoch == self._settings.epochs
            or state.epoch - state.best_epoch >= self._settings.patience
        )

    def _end_fit(self) -> None:
        state = self._state
        if self._settings.refit and self._settings.validation and not state.refit:
            state.refit, state.earlier_steps, state.epoch, state.step = True, state.step, 0, 0
            self._start()
            return
        if self._settings.validation and not state.refit:
            if self._best:
                self.model.load_state_dict(self._best)
            self._best = {}
            self._comm.broadcast_weights(self.model)
        state.is_finished = True

    def _weights(self) -> Weights:
        return as_tensors(self.model.state_dict())

    def _checkpoint(self) -> Checkpoint:
        self._state.loss_sum = float(self._loss_sum)
        optimiser = {} if self._state.is_finished else self._optimiser.state
        return Checkpoint(self._state, self._weights(), optimiser, self._best)

    def _save(self) -> None:
        if self._job.checkpoint and self._comm.rank == 0:
            self._check_finite()
            self._checkpoint().write(self._job.checkpoint)
        self._timer.restart()

    def _report(self, done: float, metrics: dict[str, float]) -> None:
        state = self._state
        if self._comm.rank == 0:
            epochs = state.best_epoch if state.refit and state.best_epoch else self._settings.epochs
            step = state.earlier_steps + state.step
            self._listener(
                Progress(
                    refit=state.refit,
                    epochs_done=state.epoch + done,
                    epochs=epochs,
                    step=step,
                    metrics=metrics,
                )
            )
        self._reported_at = time.monotonic()

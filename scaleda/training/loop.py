"""The training loop. Every worker runs it whole, and all hold the same weights throughout."""

import time
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from scaleda.data.batch import Batch
from scaleda.errors import ScaledaError
from scaleda.models.protocol import Context
from scaleda.training.allocator import keep_freed_memory
from scaleda.training.batches import Batches
from scaleda.training.checkpoint import Checkpoint, Position, Weights
from scaleda.training.job import Job, Progress
from scaleda.training.optimiser import Gradient, Optimiser
from scaleda.training.ranks import Ranks

Listener = Callable[[Progress], None]
_PROGRESS_SECONDS = 0.25
_GPU_CHECK_STEPS = 100  # a look at the loss makes the host wait for the GPU


class Trainer:
    """Fits with validation groups set aside, then once more with them if `refit` asks for it."""

    def __init__(self, job: Job, ranks: Ranks, listener: Listener = lambda progress: None) -> None:
        self._job, self._settings, self._ranks, self._listener = job, job.settings, ranks, listener
        self._batches = Batches(job, ranks)
        keep_freed_memory()
        self._saved_at = self._told_at = time.monotonic()
        self._best: Weights = {}  # on the first worker alone
        self._at = Position()
        if job.checkpoint and job.checkpoint.exists():
            self._resume(Checkpoint.read(job.checkpoint))
        else:
            self._start()

    def run(self) -> Checkpoint:
        while not self._at.is_finished:
            metrics = {"loss": self.train_epoch()}
            if not self._at.refit:
                self._note(metrics)
            self._tell(0.0, metrics)
            if self._is_fit_over():
                self._end_fit()
            self._save()
        return self._checkpoint()

    def _start(self) -> None:
        self.model = self._job.build_model()
        if self._ranks.rank == 0:
            self._initialise()
        self._ranks.agree(self.model)
        self._place()

    @torch.no_grad()
    def _initialise(self) -> None:
        job, settings, warm = self._job, self._settings, self._job.warm_start
        sample = self._batches.sample(job.training(self._at.refit))
        sample = warm.advise(sample) if warm else sample
        self.model.initialise(sample, job.source.featuriser.vocabulary, settings.seed)
        if warm and warm.keeps_weights:
            # Weights that have seen the validation groups wait for the refit, if there is one.
            would_leak = warm.trained_on.low < settings.validation and not self._at.refit
            if not (would_leak and settings.refit):
                warm.transplant(self.model)

    def _resume(self, checkpoint: Checkpoint) -> None:
        self._at = checkpoint.position
        self._best = checkpoint.best if self._ranks.rank == 0 else {}
        self.model = self._job.build_model()
        self.model.load_state_dict(checkpoint.model)
        self._place()
        for name, value in checkpoint.optimiser.items():
            self._optimiser.state[name].copy_(value)  # where it is shared, all write the same

    def _place(self) -> None:
        device = self._ranks.device
        self._optimiser = Optimiser(self.model.to(device), self._settings, self._ranks)
        self._loss_sum = torch.tensor(self._at.loss_sum, device=device)
        self._is_finite = torch.tensor(True, device=device)

    def gradient(self, batch: Batch, progress: float) -> Gradient:
        """The gradient of the next step, of whose global batch `batch` is this worker's share."""
        seed = int(
            np.random.SeedSequence([self._settings.seed, self._at.step]).generate_state(1)[0]
        )
        device = self._ranks.device.type
        is_mixed = device == "cuda" and self.model.MIXED_PRECISION
        with torch.autocast(device, torch.bfloat16, enabled=is_mixed):
            loss = self.model.loss(batch, Context(seed, progress, self._ranks.total))
        return self._optimiser.gradient(loss)

    def train_epoch(self) -> float:
        at = self._at
        self.model.train()
        for batch, done in self._batches.epoch(
            self._job.training(at.refit), at.epoch, at.step_in_epoch
        ):
            progress = (at.epoch + done) / self._settings.epochs
            gradient = self.gradient(batch, progress)
            self._is_finite &= gradient.is_finite()
            if self._ranks.device.type == "cpu" or at.step % _GPU_CHECK_STEPS == 0:
                self._check()
            at.step, at.step_in_epoch = at.step + 1, at.step_in_epoch + 1
            self._optimiser.update(gradient, at.step, scale=1 - progress)
            self._loss_sum += gradient.loss
            if time.monotonic() - self._told_at >= _PROGRESS_SECONDS:
                self._tell(done, {})
            if time.monotonic() - self._saved_at >= self._settings.checkpoint_seconds:
                self._save()
        self._check()
        loss = float(self._loss_sum) / at.step_in_epoch
        at.epoch, at.step_in_epoch = at.epoch + 1, 0
        self._loss_sum.zero_()
        return loss

    def _check(self) -> None:
        if not self._is_finite:
            raise ScaledaError(
                f"The loss or its gradient stopped being finite in epoch {self._at.epoch + 1}, so "
                "training stopped; the last checkpoint is from before that. Try a lower "
                "learning_rate or word_learning_rate."
            )

    def _note(self, metrics: dict[str, float]) -> None:
        """Validate, and keep the weights unless earlier ones were clearly better."""
        at = self._at
        if self._settings.validation:
            metrics |= {f"validation_{name}": value for name, value in self._validate().items()}
        at.history = [*at.history, metrics]
        scores = [epoch.get("validation_score", 0.0) for epoch in at.history]
        if scores[-1] >= max(scores) - self._settings.tolerance:
            at.best_epoch = at.epoch
            if self._settings.validation and self._ranks.rank == 0:
                self._best = {}  # never two copies at once
                self._best = {name: v.clone() for name, v in self.model.state_dict().items()}

    @torch.no_grad()
    def _validate(self) -> dict[str, float]:
        self.model.eval()
        totals: dict[str, Tensor] = {}
        for batch, _ in self._batches.epoch(self._job.validation, 0):
            for name, value in self.model.tally(batch).items():
                totals[name] = totals.get(name, 0) + value.double()
        if not totals:
            raise ScaledaError("No group fell to validation. Raise `validation`, or set it to 0.")
        return self.model.judge({name: self._ranks.total(v).cpu() for name, v in totals.items()})

    def _is_fit_over(self) -> bool:
        at = self._at
        assert at.best_epoch is not None
        if at.refit:
            return at.epoch == at.best_epoch
        return (
            at.epoch == self._settings.epochs or at.epoch - at.best_epoch >= self._settings.patience
        )

    def _end_fit(self) -> None:
        at = self._at
        if self._settings.refit and self._settings.validation and not at.refit:
            at.refit, at.earlier_steps, at.epoch, at.step = True, at.step, 0, 0
            self._start()
            return
        if self._settings.validation and not at.refit:
            if self._best:
                self.model.load_state_dict(self._best)
            self._best = {}
            self._ranks.agree(self.model)
        at.is_finished = True

    def _checkpoint(self) -> Checkpoint:
        self._at.loss_sum = float(self._loss_sum)
        optimiser = {} if self._at.is_finished else self._optimiser.state
        return Checkpoint(self._at, self.model.state_dict(), optimiser, self._best)

    def _save(self) -> None:
        if self._job.checkpoint and self._ranks.rank == 0:
            self._check()
            self._checkpoint().write(self._job.checkpoint)
        self._saved_at = time.monotonic()

    def _tell(self, done: float, metrics: dict[str, float]) -> None:
        at = self._at
        if self._ranks.rank == 0:
            epochs = at.best_epoch if at.refit and at.best_epoch else self._settings.epochs
            step = at.earlier_steps + at.step
            self._listener(
                Progress(
                    refit=at.refit,
                    epochs_done=at.epoch + done,
                    epochs=epochs,
                    step=step,
                    metrics=metrics,
                )
            )
        self._told_at = time.monotonic()

"""The description of a training run that each worker gets, and the progress that it reports."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from scaleda.batching.batch import Batch
from scaleda.batching.plan import BatchPlan
from scaleda.batching.sample import draw_sample, plan_steps
from scaleda.batching.source import DataSource
from scaleda.dataset.splits import Split, training_split
from scaleda.dataset.stats import DatasetStats
from scaleda.models.base import ModelSpec, TopicModel, Trainable
from scaleda.records import Record
from scaleda.storage.location import Location
from scaleda.training.settings import TrainingSettings
from scaleda.training.warm_start import WarmStart


@dataclass(frozen=True)
class TrainingJob:
    """The data, model and settings of one training run."""

    source: DataSource
    model: ModelSpec
    model_settings: Record
    settings: TrainingSettings
    warm_start: WarmStart | None = None
    checkpoint: Location | None = None  # a file that every worker can reach
    wrap: Callable[[Any], Trainable] | None = None  # gives what trains in the model's place
    # Given this, it trains on a sample in memory, to which the function adds labels and rows.
    add_labels: "Callable[[TrainingJob, Batch], Batch] | None" = None

    @property
    def stats(self) -> DatasetStats:
        """The sizes and labels of the data."""
        return self.source.featuriser.stats

    @property
    def validation(self) -> Split:
        """The groups that choose the best epoch."""
        return Split(high=self.settings.validation)

    def training(self, refit: bool) -> Split:
        """The groups to train on. The refit adds the validation groups."""
        top = training_split(self.settings.holdout).high
        return Split(low=0 if refit else self.settings.validation, high=top)

    def seen(self, refit: bool) -> Split:
        """The groups that the weights have learned from, in this training or in one before."""
        splits = [self.training(refit)]
        if self.warm_start and self.warm_start.keeps_weights:
            splits.append(self.warm_start.trained_on)
        return Split(
            low=min(split.low for split in splits), high=max(split.high for split in splits)
        )

    @property
    def uses_unlabelled(self) -> bool:
        """Whether groups without a label take part in training."""
        has_targets = self.source.featuriser.soft_targets > 0
        return has_targets or self.model.uses_unlabelled(self.model_settings, self.stats)

    def plan(self, split: Split) -> BatchPlan:
        """The steps of training on a split."""
        labelled, max_words = self._labelled, getattr(self.model_settings, "max_words", 0)
        return plan_steps(self.source, split, self.settings.batch_items, labelled, max_words)

    def sample(self, split: Split, share: float = 1.0, labelled: bool | None = None) -> Batch:
        """A random batch of the groups that it trains on, or of those `labelled` or not."""
        labelled = self._labelled if labelled is None else labelled
        return draw_sample(self.source, split, self.settings.seed, share, labelled)

    @property
    def _labelled(self) -> bool | None:
        return None if self.uses_unlabelled else True

    def build_model(self) -> TopicModel:
        """A new model, whose random weights depend on the job's seed alone."""
        return self.model.create(self.model_settings, self.stats, self.settings.seed)

    def build_trainable(self) -> Trainable:
        """A new model, inside whatever fine-tunes or teaches it."""
        return self.wrap(self.build_model()) if self.wrap else self.build_model()


class Progress(Record):
    """How far training has come, for progress bars and for MLflow."""

    refit: bool
    finetune: bool = False  # the pretrained networks are being trained
    epochs_done: float
    epochs: int
    step: int  # counted through both fits
    metrics: dict[str, float] = Field({})  # only at the end of an epoch

"""The description of a training run that each worker gets, and the progress that it reports."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pydantic import Field

from scaleda.arrays.dense import Array, contiguous, to_mask
from scaleda.batching.plan import BatchPlan
from scaleda.batching.source import DataSource
from scaleda.dataset.splits import EVERYTHING, HOLDOUT, Split
from scaleda.dataset.stats import DatasetStats
from scaleda.models.base import TopicModel, Trainable
from scaleda.models.spreading.batches import Spreading
from scaleda.records import Record
from scaleda.storage.location import Location
from scaleda.training.settings import TrainingSettings
from scaleda.training.warm_start import WarmStart


@dataclass(frozen=True)
class TrainingJob:
    """The data, model and settings of one training run."""

    source: DataSource
    stats: DatasetStats
    model_class: type[TopicModel]
    model_settings: Record
    settings: TrainingSettings
    warm_start: WarmStart | None = None
    checkpoint: Location | None = None  # a file that every worker can reach
    wrap: Callable[[Any], Trainable] | None = None  # gives what trains in the model's place
    spreading: Spreading | None = None

    @property
    def adds_labels(self) -> bool:
        """Whether it trains on a sample in memory, which gets more labels than the data has."""
        return bool(self.spreading) or self.source.examples is not None

    @property
    def validation(self) -> Split:
        """The groups that choose the best epoch."""
        return Split(high=self.settings.validation)

    def training(self, refit: bool) -> Split:
        """The groups to train on. The refit adds the validation groups."""
        top = HOLDOUT.low if self.settings.holdout else EVERYTHING.high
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
        is_taught = self.source.featuriser.teacher_width > 0
        return is_taught or self.model_class.uses_unlabelled(self.model_settings, self.stats)

    def plan(
        self, split: Split, budget: int | None = None, labelled: bool | None = None
    ) -> BatchPlan:
        """The steps of training or, with a `budget`, random samples of that size.

        `labelled` keeps only the groups with, or only those without, a label.
        """
        unit = "words" if self.stats.words_are_items else "rows"
        max_words = 0 if budget else self.model_class.max_words(self.model_settings)
        if labelled is None and not self.uses_unlabelled:
            labelled = True

        def select(index: pa.Table) -> Array:
            labels = contiguous(self.source.label_files.join(index)["label"])
            return to_mask(labels.is_valid() if labelled else labels.is_null())

        # An index does not tell which groups have items that a file labels.
        can_select = labelled is not None and not self.stats.labelled_items
        budget = budget or self.settings.batch_items
        return BatchPlan(
            self.source.dataset, split, budget, unit, max_words, select if can_select else None
        )

    def build_model(self) -> TopicModel:
        """A new model, whose random weights depend on the job's seed alone."""
        return self.model_class.create(self.model_settings, self.stats, self.settings.seed)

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

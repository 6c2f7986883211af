"""What a worker is told to do, and what it tells of its work."""

from dataclasses import dataclass

import torch
from pydantic import Field

from scaleda.data.plan import Plan
from scaleda.data.source import Source
from scaleda.data.splits import EVERYTHING, HOLDOUT, Part
from scaleda.data.storage import Location
from scaleda.data.survey import Shape
from scaleda.models.protocol import TopicModel
from scaleda.records import Record
from scaleda.training.settings import TrainingSettings
from scaleda.training.warm_start import WarmStart


@dataclass(frozen=True)
class Job:
    source: Source
    shape: Shape
    model_class: type[TopicModel]
    model_settings: Record
    settings: TrainingSettings
    warm_start: WarmStart | None = None
    checkpoint: Location | None = None  # a file that every worker can reach

    @property
    def validation(self) -> Part:
        return Part(high=self.settings.validation)

    def training(self, refit: bool) -> Part:
        top = HOLDOUT.low if self.settings.holdout else EVERYTHING.high
        return Part(low=0 if refit else self.settings.validation, high=top)

    def seen(self, refit: bool) -> Part:
        """The groups that the weights have learned from, in this training or in one before."""
        parts = [self.training(refit)]
        if self.warm_start and self.warm_start.keeps_weights:
            parts.append(self.warm_start.trained_on)
        return Part(low=min(part.low for part in parts), high=max(part.high for part in parts))

    def plan(self, part: Part, budget: int | None = None) -> Plan:
        """The steps of training or, with a `budget`, random samples of that size."""
        unit = "words" if self.shape.kind == "document" else "rows"
        max_words = 0 if budget else self.model_class.max_words(self.model_settings)
        return Plan(self.source.dataset, part, budget or self.settings.batch_items, unit, max_words)

    def build_model(self) -> TopicModel:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.settings.seed)
            return self.model_class(self.model_settings, self.shape)


class Progress(Record):
    refit: bool
    epochs_done: float
    epochs: int
    step: int  # counted through both fits
    metrics: dict[str, float] = Field({})  # only at the end of an epoch

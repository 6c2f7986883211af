"""The `manifest.json` of a model folder."""

from typing import Any

from pydantic import Field

from scaleda.artifact.topic import TopicChange
from scaleda.artifact.validation import Imitation, Trial, ValidationFigures
from scaleda.dataset.splits import Split
from scaleda.dataset.stats import DatasetStats
from scaleda.inputs.columns import Columns
from scaleda.models.logistic_lda.group_layer import GroupLayer
from scaleda.readers.chunk import Dialect
from scaleda.records import Record
from scaleda.storage.blocks import ByteRange
from scaleda.storage.manifest import Manifest
from scaleda.tasks.calibration import Calibration


class TrainingInput(Record):
    """Where a model's training rows lay, and how they were read. It holds no credentials."""

    paths: tuple[str, ...]
    dialect: Dialect
    skip_errors: bool
    where: str | None


class ModelManifest(Manifest):
    """A model's settings, the data that it was trained on, and how its training went."""

    FORMAT, VERSION, CHECKED_SINCE = "scaleda model", 3, 3

    model: str
    scaleda: str  # the version that trained it
    settings: dict[str, Any]
    asked: dict[str, Any]  # those of them that the user chose
    columns: Columns
    types: dict[str, str]  # in which the training ids came
    stats: DatasetStats = Field(alias="shape")
    tokeniser: int
    dataset: str  # its fingerprint
    dataset_content: str
    trained_on: Split
    best_epoch: int
    history: tuple[dict[str, float], ...]
    calibration: Calibration
    next_topic: int  # the number of the next topic to be discovered in a retraining
    parent: str | None = None  # the model that it was retrained, distilled or edited from
    changes: tuple[TopicChange, ...] = ()
    validation: ValidationFigures | None = None
    trials: tuple[Trial, ...] = ()  # none if there was nothing to tune
    imitation: Imitation | None = None  # if it was distilled
    group_layer: GroupLayer | None = None  # without one, the model's own updates hold
    input: TrainingInput | None = None  # none if the rows were in memory
    checksums: dict[str, ByteRange] = Field({})

    @property
    def tuned(self) -> dict[str, Any]:
        """The settings that tuning chose."""
        return next((trial.settings for trial in self.trials if trial.is_chosen), {})

    @property
    def notable_changes(self) -> list[TopicChange]:
        """Every new or retired topic, and the few kept ones whose size changed most."""
        kept = [change for change in self.changes if change.outcome == "kept"]
        kept = [change for change in kept if change.size != change.size_before]
        kept.sort(key=lambda change: -abs((change.size or 0) - (change.size_before or 0)))
        return [change for change in self.changes if change.outcome != "kept"] + kept[:5]

"""Fitting a trained model's confidence to labelled rows that it has not seen."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from scaleda.arrays.dense import Array
from scaleda.artifact.saved_model import SavedModel
from scaleda.evaluation.answers import Answers, judge
from scaleda.inference.predictor import ScoredBatch
from scaleda.inference.sources import Source
from scaleda.inference.tables import topic_mass
from scaleda.tasks.calibration import Calibration, Level
from scaleda.tasks.curve import CalibrationCurve, fit_curve
from scaleda.tasks.parents import Backoff
from scaleda.training.small_groups import SmallGroups


@dataclass(frozen=True)
class CalibrationSample:
    """The answers of a model with no curves, in whole groups and in small ones. They add up."""

    judged: tuple[Answers, ...] = ()
    small: SmallGroups = field(default_factory=SmallGroups)
    mass: Array = field(default_factory=lambda: np.zeros(1))  # of each topic

    @classmethod
    def of(
        cls, model: SavedModel, _: Source, batches: Iterable[ScoredBatch]
    ) -> "CalibrationSample":
        """The sink that collects them."""
        total = cls()
        for scored in batches:
            small = SmallGroups.predict(model.scorer, scored.batch)
            mass = topic_mass(scored.batch, scored.inference, model)
            total += cls(tuple(judge(model, scored)), small, mass)
        return total

    def __add__(self, other: "CalibrationSample") -> "CalibrationSample":
        return CalibrationSample(
            self.judged + other.judged, self.small + other.small, self.mass + other.mass
        )

    def answers(self, level: Level) -> list[Array]:
        """The probability of each answer of a level, whether it was right, and its group."""
        own = [(a.confidences, a.is_right, a.groups) for a in self.judged if a.level == level]
        return [np.concatenate(column) for column in zip(*own, strict=True)]

    def curves(self) -> dict[Level, CalibrationCurve]:
        """The curve of each level that has enough answers."""
        levels = sorted({answers.level for answers in self.judged})
        return {level: curve for level in levels if (curve := fit_curve(*self.answers(level)))}

    def applied(self, model: SavedModel, curves: dict[Level, CalibrationCurve]) -> Calibration:
        """The model's calibration with these `curves`. A level that has none keeps its own."""
        old, small = model.manifest.calibration, self.small.curves()
        smaller = {level: own for level, own in old.smaller.items() if level not in curves}
        usual_size = old.usual_size if smaller else small.get("usual_size")
        for level in curves.keys() & small.get("smaller", ()):
            smaller[level] = {n: c for n, c in small["smaller"][level].items() if n < usual_size}
        remembered = {level: own for level, own in old.remembered.items() if level not in curves}
        remembered |= {level: own for level, own in small["remembered"].items() if level in curves}
        shares = (self.mass / self.mass.sum().clip(1e-9)).round(6).tolist()
        found: dict[Any, Any] = {
            "smaller": smaller,
            "usual_size": usual_size,
            "remembered": remembered,
            "hides_items": old.hides_items and "items" not in curves,
            "parents": old.parents | self._backoffs(curves),
            "mix": dict(zip(model.topic_ids.to_pylist(), shares, strict=True)),
        }
        return old.model_copy(update=found | curves)

    def _backoffs(self, curves: dict[Level, CalibrationCurve]) -> dict[Level, Backoff]:
        found = {}
        for level, curve in curves.items():
            own = [a.parents for a in self.judged if a.level == level and a.parents]
            if own:
                p, is_right, _ = self.answers(level)
                broader, _, is_near = map(np.concatenate, zip(*own, strict=True))
                shares = ((broader - p) / (1 - p).clip(1e-7)).clip(0, 1)
                found[level] = Backoff.fit(curve(p), shares, is_right, is_near)
        return found

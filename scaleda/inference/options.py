"""What the scores hold, and which of them are marked as doubtful."""

import logging

import numpy as np

from scaleda.artifact.saved_model import SavedModel
from scaleda.errors import ScaledaError
from scaleda.records import Record
from scaleda.tasks.curve import CalibrationCurve
from scaleda.tasks.parents import Backoff

log = logging.getLogger(__name__)
DEFAULT_TOP = 3


class ScoreOptions(Record):
    """Which columns the scores have, and which answers are marked as `low_confidence`."""

    top: int | None = DEFAULT_TOP  # None lists every topic
    words: bool = False
    explain: bool = False
    min_confidence: float | None = None
    precision: float | None = None

    @classmethod
    def of(
        cls,
        model: SavedModel,
        top: int | str = DEFAULT_TOP,
        words: bool = False,
        explain: bool = False,
        min_confidence: float | None = None,
        precision: float | None = None,
    ) -> "ScoreOptions":
        """Check a user's arguments against the model, before any input is read."""
        if top != "all" and (not str(top).isdigit() or int(top) < 1):
            raise ScaledaError(f"`top` must be a whole number above 0, or all, not {top!r}.")
        if explain and not (model.explains_items or model.explains_groups):
            advice = " For each word's topic, use --words." * model.reads_documents
            raise ScaledaError(f"This model cannot explain its answers.{advice}")
        if words and not model.reads_documents:
            log.warning(
                "--words lists the words of documents, and this model's items are whole rows. For "
                "the words that weighed most, use --explain."
            )
            words = False
        _check_doubt(model, min_confidence, precision)
        most = None if top == "all" else int(top)
        limits = {"min_confidence": min_confidence, "precision": precision}
        return cls(top=most, words=words, explain=explain, **limits)

    def least_confidence(self, curve: CalibrationCurve | None) -> float:
        """The confidence below which an answer is marked; 0 to mark none."""
        if self.precision:
            return curve.threshold(self.precision) if curve else np.inf
        return self.min_confidence or 0.0

    def least_parent_confidence(self, backoff: Backoff, of_classes: float) -> float:
        """The confidence from which an answer that is below `of_classes` gives its parent."""
        return backoff.threshold(self.precision, of_classes) if self.precision else of_classes


def _check_doubt(model: SavedModel, min_confidence: float | None, precision: float | None) -> None:
    limits = [limit for limit in (min_confidence, precision) if limit is not None]
    if not limits:
        return
    if len(limits) > 1 or not 0 <= limits[0] <= 1:
        raise ScaledaError("Give either --min-confidence or --precision, between 0 and 1.")
    if not model.task.HAS_CONFIDENCE:
        raise ScaledaError("This model predicts numbers, which have no confidence.")
    calibration = model.manifest.calibration
    for level, curve in (("groups", calibration.groups), ("items", calibration.items)):
        if curve and precision and curve.threshold(precision) > 1:
            log.warning(
                "Validation does not show that even the surest %s reach that precision, so all are "
                "marked. More labels may show it.",
                level,
            )
        elif curve and min_confidence and min_confidence > curve.quantiles[0]:
            log.warning(
                "In validation even the surest %s were right about %.0f%% of the time, so nearly "
                "all will be marked.",
                *(level, 100 * curve.quantiles[0]),
            )
    if not (levels := " and ".join(model.uncalibrated)):
        return
    cause = f"The model had too few labels of {levels} to calibrate their confidence on"
    if precision is not None and not (calibration.groups or calibration.items):
        raise ScaledaError(f"{cause}, so it cannot aim at a precision. Use --min-confidence.")
    outcome = "its raw probability is compared" if precision is None else "they are all marked"
    advice = " Label some, and run `scaleda calibrate`." * bool(model.manifest.stats.task)
    log.warning("%s, so %s.%s", cause, outcome, advice)

"""`scaleda calibrate`: the same answers, with confidence that is fitted on new labelled rows."""

import logging
from functools import partial

from scaleda.artifact.saved_model import SavedModel
from scaleda.copies.search import without_copies
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.label_files import LabelFiles
from scaleda.dataset.stats import compute_stats
from scaleda.engine import Engine
from scaleda.errors import ScaledaError
from scaleda.evaluation.recalibration import CalibrationSample
from scaleda.evaluation.scope import Scope
from scaleda.inference.options import ScoreOptions
from scaleda.inference.pipeline import score_dataset
from scaleda.inference.predictor import Predictor
from scaleda.recipes.embed import data_source
from scaleda.tasks import TASKS
from scaleda.tasks.calibration import Calibration
from scaleda.tasks.curve import MIN_CALIBRATION_LABELS
from scaleda.tasks.detection import resolve_task

log = logging.getLogger(__name__)


def calibrate(model: SavedModel, dataset: Dataset, files: LabelFiles, engine: Engine) -> SavedModel:
    """The model with new confidence curves for each level that has enough labels here."""
    old, task = model.manifest.calibration, model.manifest.stats.task
    if not (model.scorer.named and model.task.HAS_CONFIDENCE):
        raise ScaledaError("Only a model whose answers are classes or tags can be calibrated.")
    scope = Scope.unseen(model, dataset, files, engine)
    if task and scope.name == "training":
        raise ScaledaError("The model trained on these rows. Calibrate it on new ones.")
    if scope.left_out:
        log.info("Left out %s rows that the model trained on.", f"{scope.left_out:,}")
    stats = compute_stats(scope.dataset, files, scope.split)
    resolve_task(stats, task or "multiclass", TASKS)
    raw = model.with_facts(calibration=Calibration(tags=old.tags))
    source = data_source(raw, without_copies(scope.dataset, files, engine), files, engine)
    predictor, sink = Predictor(raw, ScoreOptions(top=1)), partial(CalibrationSample.of, raw)
    sample = sum(score_dataset(predictor, source, sink, engine, scope.split), CalibrationSample())
    if not (curves := sample.curves()):
        raise ScaledaError(
            f"Calibration needs at least {MIN_CALIBRATION_LABELS} labels that the model has not "
            "trained on. Name them with --label, --item-label, --group-labels or --item-labels."
        )
    for level in curves:
        is_right = sample.answers(level)[1]
        verb = "were in agreement" if files.are_model_labelled else "were right"
        said = level, f"{len(is_right):,}", 100 * is_right.mean(), verb
        log.info("Fitted the confidence of %s on %s answers, of which %.1f%% %s.", *said)
    return model.changed().with_facts(calibration=sample.applied(model, curves))

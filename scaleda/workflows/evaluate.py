"""Evaluation of a model on an input, leaving out the groups that it trained on."""

import logging
from functools import partial
from typing import Any

from scaleda.artifact.saved_model import SavedModel
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.label_files import LabelFiles
from scaleda.dataset.stats import compute_stats
from scaleda.engine import Engine
from scaleda.errors import ScaledaError, examples
from scaleda.evaluation.counts import EvaluationCounts, count_all, figures
from scaleda.evaluation.scope import checked_scope, evaluation_scope
from scaleda.inference.options import ScoreOptions
from scaleda.inference.pipeline import score_dataset
from scaleda.inference.predictor import Predictor
from scaleda.recipes.embed import data_source
from scaleda.storage import home
from scaleda.tasks import TASKS
from scaleda.tasks.detection import resolve_task
from scaleda.workflows.inputs import InputSpec

log = logging.getLogger(__name__)

_FEW_REPEATS = 0.02  # a share of rows that two fair samples of short texts may have in common


def evaluate(model: SavedModel, rows: InputSpec, engine: Engine) -> dict[str, Any]:
    """The figures of `scaleda evaluate` for a model on some input."""
    with home.scratch() as scratch, engine.session():
        dataset = rows.for_model(model, scratch, engine.workers, labels=True)
        return evaluate_dataset(model, dataset, rows.label_files(dataset.manifest.columns), engine)


def evaluate_dataset(
    model: SavedModel, dataset: Dataset, files: LabelFiles, engine: Engine
) -> dict[str, Any]:
    """Score the groups of a dataset that are fair to test on, and compute the figures."""
    scope, split = evaluation_scope(model, dataset)
    if scope in ("holdout", "validation"):
        log.info("This is the training data, so only its %s groups are used.", scope)
    stats = compute_stats(dataset, files, split)
    trained = model.manifest.stats.task
    if not (stats.labelled_groups or stats.labelled_items) and (trained or not model.vocabulary):
        raise ScaledaError(
            f"No label was found to compare with, in {stats.groups} {scope} groups. Name labels "
            "with --label, --item-label, --group-labels or --item-labels."
        )
    if trained:
        resolve_task(stats, trained, TASKS)
    predictor, source = (
        Predictor(model, ScoreOptions(top=1)),
        data_source(model, dataset, files, engine),
    )
    by_shard = score_dataset(predictor, source, partial(count_all, model), engine, split)
    counts = sum(by_shard, EvaluationCounts())
    result, (scope, seen) = figures(model, counts), checked_scope(model, scope, counts.seen)
    if scope == "training":
        log.warning(
            "The model trained on these groups, so they are no test, and the figures flatter it. "
            "Evaluate on other data, or train with holdout=true."
        )
    elif seen > _FEW_REPEATS:
        log.warning("The model trained on %.0f%% of these rows, which flatters it.", 100 * seen)
    unseen = {
        label for level in ("groups", "items") for label in result[level].get("unseen_labels", ())
    }
    if unseen:
        log.warning(
            "The model never saw %s; these labels count as misses.", examples(sorted(unseen), 10)
        )
    if scope == "training" and trained:
        result["validation"] = model.manifest.validation and model.manifest.validation.model_dump(
            mode="json"
        )
    return {"scope": scope} | result

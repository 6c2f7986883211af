"""Evaluation of a model on an input, leaving out the groups that it trained on."""

import logging
from typing import Any

from scaleda.artifact.saved_model import SavedModel
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.label_files import LabelFiles
from scaleda.dataset.stats import compute_stats
from scaleda.errors import ScaledaError, examples
from scaleda.evaluation.counts import EvaluateShard, EvaluationCounts, figures
from scaleda.evaluation.scope import checked_scope, evaluation_scope
from scaleda.integrations.resources import Resources
from scaleda.storage import home
from scaleda.tasks import TASKS
from scaleda.tasks.detection import resolve_task
from scaleda.workflows.embed import data_source
from scaleda.workflows.inputs import InputSpec
from scaleda.workflows.parallel import check_shared_storage, map_shards, shared_cluster

log = logging.getLogger(__name__)

_FEW_REPEATS = 0.02  # a share of rows that two fair samples of short texts may have in common


def evaluate(model: SavedModel, rows: InputSpec, resources: Resources) -> dict[str, Any]:
    """The figures of `scaleda evaluate` for a model on some input."""
    with home.scratch() as scratch, shared_cluster(resources):
        dataset = rows.for_model(model, scratch, resources.workers, labels=True)
        return evaluate_dataset(
            model, dataset, rows.label_files(dataset.manifest.columns), resources
        )


def evaluate_dataset(
    model: SavedModel, dataset: Dataset, files: LabelFiles, resources: Resources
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
    check_shared_storage(resources, reads=dataset.folder)
    task = EvaluateShard(model, data_source(model, dataset, files, resources), split)
    counts = sum(map_shards(task, len(dataset), resources), EvaluationCounts())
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

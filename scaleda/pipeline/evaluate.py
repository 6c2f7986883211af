"""Evaluation of a model on an input, leaving out the groups that it trained on."""

import logging
from typing import Any

from scaleda.data import home
from scaleda.data.dataset import Dataset
from scaleda.data.labels import LabelFiles
from scaleda.data.splits import EVERYTHING, Part
from scaleda.data.survey import survey
from scaleda.data.tasks import TASKS, with_task
from scaleda.engines.resources import Resources
from scaleda.errors import ScaledaError, examples
from scaleda.pipeline.embed import source_for
from scaleda.pipeline.inputs import Input
from scaleda.pipeline.parallel import check_shared, map_shards, one_cluster
from scaleda.scoring.evaluation import EvaluateShard, Tally, figures
from scaleda.scoring.saved import SavedModel

log = logging.getLogger(__name__)


def evaluate(model: SavedModel, rows: Input, resources: Resources) -> dict[str, Any]:
    with home.scratch() as scratch, one_cluster(resources):
        dataset = rows.for_model(model, scratch, resources.workers, labels=True)
        return evaluate_dataset(
            model, dataset, rows.label_files(dataset.manifest.columns), resources
        )


def evaluate_dataset(
    model: SavedModel, dataset: Dataset, files: LabelFiles, resources: Resources
) -> dict[str, Any]:
    scope, part = scope_of(model, dataset)
    if scope == "training":
        log.warning(
            "The model trained on every one of these groups, so the figures flatter it. "
            "Evaluate on other data, or train with holdout=true."
        )
    elif scope != "all":
        log.info("This is the training data, so only its %s groups are used.", scope)
    shape = survey(dataset, files, part)
    trained = model.manifest.shape.task
    if not (shape.labelled_groups or shape.labelled_items) and (trained or not model.vocabulary):
        raise ScaledaError(
            f"No label was found to compare with, in {shape.groups} {scope} groups. Name labels "
            "with --label, --item-label, --group-labels or --item-labels."
        )
    if trained:
        with_task(shape, trained, TASKS)
    check_shared(resources, reads=dataset.folder)
    task = EvaluateShard(model, source_for(model, dataset, files, resources), part)
    result = figures(model, sum(map_shards(task, len(dataset), resources), Tally()))
    unseen = {
        label for level in ("groups", "items") for label in result[level].get("unseen_labels", ())
    }
    if unseen:
        log.warning(
            "The model never saw %s; these labels count as misses.", examples(sorted(unseen), 10)
        )
    return {"scope": scope} | result


def scope_of(model: SavedModel, dataset: Dataset) -> tuple[str, Part]:
    """The groups that are fairest to judge the model by, and their name."""
    trained = model.manifest.trained_on
    if dataset.manifest.content != model.manifest.dataset_content:
        return "all", EVERYTHING
    if trained.high < 1:
        return "holdout", Part(low=trained.high)
    return ("validation", Part(high=trained.low)) if trained.low > 0 else ("training", EVERYTHING)

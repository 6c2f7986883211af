"""Evaluation of a model on an input, leaving out the rows that it trained on."""

import logging
from functools import partial
from typing import Any

from scaleda.artifact.saved_model import SavedModel
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.label_files import LabelFiles
from scaleda.dataset.stats import compute_stats
from scaleda.engine import Engine
from scaleda.errors import ScaledaError, examples
from scaleda.evaluation.answers import Answers, judge, passed_figures
from scaleda.evaluation.counts import EvaluationCounts, count_all, figures
from scaleda.evaluation.scope import Scope
from scaleda.inference.options import ScoreOptions
from scaleda.inference.pipeline import score_dataset
from scaleda.inference.predictor import Predictor
from scaleda.inference.sources import SampleSource
from scaleda.recipes.embed import data_source
from scaleda.tasks import TASKS
from scaleda.tasks.calibration import Level
from scaleda.tasks.detection import resolve_task
from scaleda.tasks.metrics import as_agreement

log = logging.getLogger(__name__)


def evaluate(
    model: SavedModel,
    dataset: Dataset,
    files: LabelFiles,
    engine: Engine,
    precision: float | None = None,
    seen: bool = False,
) -> dict[str, Any]:
    """The figures of `scaleda evaluate`. With `seen`, the model's training rows count too."""
    options, trained = ScoreOptions.of(model, 1, precision=precision), model.manifest.stats.task
    scope = Scope("all", dataset) if seen else Scope.unseen(model, dataset, files, engine)
    stats = compute_stats(scope.dataset, files, scope.split)
    if not stats.groups_with_labels and (trained or not model.vocabulary):
        raise ScaledaError(
            f"No label was found to compare with, in {stats.groups} {scope.name} groups. Name "
            "labels with --label, --item-label, --group-labels or --item-labels."
        )
    if trained:
        resolve_task(stats, trained, TASKS)
    _explain(scope)
    source, sink = data_source(model, scope.dataset, files, engine), partial(count_all, model)
    by_shard = score_dataset(Predictor(model, options), source, sink, engine, scope.split)
    counts, facts = (
        sum(by_shard, EvaluationCounts()),
        {"scope": scope.name, "left_out": scope.left_out},
    )
    if scope.name == "training" and trained:
        held_out = model.manifest.validation
        found = figures(model, counts.without_labels())
        return facts | found | {"validation": held_out and held_out.model_dump(mode="json")}
    found = figures(model, counts)
    for level, passed in counts.passed.items() if precision else ():
        found[level]["passed"] = passed_figures(passed)
    if unseen := {
        n for level in ("groups", "items") for n in found[level].get("unseen_labels", ())
    }:
        names = examples(sorted(unseen), 10)
        log.warning("The model never saw %s; these labels count as misses.", names)
    return facts | (as_agreement(found) if files.are_model_labelled else found)


def judged(
    model: SavedModel, dataset: Dataset, files: LabelFiles, engine: Engine, level: Level | None
) -> list[Answers]:
    """The answers for the labelled rows that the model has not seen: of one `level`, or of the
    first that has any.
    """
    scope = Scope.unseen(model, dataset, files, engine)
    if scope.name == "training" and model.manifest.stats.task:
        raise ScaledaError("The model trained on these rows, so they are no test. Give new ones.")
    _explain(scope)
    source = SampleSource(data_source(model, scope.dataset, files, engine), scope.split)
    scored = Predictor(model, ScoreOptions(top=1), engine.device).score(source)
    found = [answers for batch in scored for answers in judge(model, batch)]
    level = level or min((answers.level for answers in found), default=None)
    if not (found := [answers for answers in found if answers.level == level]):
        raise ScaledaError("This needs a model of classes or tags, and rows that have labels.")
    return found


def _explain(scope: Scope) -> None:
    if scope.name in ("holdout", "validation"):
        log.info("This is the training data, so only its %s groups are used.", scope.name)
    if scope.left_out and scope.name == "training":
        log.warning(
            "The model trained on these %s rows, so they are no test. Evaluate on other data, or "
            "train with holdout=true. To measure them all the same, give --seen.",
            f"{scope.left_out:,}",
        )
    elif scope.left_out:
        log.info(
            "Left out %s rows that the model trained on, near copies included. To count them too, "
            "give --seen.",
            f"{scope.left_out:,}",
        )

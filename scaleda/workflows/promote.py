"""Moving `@champion` to a challenger, if that is surely better on rows that neither has seen."""

import logging
from dataclasses import dataclass
from functools import reduce

import numpy as np

from scaleda.artifact.compatibility import check_columns
from scaleda.artifact.saved_model import SavedModel
from scaleda.copies.search import without_copies
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.label_files import LabelFiles
from scaleda.dataset.splits import EVERYTHING, HOLDOUT, Split
from scaleda.dataset.stats import DatasetStats, compute_stats, respelled
from scaleda.dataset.subset import Subset
from scaleda.engine import Engine
from scaleda.errors import ScaledaError
from scaleda.evaluation.comparison import Comparison, Resampler, add_sums
from scaleda.evaluation.scope import find_seen
from scaleda.inference.options import ScoreOptions
from scaleda.inference.pipeline import score_dataset
from scaleda.inference.predictor import Predictor
from scaleda.integrations.mlflow import aliases, history, versions
from scaleda.integrations.mlflow.versions import Version
from scaleda.recipes.embed import data_source
from scaleda.tasks import TASKS
from scaleda.tasks.detection import resolve_task
from scaleda.workflows.inputs import InputSpec
from scaleda.workflows.models import open_model

log = logging.getLogger(__name__)
_LONGEST_TAG = 250
_LEAST_LABELS = 20  # to compare on, once the seen rows are left out
# In a file that is largely training rows, those that are not recognised may only be altered more.
_MANY_SEEN, _LOOSE_SIMILARITY = 0.2, 0.4


@dataclass(frozen=True)
class Decision:
    """The outcome of a promotion, and the comparison that it rests on."""

    challenger: Version
    champion: Version | None
    comparison: Comparison | None
    is_promoted: bool


@dataclass(frozen=True)
class PromotionRequest:
    """The arguments of `scaleda promote`."""

    name: str
    input: InputSpec | None
    engine: Engine
    version: int | None = None  # by default, the challenger
    margin: float = 0.0
    force: bool = False
    holdout: bool = False  # the input may hold training rows
    trust_code: bool = False


def promote(request: PromotionRequest) -> Decision:
    """Compare a challenger with the champion, and move the alias if it has won or is forced to."""
    if request.input is None and not request.force:
        raise ScaledaError("Give labelled data to compare on, or promote unseen with --force.")
    name, old = request.name, aliases.reconcile(request.name)
    new = (
        versions.resolve(f"models:/{name}/{request.version}")
        if request.version
        else aliases.challenger(name)
    )
    if old and old.number == new.number:
        return Decision(old, old, None, is_promoted=True)
    challenger, comparison = open_model(new.uri, request.trust_code).model, None
    try:
        if old and request.input:
            champion = open_model(old.uri, request.trust_code).model
            comparison = _compare(request, champion, challenger, request.input)
    except ScaledaError as error:
        if not request.force:
            raise
        log.warning("There is no comparison. %s", error)
    has_won = old is None or bool(comparison and comparison.lower_bound > request.margin)
    if has_won or request.force:
        aliases.set_champion(new, old)
    event = history.Event(
        version=int(new.number),
        event="promoted" if has_won else "forced" if request.force else "refused",
        other_version=int(old.number) if old else None,
        comparison=comparison,
    )
    shown = request.input and " ".join(request.input.shown)[:_LONGEST_TAG]
    history.record_promotion(request.name, event, input=shown, margin=request.margin)
    return Decision(new, old, comparison, has_won or request.force)


def _compare(
    request: PromotionRequest, champion: SavedModel, challenger: SavedModel, rows: InputSpec
) -> Comparison:
    old, new = (m.manifest.columns.replace(**rows.columns) for m in (champion, challenger))
    if (old.content, old.group) != (new.content, new.group) and not rows.dataset():
        raise ScaledaError(
            f"The champion reads {old.required} and the challenger {new.required}. "
            "Name the columns that both should read, or use --force."
        )
    engine, models = request.engine, (champion, challenger)
    with engine.session(), rows.labelled(challenger, engine.workers) as (dataset, files):
        check_columns(champion, dataset.manifest.columns, dataset.manifest.vector_length)
        split = _unseen_split(dataset, request.holdout, *models)
        metric = _metric(compute_stats(dataset, files, split), *models)
        dataset = _unseen_rows(dataset, files, split, engine, *models)
        has_groups = compute_stats(dataset, files, split, quiet=True).labelled_groups
        unknown, sums = [label for label, meant in files.respelling.items() if not meant], []
        for model in models:
            own = set(model.manifest.stats.classes).difference(unknown)
            source = data_source(
                model, dataset, respelled(dataset, files, sorted(own), True), engine
            )
            sink = Resampler(model.task, metric, "groups" if has_groups else "items")
            predictor = Predictor(model, ScoreOptions(top=1))
            sums.append(reduce(add_sums, score_dataset(predictor, source, sink, engine, split)))
    compared = Comparison.of(sink, split, *sums)
    is_agreement = files.are_model_labelled and metric == "accuracy"
    return compared.model_copy(update={"metric": "agreement"}) if is_agreement else compared


def _unseen_split(dataset: Dataset, holdout: bool, *models: SavedModel) -> Split:
    """A group keeps its split, so the holdout is also unseen by a model of last week's data."""
    if not holdout and all(m.manifest.dataset_content != dataset.manifest.content for m in models):
        return EVERYTHING
    if any(model.manifest.trained_on.high > HOLDOUT.low for model in models):
        raise ScaledaError(
            "One of the models has seen the holdout groups. Compare them on other data."
        )
    log.info("Only the holdout groups are used, since the models trained on the others.")
    return HOLDOUT


def _unseen_rows(
    dataset: Dataset, files: LabelFiles, split: Split, engine: Engine, *models: SavedModel
) -> Dataset:
    """The rows that no model trained on, without copies, which would count as more evidence."""
    is_seen = np.any([find_seen(model, dataset, engine) for model in models], 0)
    if is_seen.mean() > _MANY_SEEN and split == EVERYTHING:
        is_seen = np.any([find_seen(m, dataset, engine, _LOOSE_SIMILARITY) for m in models], 0)
    rest = Subset.of(dataset, np.flatnonzero(~is_seen))
    labels = compute_stats(rest, files, split, quiet=True).groups_with_labels
    if is_seen.any() and labels < (_LEAST_LABELS if split == EVERYTHING else 1):
        raise ScaledaError(
            f"The models trained on {is_seen.sum():,} of these rows, which leaves only {labels} "
            "labelled groups to compare them on. Compare them on new data."
        )
    if is_seen.any():
        log.info("Left out %s rows that a model trained on.", f"{is_seen.sum():,}")
    return without_copies(rest, files, engine)


def _metric(stats: DatasetStats, *models: SavedModel) -> str:
    if not (stats.labelled_groups or stats.labelled_items):
        raise ScaledaError(
            f"None of the {stats.groups} groups to compare on has a label. Name labels with "
            "--label, --item-label, --group-labels or --item-labels, or use --force."
        )
    tasks = {model.manifest.stats.task for model in models}
    kinds = {task or "multiclass" for task in tasks}
    if len(kinds) > 1:
        raise ScaledaError(f"The models have different tasks: {sorted(kinds)}. Use --force.")
    resolve_task(stats, kind := kinds.pop(), TASKS)
    if not stats.labelled_groups and kind != "multiclass":
        raise ScaledaError("These models are compared on the labels of groups, and there are none.")
    is_named = stats.labelled_groups or all(model.scorer.named for model in models)
    return TASKS[kind].METRIC if is_named and None not in tasks else "nmi"

"""`scaleda label next` and `scaleda label check`."""

import logging
from dataclasses import replace
from typing import get_args

import numpy as np

from scaleda.arrays.dense import Array
from scaleda.artifact.saved_model import SavedModel
from scaleda.batching.featuriser import Featuriser
from scaleda.batching.source import DataSource
from scaleda.copies.search import without_copies
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.label_files import LabelFiles
from scaleda.dataset.splits import EVERYTHING
from scaleda.dataset.stats import compute_stats
from scaleda.dataset.subset import Subset
from scaleda.dataset.validation import IS_SEEN
from scaleda.dataset.word_counts import build_vocabulary, find_stop_words
from scaleda.engine import Engine
from scaleda.errors import ScaledaError
from scaleda.evaluation.scope import find_seen
from scaleda.labelling.selection import choose_rows, choose_varied_rows
from scaleda.labelling.suspects import find_suspects
from scaleda.labelling.worksheet import Worksheet
from scaleda.models import model_spec
from scaleda.recipes.candidates import CandidateBuilder
from scaleda.recipes.embed import data_source, embed
from scaleda.tasks import TASKS, build_task
from scaleda.tasks.calibration import Level
from scaleda.tasks.detection import resolve_task
from scaleda.text.vocabulary import VocabularySettings

log = logging.getLogger(__name__)
# A margin would sharpen the likeliest class, and blur the small probabilities that matter here.
_CHECKING = {"validation": 0, "spread": False, "unlabelled_weight": 0.0, "margin": 0.0}


def label_next(
    model: SavedModel, dataset: Dataset, files: LabelFiles, count: int, level: Level | None
) -> Worksheet:
    """The unlabelled groups or items that are most worth labelling."""
    stats = model.manifest.stats
    has_items = model.scorer.LABELS_ARE_TOPICS and stats.task in (None, "multiclass")
    has_items &= dataset.manifest.columns.has_groups
    prefers_items = has_items and (stats.labelled_items or not stats.labelled_groups)
    level = _checked(count, level) or ("items" if prefers_items else "groups")
    if level == "items" and not has_items:
        raise ScaledaError("Only whole groups can have labels here. Leave out --level.")
    compute_stats(dataset, files, EVERYTHING)  # which reports the ids that match nothing
    distinct = _distinct(dataset, files, find_seen(model, dataset, Engine()))
    return choose_rows(model, data_source(model, distinct, files, Engine()), level, count)


def label_varied(dataset: Dataset, files: LabelFiles, count: int, level: Level | None) -> Worksheet:
    """Unlabelled groups or items that cover the words of the data, chosen without a model."""
    has_items = dataset.manifest.columns.has_groups
    level = (_checked(count, level) or "items") if has_items else "groups"
    stats = compute_stats(dataset, files, EVERYTHING).model_copy(update={"vector_length": 0})
    dataset = _distinct(dataset, files, np.zeros(dataset.manifest.rows, bool))
    settings = VocabularySettings.among(find_stop_words(dataset))
    featuriser = Featuriser(build_vocabulary(dataset, settings, False), stats, build_task(stats), 1)
    return choose_varied_rows(DataSource(dataset, featuriser, files), level, count)


def _distinct(dataset: Dataset, files: LabelFiles, is_seen: Array) -> Dataset:
    marked = Subset.of(dataset, np.arange(dataset.manifest.rows), **{IS_SEEN: is_seen})
    return without_copies(marked, files, Engine())


def label_check(
    model: SavedModel, dataset: Dataset, files: LabelFiles, count: int, level: Level | None
) -> Worksheet:
    """The labels most likely wrong, by quick classifiers that read what the `model` reads."""
    dataset = without_copies(dataset, files, Engine())  # or a wrong label would confirm its copy
    stats = compute_stats(dataset, files, EVERYTHING)
    level = _checked(count, level) or ("groups" if stats.labelled_groups else "items")
    if not (stats.labelled_groups if level == "groups" else stats.labelled_items):
        raise ScaledaError(
            "No label was found to check. Name labels with --label, --item-label, --group-labels "
            "or --item-labels."
        )
    if model.manifest.settings.get("finetune"):
        log.warning("The model's network has learned its training labels, so it will trust those.")
    stats = resolve_task(stats, model.manifest.stats.task, TASKS, strict=False)
    stats = stats.embedded({kind: each.length for kind, each in model.embedders.items()})
    fixed = _CHECKING
    choice = model_spec("logistic-lda").candidates(stats, fixed)[0]
    job = CandidateBuilder(dataset, files).build("logistic-lda", stats, choice, fixed).trial
    source = replace(job.source, embeddings=embed(dataset, model.embedders, Engine()))
    return find_suspects(replace(job, source=source), level, count)


def _checked(count: int, level: Level | None) -> Level | None:
    if count < 1 or level not in (None, *get_args(Level)):
        raise ScaledaError("`count` must be 1 or more, and `level` must be groups or items.")
    return level

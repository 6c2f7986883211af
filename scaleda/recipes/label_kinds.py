"""What `train auto` makes of labels that could be read in two ways. It says what it chose."""

import logging
import re
from collections.abc import Callable
from typing import Any

from scaleda.dataset.dataset import Dataset
from scaleda.dataset.label_files import LabelFiles
from scaleda.dataset.splits import EVERYTHING
from scaleda.dataset.stats import DatasetStats, compute_stats
from scaleda.errors import examples
from scaleda.inputs.cells import is_tags
from scaleda.inputs.columns import Columns
from scaleda.tasks.detection import are_ratings, like_lists, tag_separator

log = logging.getLogger(__name__)
_RATING = re.compile(r"(?i)rating|stars?\b|score|grade|satisf|nps")  # in the name of a column


def with_tags(
    dataset: Dataset, given: dict[str, Any], shard: Callable[[Columns], Dataset] | None
) -> Dataset:
    """The dataset, or one that `shard` makes anew if its labels are lists typed as text."""
    columns = dataset.manifest.columns
    if (
        not columns.label
        or columns.label_separator
        or given.get("task", "multilabel") != "multilabel"
        or given.get("taxonomy")
    ):
        return dataset
    stats = compute_stats(dataset, LabelFiles(), EVERYTHING)
    if is_tags(stats.label_type):
        return dataset
    if shard and (mark := tag_separator(stats.classes)):
        log.info(
            "Labels such as %s are read as lists of tags. For classes, set task=multiclass.",
            examples([label for label in stats.classes if mark in label], 2),
        )
        return shard(columns.replace(label_separator=mark))
    if listed := like_lists(stats.classes):
        log.warning(
            "Labels such as %s are read as classes. If they are lists of tags, name what stands "
            "between tags with --label-separator.",
            examples(listed, 2),
        )
    return dataset


def task_of_ratings(stats: DatasetStats, column: str | None) -> dict[str, Any]:
    """The setting `task`, if the labels are surely ratings. Codes of classes look just the same."""
    if stats.labelled_items or is_tags(stats.label_type) or not are_ratings(stats.classes):
        return {}
    if _RATING.search(column or ""):
        log.info(
            "The labels in %r are read as ratings, so the model predicts a number. "
            "For classes, set task=multiclass.",
            column,
        )
        return {"task": "regression"}
    log.warning(
        "The labels are read as unrelated classes. If they are ratings, set task=regression."
    )
    return {}

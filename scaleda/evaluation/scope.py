"""Choosing the rows to evaluate on, so that a model is not tested on what it has learned."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from scaleda.arrays.dense import Array
from scaleda.artifact.saved_model import SavedModel
from scaleda.copies.search import map_shards
from scaleda.copies.signatures import SIMILARITY
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.label_files import LabelFiles
from scaleda.dataset.splits import EVERYTHING, Split
from scaleda.dataset.stats import compute_stats
from scaleda.dataset.subset import Subset
from scaleda.engine import Engine


@dataclass(frozen=True)
class Scope:
    """The rows of a `dataset` that lie in a `split`, and how many were `left_out` as seen.

    Its `name` is "all" on other data than the model's own. On its own data it is "holdout" or
    "validation". It is "training" if no row is left to test on, and then holds all the rows.
    """

    name: str
    dataset: Dataset
    split: Split = EVERYTHING
    left_out: int = 0

    @classmethod
    def unseen(cls, model: SavedModel, dataset: Dataset, files: LabelFiles, engine: Engine) -> Self:
        """The rows that are fair to test a model on."""
        name, split = _unseen_split(model, dataset)
        if not model.manifest.stats.task:  # it has learned from no label
            return cls(name, dataset, split)
        is_seen = find_seen(model, dataset, engine)
        if name == "training" and model.seen and model.manifest.stats.rows <= model.seen.most_rows:
            name = "all"  # the same rows may have labels that the training did not have
        if name != "training" and not is_seen.any():
            return cls(name, dataset, split)
        rest = Subset.of(dataset, np.flatnonzero(~is_seen))
        before, after = (compute_stats(d, files, split, quiet=True) for d in (dataset, rest))
        is_left = after.groups_with_labels if before.groups_with_labels else after.rows
        if name != "training" and is_left:
            return cls(name, rest, split, int(is_seen.sum()))
        return cls("training", dataset, left_out=int(is_seen.sum()) or len(is_seen))


def find_seen(
    model: SavedModel, dataset: Dataset, engine: Engine, similarity: float = SIMILARITY
) -> Array:
    """Whether each row is, or is like, one that had a label in the model's training."""
    if not model.seen:
        return np.zeros(dataset.manifest.rows, bool)
    find = model.seen.finder(similarity)
    return np.concatenate(map_shards(lambda n: find(dataset.shard(n)), dataset, engine))


def _unseen_split(model: SavedModel, dataset: Dataset) -> tuple[str, Split]:
    trained = model.manifest.trained_on
    if dataset.manifest.content != model.manifest.dataset_content:
        return "all", EVERYTHING
    if trained.high < 1:
        return "holdout", Split(low=trained.high)
    return ("validation", Split(high=trained.low)) if trained.low > 0 else ("training", EVERYTHING)

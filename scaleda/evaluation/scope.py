"""Choosing the groups to evaluate on, so that a model is not tested on what it has learned."""

from functools import reduce

import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import UNKNOWN, Array, contiguous, to_mask
from scaleda.arrays.hashing import hash_bytes, splitmix64
from scaleda.artifact.saved_model import SavedModel
from scaleda.batching.batch import Batch
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.splits import EVERYTHING, Split
from scaleda.dataset.validation import content_columns

SAMPLE_ROWS = 300_000  # of the training data, which describe a model and which it can recognise


def evaluation_scope(model: SavedModel, dataset: Dataset) -> tuple[str, Split]:
    """The name and the split of the groups to evaluate on.

    On other data that is all of them. On the training data it is the holdout groups, or else the
    validation groups, or else, if the model has seen everything, all of them again.
    """
    trained = model.manifest.trained_on
    if dataset.manifest.content != model.manifest.dataset_content:
        return "all", EVERYTHING
    if trained.high < 1:
        return "holdout", Split(low=trained.high)
    return ("validation", Split(high=trained.low)) if trained.low > 0 else ("training", EVERYTHING)


def labelled_row_hashes(rows: pa.Table, batch: Batch) -> Array:
    """A hash of the input of each row that has a label, or whose group has one."""
    return _row_hashes(rows)[_is_labelled(rows, batch)]


def is_seen(model: SavedModel, rows: pa.Table) -> Array:
    """Whether the model recognises each row as one that had a label in its training."""
    if (seen := model.seen) is None or not len(seen):
        return np.zeros(len(rows), bool)
    hashes = _row_hashes(rows)
    return np.asarray(seen[seen[:-1].searchsorted(hashes)] == hashes)


def _row_hashes(rows: pa.Table) -> Array:
    hashes = reduce(splitmix64, (hash_bytes(contiguous(rows[n])) for n in content_columns(rows)))
    return (splitmix64(hashes, 1) >> np.uint64(32)).astype(np.uint32)


def _is_labelled(rows: pa.Table, batch: Batch) -> Array:
    return np.asarray(to_mask(rows["label"].is_valid()) | (batch.item_labels != UNKNOWN))


def count_seen(model: SavedModel, rows: pa.Table, batch: Batch) -> Array:
    """How many labelled rows the model recognises from its training, and how many there are."""
    is_labelled = _is_labelled(rows, batch)
    return np.array([is_seen(model, rows)[is_labelled].sum(), is_labelled.sum()])


def checked_scope(model: SavedModel, scope: str, seen: Array) -> tuple[str, float]:
    """The scope once the rows have been compared with the training rows, and the share that were.

    Some of the training rows in a file of their own are still training rows. The training file with
    labels that training did not have is a fair test.
    """
    if model.seen is None or scope not in ("all", "training") or not seen[1]:
        return scope, float(scope == "training")
    labelled = model.manifest.stats.resized(1, 0).rows
    sampled = len(model.seen) / labelled if labelled > SAMPLE_ROWS else 1
    share = min(1.0, seen[0] / seen[1] / max(sampled, 1e-9))
    return "training" if share > 0.5 else "all", share

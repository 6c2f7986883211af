"""A random sample of a dataset's groups, as one batch in memory."""

import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import Array, contiguous, to_mask
from scaleda.batching.batch import Batch
from scaleda.batching.loader import BatchLoader
from scaleda.batching.plan import BatchPlan
from scaleda.batching.source import DataSource
from scaleda.dataset.splits import Split

MOST_WORDS, _MOST_NUMBERS, _MOST_GROUP_ROWS = 8_000_000, 30_000_000, 2_000
_MOST_RAW_ROWS = 256  # each of which will go through a pretrained network


def draw_sample(
    source: DataSource, split: Split, seed: int, share: float = 1.0, labelled: bool | None = None
) -> Batch:
    """A `share` of a split's groups, or as many as memory comfortably holds.

    `labelled` keeps only the groups with, or only those without, a label.
    """
    featuriser, stats = source.featuriser, source.featuriser.stats
    budget = MOST_WORDS * stats.items // max(1, stats.words)
    if numbers := stats.vector_length + featuriser.soft_targets:
        budget = min(budget, _MOST_NUMBERS // numbers)
    if featuriser.raw:
        budget = _MOST_RAW_ROWS
    if share < 1:
        known = stats.groups_with_labels / stats.groups if not stats.labelled_items else 1
        budget = min(budget, round(share * stats.items * (known if labelled else 1 - known)))
    loader, batches, size = BatchLoader(source), [], 0
    for step in plan_steps(source, split, max(1, budget), labelled).steps(seed, 0):
        batches.append(loader.load(step, step.groups, _MOST_GROUP_ROWS, seed))
        if (size := size + step.groups["cost"].sum()) >= budget / 2:
            break
    return Batch.join(batches or [featuriser.collate([], np.zeros(0, int))])


def plan_steps(
    source: DataSource, split: Split, budget: int, labelled: bool | None, max_words: int = 0
) -> BatchPlan:
    """Steps of `budget` items, from the groups that are `labelled`, that are not, or from all."""
    stats = source.featuriser.stats

    def select(index: pa.Table) -> Array:
        labels = contiguous(source.label_files.join(index)["label"])
        return to_mask(labels.is_valid() if labelled else labels.is_null())

    # An index does not tell which groups have items that a file labels.
    can_select = labelled is not None and not stats.labelled_items
    unit = "words" if stats.words_are_items else "rows"
    return BatchPlan(source.dataset, split, budget, unit, max_words, select if can_select else None)

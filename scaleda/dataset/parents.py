"""The broader class above each class, and the labels that name only such a parent."""

import logging
from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import UNKNOWN, Array, contiguous
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.label_files import LabelFiles
from scaleda.dataset.labels import find_respelling, folded
from scaleda.dataset.stats import DatasetStats
from scaleda.dataset.validation import ONLY_PARENT, PARENT
from scaleda.errors import ScaledaError, examples

log = logging.getLogger(__name__)
_CLEAR_MAJORITY = 0.8  # of a class's rows, for the parents of the others to count as slips


def find_parents(dataset: Dataset, files: LabelFiles) -> dict[str, str]:
    """Each class's parent, as the column of `--parent` gives it."""
    columns, pairs = dataset.manifest.columns, Counter[tuple[str, str]]()
    if not columns.parent:
        return {}
    label = "item_label" if columns.item_label or files.items else "label"
    for number in range(len(dataset)):
        for block in dataset.shard(number).blocks():
            both = files.join(block).select([label, PARENT]).drop_null()
            if len(both) and both[label].type != pa.string():
                raise ScaledaError("--parent needs one class in a row, not tags.")
            counted = both.group_by([label, PARENT]).aggregate([([], "count_all")]).to_pylist()
            pairs.update({(row[label], row[PARENT]): row["count_all"] for row in counted})
    totals, found = Counter[str](), defaultdict[str, Counter[str]](Counter)
    for (_, parent), count in pairs.items():
        totals[parent] += count
    respelling = find_respelling(totals, ())
    for (name, parent), count in sorted(pairs.items()):
        if (meant := respelling.get(parent, parent)) and not name.startswith(ONLY_PARENT):
            found[name][meant] += count
    if not found:
        raise ScaledaError(f"No row has both a label and a parent in {columns.parent!r}.")
    return {name: _usual_parent(name, parents) for name, parents in found.items()}


def _usual_parent(name: str, parents: Counter[str]) -> str:
    ((usual, count),) = parents.most_common(1)
    if count < _CLEAR_MAJORITY * parents.total():
        raise ScaledaError(
            f"The label {name!r} stands under several parents: {examples(parents)}. Give it a "
            "name of its own under each."
        )
    if count < parents.total():
        log.warning("%r has several parents. The commonest, %r, counts.", name, usual)
    return usual


def without_parent_labels(
    stats: DatasetStats, parents: dict[str, str], named: list[str]
) -> DatasetStats:
    """The stats without the labels that name only a parent. The `named` topics stay classes."""
    broader = {parent.casefold() for name, parent in parents.items() if name != parent}
    broader -= {name.casefold() for name in named}

    def is_class(label: str) -> bool:
        is_code = stats.label_type != "string"  # class 5 is not parent 5
        is_child = parents.get(label, label).casefold() != label.casefold()
        is_parent = label.casefold() in broader and not (is_child or is_code)
        return not (is_parent or label.startswith(ONLY_PARENT))

    counts = dict(zip(stats.classes, stats.class_counts, strict=True))
    kept = {label: count for label, count in counts.items() if is_class(label)}
    if not (parents and (others := sum(counts.values()) - sum(kept.values()))):
        return stats
    log.info("%s labels name only a parent, and teach the model that much.", f"{others:,}")
    if both := [name for name in counts if name not in kept and not name.startswith(ONLY_PARENT)]:
        log.info("%s is no class, but a parent. A --taxonomy can make it both.", examples(both))
    groups = stats.labelled_groups - (0 if stats.items_lead else others)
    sizes = {"class_counts": tuple(kept.values()), "labelled_groups": max(0, groups)}
    return stats.model_copy(update={"classes": tuple(kept)} | sizes)


def with_parents(stats: DatasetStats, parents: dict[str, str]) -> DatasetStats:
    """The stats with the parent of each class. A class that has none is its own."""
    own = tuple(parents.get(name, name) for name in stats.classes)
    has_parents = stats.task == "multiclass" and own != stats.classes
    return stats.model_copy(update={"parents": own}) if has_parents else stats


def parent_ids(labels: pa.ChunkedArray, stats: DatasetStats) -> Array:
    """For each label that names only a parent, that parent's id; `UNKNOWN` for any other."""
    if not stats.parents or labels.type != pa.string():
        return np.full(len(labels), UNKNOWN)
    written = contiguous(labels)
    names = folded(pc.replace_substring_regex(written, f"^{ONLY_PARENT}", ""))
    ids = pc.index_in(names, folded(pa.array(stats.parents)))
    return np.asarray(
        pc.if_else(pc.is_in(written, pa.array(stats.classes)), None, ids).fill_null(UNKNOWN)
    )


def topic_parents(parents: tuple[str, ...], topics: int) -> Array:
    """(topics,) the id of each topic's parent, which is the position of its first class.

    A topic beyond the classes is its own parent.
    """
    ids = np.arange(topics)
    _, firsts, inverse = np.unique(parents, return_index=True, return_inverse=True)
    ids[: len(parents)] = firsts[inverse]
    return ids

"""Telling from a dataset's labels whether they are classes, tags or numbers."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import Array
from scaleda.dataset.stats import DatasetStats, TaskName
from scaleda.errors import ScaledaError, examples
from scaleda.inputs import cells
from scaleda.limits import Limits

_SEPARATORS = re.compile(r"\s*[,;|]\s*")
_THOUSANDS = re.compile(r"[-+−–(]?[1-9]\d{0,2}([,.]\d{3})+[-)]?")
_UNITS = " %$€£¥"
_OTHER_MODELS = "This model predicts classes. For tags or numbers, use: scaleda train auto"


def resolve_task(
    stats: DatasetStats, asked: TaskName | None, possible: Collection[TaskName], strict: bool = True
) -> DatasetStats:
    """`stats` with the task that was `asked` for, or else the one that the labels imply.

    It must be one of the model's `possible` tasks. A model that has none reads no labels.
    Labels that may or may not be classes are refused if `strict`, and are otherwise classes.
    """
    if not possible:
        return stats.model_copy(
            update={"classes": (), "class_counts": (), "labelled_groups": 0, "labelled_items": 0}
        )
    if asked and asked not in possible:
        raise ScaledaError(f"task={asked} is not possible. {_OTHER_MODELS}.")
    if not stats.classes:
        return stats
    task = asked or _implied(stats, strict)
    if cells.is_tags(stats.label_type) and task != "multilabel":
        advice = f"They do not suit the task {task}" if "multilabel" in possible else _OTHER_MODELS
        raise ScaledaError(f"The labels are lists of tags. {advice}.")
    if task not in possible:
        raise ScaledaError(
            f"The labels look like numbers: {examples(stats.classes)}. {_OTHER_MODELS}. "
            "If they are names of classes, set task=multiclass."
        )
    if task == "regression":
        check_numbers(stats.classes)
        return stats.model_copy(
            update={"task": task, "classes": (), "class_counts": (), "label_type": "double"}
        )
    if len(stats.classes) > (limits := Limits.current()).labels:
        raise ScaledaError(
            f"There are more different labels than {limits.describe('labels')}, such as "
            f"{examples(stats.classes)}. Is it the right column?"
        )
    return stats.model_copy(update={"task": task})


def check_numbers(labels: Sequence[str]) -> None:
    """Refuse labels that are not numbers, or in which a comma or a point is ambiguous."""
    if others := np.compress(np.isnan(_numbers(labels)), labels).tolist():
        raise ScaledaError(
            f"Regression needs numbers, but the labels include {examples(others)}. "
            "Leave a cell blank where the number is unknown."
        )
    for mark, name in ((",", "comma"), (".", "point")):
        marked = [label for label in labels if set(label) & {",", "."} == {mark}]
        is_doubtful = mark == "," or any("," in label for label in labels)
        if is_doubtful and marked and all(map(_THOUSANDS.fullmatch, marked)):
            raise ScaledaError(
                f"In the labels {examples(marked)}, the {name} may mark thousands or decimals. "
                "Save the numbers with a decimal point and no other mark."
            )


def tag_separator(labels: Sequence[str]) -> str | None:
    """What stands between the tags, if the labels are clearly lists such as `billing, refund`.

    A class may have a comma in its name, but then its parts are no labels and do not recur.
    """
    for mark in ",;|":
        lists = [[tag.strip(" []'\"") for tag in label.split(mark)] for label in labels]
        counts = Counter(tag for tags in lists for tag in set(tags))
        several = [tags for tags in lists if len(tags) > 1]
        recombined = [tags for tags in several if all(counts[tag] > 1 for tag in tags)]
        places = {(tag, min(place, 1)) for tags in lists for place, tag in enumerate(tags)}
        are_levels = len(places) == len(counts)  # as in "Sport|Tennis" or "Paris, Texas"
        are_numbers = not np.isnan(_numbers([*counts])).any() and mark == ","
        if len(recombined) > max(1, len(several) / 2) and not (are_levels or are_numbers):
            return mark
    return None


def are_ratings(labels: Sequence[str]) -> bool:
    """Whether the labels are a few whole numbers in a row, such as 1 to 5."""
    numbers = np.sort(_numbers(labels))
    return 3 <= len(numbers) <= 11 and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())


def _implied(stats: DatasetStats, strict: bool) -> TaskName:
    if cells.is_tags(stats.label_type):
        return "multilabel"
    labels, numbers = stats.classes, _numbers([label.strip(_UNITS) for label in stats.classes])
    numbers = numbers[~np.isnan(numbers)]
    is_mixed = len(numbers) < len(labels) and strict  # is asked about below
    if len(numbers) > len(labels) / 2 and (numbers % 1).any() and not is_mixed:
        return "regression"
    if strict and len(numbers) > max(2, len(labels) / 2):
        raise ScaledaError(
            f"Labels such as {examples(labels)} may be names of classes or numbers. "
            "Set task=multiclass or task=regression."
        )
    if strict and (listed := like_lists(labels)):
        raise ScaledaError(
            f"Labels such as {examples(listed)} may be classes or lists of tags. "
            "Set task=multiclass, or name what stands between tags with --label-separator."
        )
    return "multiclass"


def _numbers(labels: Sequence[str]) -> Array:
    return cells.as_numbers(pa.array(labels, pa.string()))


def like_lists(labels: Sequence[str]) -> list[str]:
    """Those in brackets, or with a part that is also a label of its own."""
    known = set(labels)
    return [
        label
        for label in labels
        if label[0] + label[-1] == "[]" or known & (set(_SEPARATORS.split(label)) - {label})
    ]

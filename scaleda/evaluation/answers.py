"""Which of a model's answers are right, and how precise those are that pass as `ok`."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import UNKNOWN, Array, contiguous, to_mask
from scaleda.artifact.saved_model import SavedModel
from scaleda.dataset.parents import parent_ids
from scaleda.inference.predictor import ScoredBatch
from scaleda.inference.tables import PARENT
from scaleda.inputs.cells import as_labels, as_tag_lists
from scaleda.tasks.base import Task
from scaleda.tasks.calibration import Level
from scaleda.tasks.classes import Classes
from scaleda.tasks.metrics import PairCounts

_ALL = ""  # in place of a class


class Answers(NamedTuple):
    """The answers for those groups or items of a batch that have a label."""

    level: Level
    truths: pa.Array
    labels: pa.Array
    confidences: pa.Array
    is_ok: Array
    is_right: Array
    groups: Array  # their keys
    parents: "ParentAnswers | None"


class ParentAnswers(NamedTuple):
    """The parents of those answers, if the model backs off to parents."""

    confidences: pa.Array
    is_only: Array  # whether the status is `parent_only`
    is_right: Array


def classes_only(model: SavedModel, rows: pa.Table) -> pa.Table:
    """The rows without the labels that name only a parent, which cannot judge a class."""
    for name in ("label", "item_label"):
        if (is_parent := parent_ids(rows[name], model.manifest.stats) != UNKNOWN).any():
            labels = pc.if_else(is_parent, None, rows[name])
            rows = rows.set_column(rows.column_names.index(name), name, labels)
    return rows


def judge(model: SavedModel, scored: ScoredBatch) -> Iterator[Answers]:
    """The answers of each level that has labels, if they can be right or wrong."""
    rows, batch, scores = classes_only(model, scored.rows), scored.batch, scored.scores
    keys, levels = rows["key"].to_numpy(), list[tuple[Level, Task, str, str, pa.Table, Array]]()
    if model.manifest.stats.task and model.task.HAS_CONFIDENCE and not batch.continues:
        levels.append(("groups", model.task, "label", "label", scores.groups, batch.offsets[:-1]))
    if model.scorer.named and scores.items and rows["item_label"].type == pa.string():
        levels.append(
            ("items", Classes(()), "item_label", "topic", scores.items, np.arange(len(rows)))
        )
    for level, task, truth, answer, table, places in levels:
        truths = contiguous(rows[truth].take(places))
        if (is_known := to_mask(truths.is_valid())).any():
            own = {
                n: contiguous(table[n]).filter(is_known) for n in (answer, "confidence", "status")
            }
            _, is_right = task.count(truths.drop_null(), own[answer])
            assert is_right is not None
            is_ok = to_mask(pc.equal(own["status"], "ok"))
            facts = own[answer], own["confidence"], is_ok, is_right, keys[places][is_known]
            known = truths.drop_null()
            yield Answers(level, known, *facts, _parents(model, known, table, is_known))


def _parents(
    model: SavedModel, truths: pa.Array, table: pa.Table, is_known: Array
) -> ParentAnswers | None:
    if not (stats := model.manifest.stats).parents:
        return None
    own = table.select(["status", *PARENT]).filter(is_known)
    true = pa.array(stats.parents).take(pc.index_in(truths, pa.array(stats.classes)))
    is_only, is_right = pc.equal(own["status"], "parent_only"), pc.equal(own["parent"], true)
    masks = (to_mask(contiguous(mask)) for mask in (is_only, is_right))
    return ParentAnswers(contiguous(own["parent_confidence"]), *masks)


def count_passed(answers: Answers) -> PairCounts:
    """For each answer and for all, how many were "given", "passed", and passed and were "right"."""
    lists, counts = as_tag_lists(as_labels(answers.labels, "label")), PairCounts()
    masks = np.ones(len(lists), bool), answers.is_ok, answers.is_ok & answers.is_right
    for name, mask in zip(("given", "passed", "right"), masks, strict=True):
        found = pc.value_counts(lists.filter(mask).flatten()).to_pylist()
        counts += Counter({(row["values"], name): row["counts"] for row in found})
        counts[_ALL, name] = int(mask.sum())
    if parents := answers.parents:
        counts[_ALL, "parents"] = int(parents.is_only.sum())
        counts[_ALL, "right parents"] = int((parents.is_only & parents.is_right).sum())
    return counts


def passed_figures(counts: PairCounts) -> dict[str, Any]:
    """The number, share and precision of the answers that pass, overall and for each class."""

    def figures(label: str) -> dict[str, Any]:
        given, passed, right = (counts[label, name] for name in ("given", "passed", "right"))
        precision = right / passed if passed else None
        return {"count": passed, "share": passed / given, "precision": precision}

    labels = sorted({label for label, _ in counts} - {_ALL})
    found = figures(_ALL) | {"per_topic": {label: figures(label) for label in labels}}
    if count := counts[_ALL, "parents"]:
        share, precision = count / counts[_ALL, "given"], counts[_ALL, "right parents"] / count
        found["parent_only"] = {"count": count, "share": share, "precision": precision}
    return found

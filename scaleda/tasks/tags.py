"""The task of giving each group any number of tags."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import UNKNOWN, Array, to_mask
from scaleda.arrays.ragged import Ragged, offsets_from_lengths, segment_ids
from scaleda.inputs.cells import as_labels, as_tag_lists
from scaleda.ops.cpu.ranking import Ranking
from scaleda.tasks import metrics
from scaleda.tasks.base import Task
from scaleda.tasks.calibration import Calibration, TagThresholds
from scaleda.tasks.classes import Classes
from scaleda.tasks.curve import fit_curve
from scaleda.tasks.metrics import PairCounts

_SIDES = ("truth", "answer", "both")


class Tags(Task):
    """Targets are (G, C) ones and zeros, and predictions are a sigmoid for each tag."""

    METRIC, metric = "micro_f1", staticmethod(metrics.f1)

    def encode(self, labels: pa.Array) -> tuple[Array, Ragged]:
        lists = as_tag_lists(labels)
        ids = self.class_ids(lists.flatten())
        tags = Ragged(offsets_from_lengths(pc.list_value_length(lists).fill_null(0)), ids)
        return np.where(to_mask(labels.is_valid()), 0, UNKNOWN), tags.filter(ids != UNKNOWN)

    def targets(self, labels: Array, lists: Ragged, first_rows: Array) -> Array:
        targets = np.zeros((len(first_rows), len(self.classes)), np.float32)
        tags = lists.take(first_rows)
        targets[segment_ids(tags.offsets), tags.values] = 1
        return targets

    def decode(
        self, predictions: Array, names: pa.Array, calibration: Calibration, top: int | None
    ) -> dict[str, pa.Array]:
        chosen = calibration.tags.choose(predictions)
        groups, tags = np.nonzero(chosen)
        likeliest_first = tags[np.lexsort((-predictions[chosen], groups))]
        offsets = offsets_from_lengths(chosen.sum(1)).astype(np.int32)
        return {
            "label": pa.ListArray.from_arrays(offsets, names.take(likeliest_first)),
            "confidence": calibration.tags.probability(predictions),
            "labels": Ranking.of(predictions, top).listed(names, ("label", "probability")),
        }

    def calibrate(self, summaries: Array, targets: Array, macro: bool) -> Calibration:
        rule = TagThresholds.fit(summaries, targets, macro)
        is_right = (rule.choose(summaries) == targets).all(1)
        return Calibration(tags=rule, groups=fit_curve(rule.probability(summaries), is_right))

    def answers(self, summaries: Array, targets: Array, macro: bool) -> Array:
        return TagThresholds.fit(summaries, targets, macro).choose(summaries)

    def scores(self, answers: Array, targets: Array) -> dict[str, float]:
        return metrics.f1_scores(targets.sum(0), answers.sum(0), (answers * targets).sum(0))

    def constant_answer(self, targets: Array) -> Array:
        return np.asarray(np.arange(targets.shape[1]) == targets.sum(0).argmax())

    def linear_answers(self, known: Any, targets: Array, new: Any) -> Array:
        each = (Classes(()).linear_answers(known, tag.astype(int), new) for tag in targets.T)
        return np.column_stack(list(each))

    def count(self, truths: pa.Array, answers: pa.Array) -> tuple[PairCounts, Array]:
        """Counts are by tag and side: "truth", "answer" or "both". The tag "" counts whole rows."""
        tables, counts = _tag_tables(truths, answers), PairCounts()
        for side, table in zip(_SIDES, tables, strict=True):
            counted = table.group_by("tag").aggregate([([], "count_all")]).to_pylist()
            counts.update({(row["tag"], side): row["count_all"] for row in counted})
        truth, answer, both = (np.bincount(t["row"], minlength=len(truths)) for t in tables)
        is_right = truth + answer == 2 * both
        counts["", "truth"], counts["", "both"] = len(truths), int(is_right.sum())
        return counts, is_right

    def figures(self, counts: PairCounts) -> dict[str, Any]:
        """`accuracy` is the share of rows whose whole set of tags is right."""
        tags = sorted({tag for tag, _ in counts} - {""})
        sides = [np.array([counts[tag, side] for tag in tags]) for side in _SIDES]
        return {
            "labelled": counts["", "truth"],
            "accuracy": counts["", "both"] / counts["", "truth"],
            **metrics.f1_scores(*sides),
            "unseen_labels": sorted(set(tags) - set(self.classes)),
            "per_topic": metrics.per_label(tags, *sides),
        }

    def metric_terms(self, truths: pa.Array, answers: pa.Array) -> dict[str, Array]:
        tables = _tag_tables(truths, answers)
        truth, answer, both = (np.bincount(t["row"], minlength=len(truths)) for t in tables)
        return {"both": both, "either": truth + answer}

    def compare(self, teacher: Array, student: Array, calibration: Calibration) -> Array:
        rule = calibration.tags
        same = np.where(rule.choose(student), teacher, 1 - teacher).prod(1)
        return np.column_stack([rule.probability(teacher), same, rule.probability(student)])


def _tag_tables(truths: pa.Array, answers: pa.Array) -> tuple[pa.Table, ...]:
    truth, answer = _tag_rows(as_tag_lists(truths)), _tag_rows(answers)
    return truth, answer, truth.join(answer, ["row", "tag"], join_type="inner")


def _tag_rows(lists: pa.Array) -> pa.Table:
    rows = np.repeat(np.arange(len(lists)), lists.value_lengths())
    return pa.table({"row": rows, "tag": as_labels(lists.flatten(), "label")})

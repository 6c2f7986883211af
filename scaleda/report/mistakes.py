"""A model's commonest mistakes, each with some of the rows that it made it on."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import Array, contiguous, to_mask
from scaleda.artifact.saved_model import SavedModel
from scaleda.evaluation.answers import classes_only
from scaleda.inference.predictor import ScoredBatch
from scaleda.inputs.cells import as_labels, as_numbers, as_tag_lists
from scaleda.inputs.columns import Columns
from scaleda.report.examples import BestRows, Quote
from scaleda.tasks.classes import count_pairs
from scaleda.tasks.metrics import PairCounts
from scaleda.tasks.numbers import Numbers

_SHOWN, _EXAMPLES, _MATRIX_LABELS = 10, 3, 25
_BETWEEN = "\x1f"  # joins a truth and an answer into the name of a bucket


@dataclass(frozen=True)
class Mistake:
    """A truth and the wrong answer that it got, with how often, and examples."""

    truth: str
    answer: str
    count: int
    of: int  # that had this truth
    quotes: list[Quote]


class Mistakes:
    """Collects the wrong answers of groups and of items. Of numbers, it keeps the furthest off."""

    def __init__(self, model: SavedModel, columns: Columns) -> None:
        self._model, self._errors = model, dict[tuple[str, str], float]()
        self._pairs = {level: Counter[tuple[str, str]]() for level in ("groups", "items")}
        self._rows = {level: BestRows(columns, _EXAMPLES) for level in self._pairs}

    def add(self, scored: ScoredBatch) -> None:
        """Compare a scored batch with its labels."""
        rows, batch, scores = classes_only(self._model, scored.rows), scored.batch, scored.scores
        truths, items = contiguous(rows["label"].take(batch.offsets[:-1])), scores.items
        if self._model.manifest.stats.task and truths.null_count < len(truths):
            answers = contiguous(scores.groups["label"])
            if isinstance(self._model.task, Numbers):
                truths, answers = self._furthest(as_numbers(truths), answers.to_numpy())
            # A group is best shown by an item that led the model to its answer.
            led = np.ones(len(rows))
            if items is not None:
                agrees = pc.equal(items["topic"], scores.groups["topic"].take(batch.groups))
                led = to_mask(contiguous(agrees)) + _first_shares(items)
            self._add("groups", rows, _texts(truths), _texts(answers), batch.groups, led)
        if items is not None and self._model.scorer.named:
            truths, answers = (_texts(contiguous(c)) for c in (rows["item_label"], items["topic"]))
            sureness = _first_shares(items)
            self._add("items", rows, truths, answers, np.arange(len(rows)), sureness)

    def _furthest(self, truths: Array, answers: Array) -> tuple[pa.Array, pa.Array]:
        """Numbers as texts, which are null but for the few with the largest errors."""
        errors, texts = np.nan_to_num(abs(truths - answers)), np.full((2, len(truths)), None)
        for group in np.argsort(-errors)[: min(_SHOWN, np.count_nonzero(errors))]:
            answer = round(answers[group], 2 - int(np.floor(np.log10(errors[group]))))
            texts[:, group] = pair = f"{truths[group]:.12g}", f"{answer:.12g}"
            self._errors[pair] = errors[group]
        return pa.array(texts[0], pa.string()), pa.array(texts[1], pa.string())

    def _add(
        self,
        level: str,
        rows: pa.Table,
        truths: pa.Array,
        answers: pa.Array,
        owners: Array,
        scores: Array,
    ) -> None:
        """`owners` has the place of each row's truth and answer."""
        self._pairs[level] += count_pairs(truths, answers)
        is_wrong = to_mask(pc.not_equal(truths, answers))[owners]
        buckets = pc.binary_join_element_wise(truths, answers, _BETWEEN).take(owners[is_wrong])
        self._rows[level].add(rows.filter(is_wrong), np.asarray(buckets), scores[is_wrong])

    def commonest(self) -> dict[str, list[Mistake]]:
        """By level, for each level that had labels."""
        return {level: self._commonest(level) for level, pairs in self._pairs.items() if pairs}

    def _commonest(self, level: str) -> list[Mistake]:
        pairs, totals = self._pairs[level], Counter[str]()
        for (truth, _), count in pairs.items():
            totals[truth] += count
        wrong = sorted(pair for pair in pairs if pair[0] != pair[1])
        wrong.sort(key=lambda pair: -self._errors.get(pair, pairs[pair]))
        quotes = self._rows[level].quotes
        return [
            Mistake(*pair, pairs[pair], totals[pair[0]], quotes(_BETWEEN.join(pair)))
            for pair in wrong[:_SHOWN]
        ]


def _texts(labels: pa.Array) -> pa.Array:
    """Each class as text, or each list of tags as one text."""
    return pc.binary_join(as_tag_lists(as_labels(labels, "label")), ", ")


def _first_shares(items: pa.Table) -> Array:
    """The probability of each item's answer, in scores that list one topic."""
    return np.asarray(contiguous(items["topics"]).flatten().field("share"))


def confusions(pairs: PairCounts) -> dict[str, Any]:
    """The labels of the commonest confusions, with those that are confused side by side."""
    totals, labels = Counter[str](), dict[str, None]()
    for (truth, _), count in pairs.items():
        totals[truth] += count
    wrong = Counter({pair: pairs[pair] for pair in sorted(pairs) if pair[0] != pair[1]})
    confused = [pair for pair, _ in wrong.most_common()]
    for pair in [*confused, *([label] for label in sorted(totals))]:
        if len(labels.keys() | set(pair)) <= _MATRIX_LABELS:
            labels |= dict.fromkeys(pair)
    shown = sum(count for pair, count in wrong.items() if labels.keys() >= set(pair))
    return {
        "labels": [*labels],
        "totals": totals,
        "pairs": pairs,
        "shown": shown,
        "errors": wrong.total(),
    }

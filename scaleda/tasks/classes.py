"""The task of giving each group exactly one of several classes."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import Array, one_hot, to_mask
from scaleda.arrays.ragged import NO_LISTS, Ragged
from scaleda.dataset.parents import topic_parents
from scaleda.inputs.cells import as_text
from scaleda.ops.cpu.ranking import Ranking
from scaleda.tasks import metrics
from scaleda.tasks.base import Task
from scaleda.tasks.calibration import Calibration
from scaleda.tasks.curve import fit_curve
from scaleda.tasks.metrics import PairCounts
from scaleda.tasks.parents import sibling_shares


class Classes(Task):
    """Targets are (G,) positions in `classes`, and predictions are a softmax."""

    METRIC, metric = "accuracy", staticmethod(metrics.accuracy)

    def encode(self, labels: pa.Array) -> tuple[Array, Ragged]:
        return self.class_ids(labels), NO_LISTS

    def targets(self, labels: Array, lists: Ragged, first_rows: Array) -> Array:
        return labels

    def decode(
        self, predictions: Array, names: pa.Array, calibration: Calibration, top: int | None
    ) -> dict[str, pa.Array]:
        ranking = Ranking.of(predictions, top)
        listed = ranking.listed(names, ("label", "probability"))
        return {"label": ranking.best(names), "confidence": ranking.values[:, 0], "labels": listed}

    def doubts(self, predictions: Array, targets: Array) -> Array:
        """(G,) the probability that each target is not the class."""
        return np.asarray(1 - predictions[np.arange(len(targets)), targets].astype(float))

    def summarise(self, predictions: Array) -> Array:
        """Each row's likeliest class, its probability and, if there are parents, its siblings'."""
        columns = [predictions.argmax(1), predictions.max(1)]
        if self.parents:
            above = topic_parents(self.parents, predictions.shape[1])
            columns.append(sibling_shares(predictions, above))
        return np.column_stack(columns)

    def calibrate(self, summaries: Array, targets: Array, macro: bool) -> Calibration:
        return Calibration(groups=fit_curve(summaries[:, 1], summaries[:, 0] == targets))

    def answers(self, summaries: Array, targets: Array, macro: bool) -> Array:
        return summaries[:, 0].astype(np.int64)

    def scores(self, answers: Array, targets: Array) -> dict[str, float]:
        sides = targets, answers, targets[answers == targets]
        found = metrics.f1_scores(
            *(np.bincount(s, minlength=max(answers.max(), targets.max()) + 1) for s in sides)
        )
        return {"accuracy": found["micro_f1"], "macro_f1": found["macro_f1"]}

    def constant_answer(self, targets: Array) -> Array:
        return np.asarray(np.bincount(targets).argmax())

    def linear_answers(self, known: Any, targets: Array, new: Any) -> Array:
        from sklearn.svm import LinearSVC

        if not np.ptp(targets):
            return np.full(new.shape[0], targets[0])
        svm = LinearSVC(dual=True, tol=0.1, random_state=0)  # liblinear's own defaults
        return np.asarray(svm.fit(known, targets).predict(new))

    def count(self, truths: pa.Array, answers: pa.Array) -> tuple[PairCounts, Array]:
        answers = as_text(answers, "label").cast(pa.string())
        return count_pairs(truths, answers), to_mask(pc.equal(truths, answers))

    def figures(self, counts: PairCounts) -> dict[str, Any]:
        """A label that the model never saw counts as a miss, and is named."""
        truths, answers = Counter[str](), Counter[str]()
        for (truth, answer), count in counts.items():
            truths[truth] += count
            answers[answer] += count
        labels = sorted(truths.keys() | (answers.keys() & set(self.classes)))
        sides = np.array([(truths[k], answers[k], counts[k, k]) for k in labels]).T
        accuracy = float(metrics.accuracy({"right": sides[2].sum(), "count": counts.total()}))
        return {
            "accuracy": accuracy,
            "micro_f1": accuracy,  # they are the same when each row has one label
            "macro_f1": metrics.f1_scores(*sides)["macro_f1"],
            "unseen_labels": sorted(truths.keys() - set(self.classes)),
            "per_topic": metrics.per_label(labels, *sides),
        }

    def metric_terms(self, truths: pa.Array, answers: pa.Array) -> dict[str, Array]:
        return {"right": self.count(truths, answers)[1]}

    def compare(self, teacher: Array, student: Array, calibration: Calibration) -> Array:
        same = teacher[np.arange(len(teacher)), student.argmax(1)]
        return np.column_stack([teacher.max(1), same, student.max(1)])

    def label_matrix(self, targets: Array) -> Any:
        return one_hot(targets, len(self.classes))


def count_pairs(truths: pa.ChunkedArray, answers: pa.ChunkedArray) -> PairCounts:
    """How often each truth met each answer. Truths that are blank or no classes are left out."""
    if truths.type != pa.string():
        return Counter()
    table = pa.table({"truth": truths, "answer": answers}).drop_null()
    counted = table.group_by(["truth", "answer"]).aggregate([([], "count_all")])
    return Counter({(row["truth"], row["answer"]): row["count_all"] for row in counted.to_pylist()})

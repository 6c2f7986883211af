"""The interface of a task. Shapes: N rows, G groups, C classes or tags."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy

from scaleda.arrays.dense import UNKNOWN, Array
from scaleda.arrays.ragged import Ragged
from scaleda.tasks.calibration import Calibration

COMMONEST_LABELS = 3  # that describe a topic


@dataclass(frozen=True)
class Task(ABC):
    """Everything that depends on the kind of label: targets, loss, decoding and metrics."""

    METRIC: ClassVar[str]  # the figure by which epochs and models are compared
    # Gives that figure from the sums of `metric_terms` and their `count`, elementwise.
    metric: ClassVar["staticmethod[[dict[str, Any]], Any]"]
    HAS_CONFIDENCE: ClassVar[bool] = True
    classes: tuple[str, ...]  # the classes or tags, as text
    parents: tuple[str, ...] = ()  # of each class, if any has one

    def class_ids(self, labels: pa.Array) -> Array:
        """The position of each label in `classes`, or `UNKNOWN` for any other value."""
        if labels.type != pa.string():
            return np.full(len(labels), UNKNOWN, np.int32)
        return np.asarray(pc.index_in(labels, self._class_array).fill_null(UNKNOWN))

    @cached_property
    def _class_array(self) -> pa.Array:
        return pa.array(self.classes, pa.string())

    @abstractmethod
    def encode(self, labels: pa.Array) -> tuple[Array, Ragged]:
        """For each stored label, an id that is `UNKNOWN` if it is blank, and any list of values.

        A label that does not suit the task counts as blank, since scoring takes any input.
        """

    @abstractmethod
    def targets(self, labels: Array, lists: Ragged, first_rows: Array) -> Array:
        """Each group's target, from its id in `labels` and the list of its first row."""

    @abstractmethod
    def decode(
        self, predictions: Array, names: pa.Array, calibration: Calibration, top: int | None
    ) -> dict[str, pa.Array]:
        """The columns `label`, `labels` if there are classes, and the uncalibrated `confidence`."""

    def doubts(self, predictions: Array, targets: Array) -> Array:
        """(G,) how far each target is from its prediction: for tags, the furthest tag."""
        return np.asarray(abs(predictions - targets).max(1))

    def summarise(self, predictions: Array) -> Array:
        """As much of some predictions as `calibrate` and `answers` need."""
        return predictions

    def calibrate(self, summaries: Array, targets: Array, macro: bool) -> Calibration:
        """Fit thresholds and confidence to held-out predictions. `macro` aims at macro-F1."""
        return Calibration()

    def answers(self, summaries: Array, targets: Array, macro: bool) -> Array:
        """Held-out predictions in the form of their `targets`, to which thresholds are fitted."""
        return summaries

    @abstractmethod
    def scores(self, answers: Array, targets: Array) -> dict[str, float]:
        """`METRIC`, and macro-F1 if there are classes, from answers in the form of the targets."""

    @abstractmethod
    def constant_answer(self, targets: Array) -> Array:
        """The best answer that ignores the input, such as the commonest class."""

    @abstractmethod
    def linear_answers(self, known: Any, targets: Array, new: Any) -> Array:
        """What a plain linear model answers for the features `new`, after learning from `known`."""

    @abstractmethod
    def count(self, truths: pa.Array, answers: pa.Array) -> tuple[Any, Array | None]:
        """Counts for `figures` that add up across shards, and which answers are right."""

    @abstractmethod
    def figures(self, counts: Any) -> dict[str, Any]:
        """The figures that `scaleda evaluate` shows."""

    @abstractmethod
    def metric_terms(self, truths: pa.Array, answers: pa.Array) -> dict[str, Array]:
        """What each answer adds to each of the sums that `METRIC` is computed from."""

    @abstractmethod
    def compare(self, teacher: Array, student: Array, calibration: Calibration) -> Array:
        """A row for each pair of predictions. If there is a confidence, it has three probabilities:
        the teacher's of its own answer and of the student's, and the student's of its own.
        """

    def agreement(self, compared: Array) -> float:
        """The share of the rows of `compare` in which both gave the same answer."""
        return float(np.mean(compared[:, 0] == compared[:, 1]))

    def label_matrix(self, targets: Array) -> Any:
        """The targets as a matrix with one row for each group, which may be sparse."""
        return targets

    def memberships(self, targets: Array) -> Any:
        """A sparse matrix of how far each group belongs to each class."""
        return scipy.sparse.csr_array(self.label_matrix(targets))

    def describe(self, means: Array) -> dict[str, Any]:
        """The fields that describe a topic, from the mean row of `label_matrix` within it."""
        commonest = np.argsort(-means, kind="stable")[:COMMONEST_LABELS]
        return {"labels": [{"label": self.classes[c], "share": means[c]} for c in commonest]}

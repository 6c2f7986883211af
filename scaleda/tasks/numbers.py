"""The task of predicting one number for each group, such as a rating."""

from typing import Any

import numpy as np
import pyarrow as pa
import scipy

from scaleda.arrays.dense import UNKNOWN, Array
from scaleda.arrays.ragged import Ragged
from scaleda.inputs.cells import as_numbers
from scaleda.tasks import metrics
from scaleda.tasks.base import Task
from scaleda.tasks.calibration import Calibration


class Numbers(Task):
    """Targets and predictions are (G, 1) numbers."""

    METRIC, metric = "r2", staticmethod(metrics.r2)
    HAS_CONFIDENCE = False

    def encode(self, labels: pa.Array) -> tuple[Array, Ragged]:
        numbers = as_numbers(labels)
        lists = Ragged(np.arange(len(labels) + 1), np.nan_to_num(numbers))
        return np.where(np.isnan(numbers), UNKNOWN, 0), lists

    def targets(self, labels: Array, lists: Ragged, first_rows: Array) -> Array:
        return lists.values[first_rows, None].astype(np.float64)

    def decode(
        self, predictions: Array, names: pa.Array, calibration: Calibration, top: int | None
    ) -> dict[str, pa.Array]:
        confidence = pa.nulls(len(predictions), pa.float32())
        return {"label": pa.array(predictions[:, 0]), "confidence": confidence}

    def scores(self, answers: Array, targets: Array) -> dict[str, float]:
        y, errors = targets - targets.mean(), np.square(answers - targets)
        sums = {"count": len(y), "y": 0, "squares": np.square(y).sum(), "error": errors.sum()}
        return {"r2": float(metrics.r2(sums))}

    def constant_answer(self, targets: Array) -> Array:
        return np.asarray(targets.mean(0))

    def linear_answers(self, known: Any, targets: Array, new: Any) -> Array:
        from sklearn.linear_model import Ridge

        return np.asarray(Ridge().fit(known, targets[:, 0]).predict(new)[:, None])

    def count(self, truths: pa.Array, answers: pa.Array) -> tuple[dict[str, float], None]:
        terms = self.metric_terms(truths, answers)
        terms |= {"count": np.ones(len(truths)), "distance": np.sqrt(terms["error"])}
        return {name: float(values.sum()) for name, values in terms.items()}, None

    def figures(self, counts: dict[str, float]) -> dict[str, Any]:
        """R² is predictive: 1 less the squared error over the evaluated labels' own variance."""
        labels_differ = (
            counts["squares"] - counts["y"] ** 2 / counts["count"] > 1e-12 * counts["squares"]
        )
        return {
            "labelled": int(counts["count"]),
            "r2": float(self.metric(counts)) if labels_differ else None,
            "rmse": (counts["error"] / counts["count"]) ** 0.5,
            "mae": counts["distance"] / counts["count"],
        }

    def metric_terms(self, truths: pa.Array, answers: pa.Array) -> dict[str, Array]:
        y = as_numbers(truths)
        return {"y": y, "squares": y**2, "error": (y - answers.to_numpy()) ** 2}

    def compare(self, teacher: Array, student: Array, calibration: Calibration) -> Array:
        return np.hstack([teacher, student])

    def agreement(self, compared: Array) -> float:
        """The R² of the student's numbers against the teacher's."""
        return self.scores(compared[:, 1], compared[:, 0])["r2"]

    def memberships(self, targets: Array) -> Any:
        """A number belongs to the classes low and high, by its rank."""
        ordered = np.sort(targets[:, 0])
        ranks = sum(ordered.searchsorted(targets, side) for side in ("left", "right"))
        high = ranks / max(1, 2 * len(ordered))
        return scipy.sparse.csr_array(np.hstack([1 - high, high]))

    def describe(self, means: Array) -> dict[str, Any]:
        return {"mean_label": means[0]}

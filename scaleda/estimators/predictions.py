"""The methods by which scikit-learn uses a classifier, a regressor or a transformer."""

from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import TransformerMixin
from sklearn.utils import ClassifierTags, RegressorTags, TransformerTags
from sklearn.utils.metaestimators import available_if

from scaleda.arrays.dense import Array
from scaleda.errors import in_python_terms
from scaleda.estimators.analysis import AnalysisMethods
from scaleda.inference import pipeline
from scaleda.inference.options import ScoreOptions
from scaleda.inference.pipeline import score_table
from scaleda.inputs.cells import as_labels
from scaleda.inputs.python_values import as_arrow
from scaleda.models import AUTO, model_spec
from scaleda.tasks import metrics
from scaleda.tasks.classes import count_pairs

_LEVELS = "groups", "items", "topics"
_LEAST_PROBABILITY = 1e-30


class PredictionMethods(TransformerMixin, AnalysisMethods):  # type: ignore[misc]
    """Answers as arrays, with one row for each row of the table."""

    @in_python_terms()
    def transform(self, table: Any, **columns: Any) -> Array:
        """(rows, topics) each row's probability of each topic, in the order of `topics_`."""
        return self._topics_of(table, columns)

    @in_python_terms()
    def fit_transform(self, table: Any, y: Any = None, **columns: Any) -> Array:
        """`fit`, and then `transform` of the same rows.

        A pipeline passes its `y` to every step. If a number of `topics` was asked for, those are
        discovered, and `y` does not turn them into classes.
        """
        is_ignored = self.topics is not None and self._MODEL != "tam"
        self.fit(table, None if is_ignored else y, **columns)
        return self._topics_of(table, {"group": columns["group"]} if "group" in columns else {})

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The id of the topic in each column of `transform`."""
        return np.asarray(self._model.topic_ids.to_pylist(), object)

    @property
    def n_features_in_(self) -> int:
        """The length of the vectors that it reads, or else the number of its input columns."""
        return self._model.raw_vector_length or len(self._model.manifest.columns.content)

    @in_python_terms()
    def predict(self, table: Any, **columns: Any) -> Array:
        """Each row's likeliest topic. If all topics are labels, they have the labels' type.

        A model of tags or numbers, and TAM, give the class, tags or number of the row's group.
        """
        if not self._predicts_for_groups:
            return np.asarray(np.asarray(self._answers)[self._topics_of(table, columns).argmax(1)])
        scores = score_table(self._predictor(ScoreOptions(top=1)), *self._rows(table, columns))
        return np.asarray(scores.one_row_per_input()["group_label"])

    @available_if(lambda self: not self._is_regressor)  # type: ignore[untyped-decorator]
    @in_python_terms()
    def predict_proba(self, table: Any, **columns: Any) -> Array:
        """(rows, classes) the probabilities behind `predict`, in the order of `classes_`."""
        of_labels = self._predicts_for_groups
        probabilities = pipeline.probabilities(
            self._predictor(), *self._rows(table, columns), of_labels
        )
        return probabilities[:, np.argsort(np.asarray(self._answers))]

    @available_if(lambda self: not self._is_regressor)  # type: ignore[untyped-decorator]
    def decision_function(self, table: Any, **columns: Any) -> Array:
        """(rows, classes) the log odds of each tag, or the log probability of each class.

        For two classes it is (rows,), the log odds of the second.
        """
        probabilities = self.predict_proba(table, **columns).astype(float)
        logs = np.log(probabilities.clip(_LEAST_PROBABILITY))
        if self._model.manifest.stats.task == "multilabel":
            return np.asarray(logs - np.log((1 - probabilities).clip(_LEAST_PROBABILITY)))
        return np.asarray(logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs)

    @property
    def classes_(self) -> Array:
        """The answers that `predict` chooses from, sorted: labels, tags or topic ids."""
        if self._is_regressor:
            raise AttributeError("A model that predicts numbers has no classes_.")
        return np.sort(np.asarray(self._answers))

    def score(self, table: Any, y: Any = None, **columns: Any) -> float:
        """How well `predict` matches `y`: accuracy, micro-F1 for tags, or R² for numbers.

        Without `y`, it is that figure of `evaluate`, on all the table's labels. A model that was
        trained without labels gives the NMI of its topics with the labels, or else their NPMI.
        """
        task = self._model.task if self._model.manifest.stats.task else None
        if y is None:
            found = self.evaluate(table, seen=True, **columns)
            names = [task.METRIC, "agreement"] if task else ["nmi", "npmi"]
            return float(
                next(
                    found[level][name]
                    for name in names
                    for level in _LEVELS
                    if name in found.get(level, ())
                )
            )
        truths = as_labels(as_arrow(list(y)), "y")
        answers = as_arrow(self.predict(table, **columns).tolist())
        if not task:
            return metrics.nmi(count_pairs(truths, answers))
        sums = {name: v.sum() for name, v in task.metric_terms(truths, answers).items()}
        return float(task.metric(sums | {"count": len(truths)}))

    def _topics_of(self, table: Any, columns: dict[str, Any]) -> Array:
        """As `transform`, but an array whatever `set_output` has asked for."""
        return pipeline.probabilities(self._predictor(), *self._rows(table, columns))

    @property
    def _answers(self) -> pa.Array:
        """What each column of the probabilities stands for."""
        model = self._model
        has_own_topics = model.scorer.LABELS_ARE_TOPICS and len(model.classes) < len(model.topics)
        return model.topic_ids if has_own_topics or not model.task.classes else model.classes

    @property
    def _predicts_for_groups(self) -> bool:
        task = self._model.manifest.stats.task
        has_items = (
            self._model.scorer.LABELS_ARE_TOPICS and not self._model.manifest.stats.has_passages
        )
        return bool(task) and not (task == "multiclass" and has_items)

    @property
    def _is_regressor(self) -> bool:
        return (
            self._saved.manifest.stats.task if self._saved else self._settings.get("task")
        ) == "regression"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags(preserves_dtype=["float32"])
        tags.input_tags.string = tags.input_tags.sparse = True
        if self._is_regressor:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        elif self._MODEL == AUTO or model_spec(self._MODEL).tasks:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags

"""What every estimator can do: train, score and evaluate.

Methods that need PyTorch import it when they are called, so that loading and scoring do not.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
from sklearn import exceptions
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, RegressorTags, TransformerTags
from sklearn.utils.metaestimators import available_if

from scaleda.arrays.dense import Array
from scaleda.artifact.compatibility import scoring_columns
from scaleda.artifact.saved_model import SavedModel
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.label_files import LabelFiles
from scaleda.dataset.stats import respelled
from scaleda.engine import Engine
from scaleda.errors import ScaledaError
from scaleda.evaluation.dimensions import Period
from scaleda.inference import pipeline
from scaleda.inference.options import DEFAULT_TOP, ScoreOptions
from scaleda.inference.pipeline import score_table
from scaleda.inference.predictor import Predictor
from scaleda.inference.tables import Scores
from scaleda.inputs.cells import as_labels
from scaleda.inputs.columns import Columns, with_role_names
from scaleda.inputs.python_values import as_arrow
from scaleda.models import AUTO, model_spec
from scaleda.nightly.online import open_memory
from scaleda.readers.in_memory import as_table, column_names, convert_like
from scaleda.storage.location import Location
from scaleda.tasks import metrics
from scaleda.tasks.classes import count_pairs
from scaleda.workflows.calibrate import calibrate
from scaleda.workflows.engines import choose_engine
from scaleda.workflows.evaluate import evaluate
from scaleda.workflows.models import open_model
from scaleda.workflows.shard import shard_table

if TYPE_CHECKING:
    import pandas as pd

_OWN_PARAMS, _LEVELS = ("topics", "workers", "gpu"), ("groups", "items", "topics")


@dataclass(frozen=True)
class Assignment:
    """The result of `assign`: two tables of the kind that was given, pandas, Polars or Arrow."""

    items: Any
    groups: Any
    _join: Callable[[], Any] | None = field(default=None, repr=False, compare=False)

    @cached_property
    def rows(self) -> Any:
        """One row for each row that was given, with its group's columns beside it as `group_*`."""
        return self._join() if self._join else None


class NotFittedError(ScaledaError, exceptions.NotFittedError):  # type: ignore[misc]
    """Raised when an estimator is used before `fit`."""


class Estimator(BaseEstimator):  # type: ignore[misc]
    """Trains a model and scores rows with it."""

    _MODEL: ClassVar[str]
    _saved: SavedModel | None = None

    def __init__(
        self,
        topics: int | Literal["auto"] | None = None,
        *,
        workers: int = 1,
        gpu: bool = False,
        **settings: Any,
    ) -> None:
        """Set up a model that `fit` will train.

        Args:
            topics: The number of topics, or "auto". By default there is one for each label.
            workers: With more than 1, training runs on Ray.
            gpu: Whether to train and score on a GPU.
            **settings: Any key of docs/settings.md. Those left out follow from the data.
        """
        self.topics, self.workers, self.gpu, self._settings = topics, workers, gpu, settings

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments, with the settings that were given."""
        return dict(super().get_params(deep=False)) | self._settings

    def set_params(self, **params: Any) -> Self:
        """Change arguments of the constructor. Settings are checked by `fit`."""
        super().set_params(**{key: params.pop(key) for key in _OWN_PARAMS if key in params})
        self._settings = self._settings | params
        return self

    def fit(
        self,
        table: Any,
        y: Any = None,
        *,
        group_labels: Any = None,
        item_labels: Any = None,
        start_from: "Estimator | str | os.PathLike[str] | None" = None,
        **columns: Any,
    ) -> Self:
        """Train the model.

        Args:
            table: A pandas, Polars or Arrow table, a dict of columns, a list of texts or a matrix.
            y: The label of each row's group, if `table` has no column for it.
            group_labels: Labels by group id, as a file, a table of (id, label), a dict, or a
                list of those.
            item_labels: Labels by item id, in the same forms.
            start_from: An earlier model, whose topics keep their ids and names.
            **columns: The names of the columns, as `text`, `vector` or `image`, and `group`, `id`,
                `label` and `item_label`. `label_separator` splits a text into tags, and `missing`
                lists the groups and labels that mean unknown. `order` is a position within the
                group, `features` are categories and numbers, and `sample_weight` weights the rows.
                `split="sentences"` or `"paragraphs"` makes each row a group of its passages.
        """
        from scaleda.workflows.fit import fit_table

        given = self._settings | ({} if self.topics is None else {"topics": self.topics})
        (table, implied), parent = as_table(table, y), None
        if start_from is not None:
            name = repr(start_from) if isinstance(start_from, Estimator) else os.fspath(start_from)
            parent = saved_model(start_from), name
        named, files = Columns.from_arguments(implied | columns), (group_labels, item_labels)
        self._saved = fit_table(self._MODEL, table, named, files, given, self._engine, parent)
        return self

    def distill(
        self, table: Any, *, settings: dict[str, Any] | None = None, **columns: Any
    ) -> Self:
        """A new, fast model that reads only n-grams, and has learned this one's answers.

        Args:
            table: The rows to learn on, which need no labels. More rows give a better student.
            settings: The student's own, such as `epochs`.
            **columns: The columns whose names differ from training.
        """
        from scaleda.workflows.fit import distill_table

        rows, name = self._rows(table, columns), type(self).__name__
        saved = distill_table(self._model, name, *rows, settings or {}, self._engine)
        student = type(self)(workers=self.workers, gpu=self.gpu, **saved.manifest.asked)
        student._saved = saved
        return student

    @property
    def imitation_(self) -> dict[str, Any] | None:
        """For a distilled model, its `agreement` with its teacher, and its `speed_up`."""
        found = self._model.manifest.imitation
        return found.model_dump() if found else None

    def assign(
        self,
        table: Any,
        *,
        top: int | str = DEFAULT_TOP,
        words: bool = False,
        explain: bool = False,
        min_confidence: float | None = None,
        precision: float | None = None,
        memory: Any = None,
        half_life: float | None = None,
        **columns: Any,
    ) -> Assignment:
        """Give a topic to every item and every group, as `scaleda score` does.

        A result that has one row for each row of `table` keeps their order and their pandas index.

        Args:
            table: The rows to score. Bare texts or vectors are each scored alone.
            top: How many topics to list for each row, or "all".
            words: For documents, whether `items` lists their words. Otherwise it is empty.
            explain: Whether to add the words and the items that weighed most.
            min_confidence: Answers with less confidence get the status `low_confidence`.
            precision: Or so many get it that this share of the others is right.
            memory: What is known of the groups already: the folder of `scaleda nightly`, a table
                of `group_id`, `topic` and optionally `count`, such as earlier `items`, or a
                mapping such as `{"ann": {"sport": 12}}`.
            half_life: For a folder of nights, the days after which a count weighs half.
            **columns: The columns whose names differ from training, and those to `keep`.
        """
        model = self._model
        options = ScoreOptions.of(model, top, words, explain, min_confidence, precision)
        rows, columns = self._rows(table, columns)
        scores = score_table(
            self._predictor(options), rows, columns, open_memory(model, memory, half_life)
        )
        is_grouped = bool(columns.get("group", model.manifest.columns.group))
        by_row = replace(scores, items=None) if model.reads_documents else scores
        items = pa.table({}) if scores.items is None else scores.items
        return Assignment(
            convert_like(
                table, items, keep_index=not (model.reads_documents or scores.has_passages)
            ),
            convert_like(table, scores.groups, keep_index=not is_grouped),
            partial(_joined, table, by_row),
        )

    def shares(
        self,
        table: Any,
        by: str | Sequence[str] = (),
        *,
        period: Period | None = None,
        date_column: str | None = None,
        **columns: Any,
    ) -> "pd.DataFrame":
        """Each topic's share of the rows with its 95% interval, as `scaleda shares` gives it.

        >>> model.shares(df, by="party", period="month", date_column="sent")

        Args:
            table: The rows to score.
            by: The columns whose values are compared.
            period: "day", "week" or "month".
            date_column: The column of dates, which a `period` needs.
            **columns: The columns whose names differ from training.
        """
        from scaleda.workflows.shares import shares

        by = [by] if isinstance(by, str) else list(by)
        keep = list(dict.fromkeys([*by, date_column] if date_column else by))
        names = {topic.topic: topic.name for topic in self._model.topics}
        scores = self.assign(table, keep=keep, **columns)
        return shares(
            scores,
            by,
            period=period,
            date_column=date_column,
            date_format=columns.get("date_format"),
            names=names,
        )

    def transform(self, table: Any, **columns: Any) -> Array:
        """(rows, topics) each row's probability of each topic, in the order of `topics_`."""
        return pipeline.probabilities(self._predictor(), *self._rows(table, columns))

    def fit_transform(self, table: Any, y: Any = None, **columns: Any) -> Array:
        """`fit`, and then `transform` of the same rows."""
        return self.fit(table, y, **columns).transform(table)

    def predict(self, table: Any, **columns: Any) -> Array:
        """Each row's likeliest topic. If all topics are labels, they have the labels' type.

        A model of tags or numbers, and TAM, give the class, tags or number of the row's group.
        """
        if not self._predicts_for_groups:
            return np.asarray(np.asarray(self._answers)[self.transform(table, **columns).argmax(1)])
        scores = score_table(self._predictor(ScoreOptions(top=1)), *self._rows(table, columns))
        return np.asarray(scores.one_row_per_input()["group_label"])

    @available_if(lambda self: not self._is_regressor)  # type: ignore[untyped-decorator]
    def predict_proba(self, table: Any, **columns: Any) -> Array:
        """(rows, classes) the probabilities behind `predict`, in the order of `classes_`."""
        of_labels = self._predicts_for_groups
        probabilities = pipeline.probabilities(
            self._predictor(), *self._rows(table, columns), of_labels
        )
        return probabilities[:, np.argsort(np.asarray(self._answers))]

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
            names = [task.METRIC] if task else ["nmi", "npmi"]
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

    def evaluate(
        self,
        table: Any,
        y: Any = None,
        *,
        group_labels: Any = None,
        item_labels: Any = None,
        precision: float | None = None,
        seen: bool = False,
        **columns: Any,
    ) -> dict[str, Any]:
        """The figures of `scaleda evaluate --json`. Labels are given as for `fit`.

        With a `precision`, each level also says what `passed`. Rows that the model trained on are
        left out, unless `seen` is true.
        """
        with self._labelled(table, columns, y, group_labels, item_labels) as data:
            return evaluate(self._model, *data, self._scoring_engine, precision, seen)

    def calibrate(
        self,
        table: Any,
        y: Any = None,
        *,
        group_labels: Any = None,
        item_labels: Any = None,
        **columns: Any,
    ) -> Self:
        """A new model with the same answers, whose confidence is fitted on these labelled rows.

        They should be a random sample of what it will score. Labels are given as for `fit`.
        """
        with self._labelled(table, columns, y, group_labels, item_labels) as data:
            return self._with(calibrate(self._model, *data, self._scoring_engine))

    @property
    def validation_(self) -> dict[str, Any] | None:
        """The figures on held-out labels of the `model`, a `linear` one and a `constant` one."""
        figures = self._model.manifest.validation
        return figures.model_dump() if figures else None

    @property
    def columns_(self) -> dict[str, Any]:
        """The columns of its training, such as `{"text": ["tweet"], "group": "author"}`."""
        return self._model.manifest.columns.model_dump(mode="json", exclude_defaults=True)

    @property
    def best_params_(self) -> dict[str, Any]:
        """The settings that tuning chose."""
        return self._model.manifest.tuned

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the model to a folder that `scaleda.load` and every command can open."""
        self._model.save_to(Location.of(folder), overwrite)

    @property
    def _model(self) -> SavedModel:
        if self._saved is None:
            raise NotFittedError(
                f"This {type(self).__name__} is not trained. Call fit, or scaleda.load."
            )
        return self._saved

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

    @property
    def _engine(self) -> Engine:
        return choose_engine(workers=self.workers, gpu=self.gpu)

    @property
    def _scoring_engine(self) -> Engine:
        """Scoring runs in this process, which need not have a GPU if only Ray's workers do."""
        if self.gpu and self.workers > 1:
            return Engine().with_local_gpu()
        return Engine(gpu=self.gpu)

    def _predictor(self, options: ScoreOptions | None = None) -> Predictor:
        return Predictor(self._model, options or ScoreOptions(), self._scoring_engine.device)

    def _rows(
        self, table: Any, columns: dict[str, Any], y: Any = None
    ) -> tuple[Any, dict[str, Any]]:
        """The input as a table, and its columns. Bare texts and vectors have no group."""
        if columns := with_role_names(columns):
            Columns.from_arguments(columns)
        table, implied = as_table(table, y, self._model.manifest.columns.content[0])
        label = {"label": implied.pop("label")} if y is not None else {}
        return table, ({"group": None} if implied else {}) | label | columns

    @contextmanager
    def _labelled(
        self,
        table: Any,
        columns: dict[str, Any],
        y: Any = None,
        groups: Any = None,
        items: Any = None,
    ) -> Iterator[tuple[Dataset, LabelFiles]]:
        """The input as a dataset for the model, with any labels, for as long as the block lasts."""
        (table, given), model = self._rows(table, columns, y), self._model
        named = scoring_columns(model, given, column_names(table), labels=True)
        with Engine().scratch() as scratch:
            dataset = shard_table(table, named, scratch, model.raw_vector_length, True)
            files = LabelFiles.read(groups, items, named)
            yield dataset, respelled(dataset, files, model.manifest.stats.classes)

    def _with(self, saved: SavedModel) -> Self:
        estimator = copy(self)
        estimator._saved = saved.changed()
        return estimator

    def __sklearn_is_fitted__(self) -> bool:
        return self._saved is not None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags()
        if self._is_regressor:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        elif self._MODEL == AUTO or model_spec(self._MODEL).tasks:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags


def saved_model(model: Estimator | str | os.PathLike[str]) -> SavedModel:
    """The trained model inside an estimator, in a folder or in the registry."""
    return (
        model._model if isinstance(model, Estimator) else open_model(os.fspath(model), False).model
    )


def _joined(like: Any, scores: Scores) -> Any:
    return convert_like(like, scores.one_row_per_input(), keep_index=True)

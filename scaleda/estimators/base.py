"""What every estimator can do: train, assign topics, and be saved.

Methods that need PyTorch import it when they are called, so that loading and scoring do not.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
from sklearn import exceptions
from sklearn.base import BaseEstimator

from scaleda.artifact.compatibility import scoring_columns
from scaleda.artifact.saved_model import SavedModel
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.label_files import LabelFiles
from scaleda.dataset.stats import respelled
from scaleda.engine import Engine
from scaleda.errors import ScaledaError, in_python_terms
from scaleda.estimators.arguments import GIVEN_APART, training_table, with_arrays
from scaleda.inference.options import DEFAULT_TOP, ScoreOptions
from scaleda.inference.pipeline import score_table
from scaleda.inference.predictor import Predictor
from scaleda.inference.tables import Scores
from scaleda.inputs.columns import Columns
from scaleda.nightly.online import open_memory
from scaleda.readers.in_memory import as_table, column_names, convert_like
from scaleda.storage.location import Location
from scaleda.workflows.engines import choose_engine
from scaleda.workflows.models import open_model
from scaleda.workflows.shard import shard_table

_OWN_PARAMS = "topics", "workers", "gpu", "random_state", "class_weight"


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
        random_state: int | np.random.RandomState | None = None,
        class_weight: Literal["balanced"] | Mapping[Any, float] | None = None,
        **settings: Any,
    ) -> None:
        """Set up a model that `fit` will train.

        Args:
            topics: The number of topics, or "auto". By default there is one for each label.
            workers: With more than 1, training runs on Ray.
            gpu: Whether to train and score on a GPU.
            random_state: The setting `seed`. Without either, the seed is 0.
            class_weight: "balanced" treats all classes as equally common. A dict weights the rows
                of each class.
            **settings: Any key of docs/settings.md. Those left out follow from the data.
        """
        self.topics, self.workers, self.gpu, self._settings = topics, workers, gpu, settings
        self.random_state, self.class_weight = random_state, class_weight

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments, with the settings that were given."""
        return dict(super().get_params(deep=False)) | self._settings

    def set_params(self, **params: Any) -> Self:
        """Change arguments of the constructor. Settings are checked by `fit`."""
        super().set_params(**{key: params.pop(key) for key in _OWN_PARAMS if key in params})
        self._settings = self._settings | params
        return self

    @in_python_terms()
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
            y: A label for each row, if `table` has no column for it. It is the group's label,
                unless rows of one group differ in it.
            group_labels: Labels by group id, as a file, a table of (id, label), a dict, or a
                list of those.
            item_labels: Labels by item id, in the same forms.
            start_from: An earlier model, whose topics keep their ids and names.
            **columns: The names of the columns, as `text`, `vector` or `image`, and `group`, `id`,
                `label` and `item_label`. `label_separator` splits a text into tags, and `missing`
                lists the groups and labels that mean unknown. `order` is a position within the
                group, `features` are categories and numbers, and `sample_weight` weights the rows.
                `split="sentences"` or `"paragraphs"` makes each row a group of its passages.
                `parent` is the broader class above the label. `group` and `sample_weight` may
                also be arrays. A table of only texts, or of only numbers, needs no names.
        """
        from scaleda.workflows.fit import fit_table

        (table, named), parent = training_table(table, y, columns, self.class_weight), None
        if start_from is not None:
            name = repr(start_from) if isinstance(start_from, Estimator) else os.fspath(start_from)
            parent = saved_model(start_from), name
        files, given = (group_labels, item_labels), self._given_settings()
        self._saved = fit_table(self._MODEL, table, named, files, given, self._engine, parent)
        return self

    def _given_settings(self) -> dict[str, Any]:
        given, seed = dict(self._settings), self.random_state
        if self.topics is not None:
            given["topics"] = self.topics
        if seed is not None:
            given["seed"] = int(seed.randint(1 << 31) if hasattr(seed, "randint") else seed)
        if self.class_weight == "balanced":
            given["balance_classes"] = True
        elif not isinstance(self.class_weight, Mapping | None):
            raise ScaledaError('`class_weight` is "balanced", or a dict of each class\'s weight.')
        return given

    @in_python_terms()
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

    @in_python_terms()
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

    @in_python_terms()
    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the model to a folder that `scaleda.load` and every command can open."""
        self._model.save_to(Location.of(folder), overwrite)

    def register(self, name: str) -> str:
        """Register the model in MLflow, as `scaleda register` does, and give its `models:/` URI."""
        from scaleda.workflows.register import register

        return register(self._model, name, type(self).__name__)[0].uri

    @property
    def _model(self) -> SavedModel:
        if self._saved is None:
            raise NotFittedError(
                f"This {type(self).__name__} is not trained. Call fit, or scaleda.load."
            )
        return self._saved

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
        trained = self._model.manifest.columns
        table, implied = as_table(table, y, trained.content[0])
        table, columns = with_arrays(table, columns)
        if columns:
            Columns.from_arguments(columns)
        label = {"label": implied.pop("label")} if y is not None else {}
        if label and trained.item_label == "y":
            label = {"item_label": "y"}
        if "vector" in implied and trained.vector:  # which may have had several columns
            label["vector"] = implied["vector"]
        is_alone = implied or trained.group == GIVEN_APART.format("group")
        return table, ({"group": None} if is_alone else {}) | label | columns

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
            files = LabelFiles.read(groups, items, named).beside([table])
            yield dataset, respelled(dataset, files, model.manifest.stats.classes)

    def _with(self, saved: SavedModel) -> Self:
        estimator = copy(self)
        estimator._saved = saved.changed()
        return estimator

    def __sklearn_is_fitted__(self) -> bool:
        return self._saved is not None


def saved_model(model: Estimator | str | os.PathLike[str]) -> SavedModel:
    """The trained model inside an estimator, in a folder or in the registry."""
    return (
        model._model if isinstance(model, Estimator) else open_model(os.fspath(model), False).model
    )


def _joined(like: Any, scores: Scores) -> Any:
    return convert_like(like, scores.one_row_per_input(), keep_index=True)

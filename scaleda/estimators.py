"""The models for Python programs, with scikit-learn's conventions."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import Array
from scaleda.artifact.compatibility import scoring_columns
from scaleda.artifact.manifest import ModelManifest
from scaleda.artifact.saved_model import SavedModel
from scaleda.dataset.label_files import LabelFiles
from scaleda.errors import ScaledaError
from scaleda.inference.in_memory import attention, one_row_per_input, probabilities, score_table
from scaleda.inference.options import DEFAULT_TOP, ScoreOptions
from scaleda.inputs.columns import Columns
from scaleda.integrations.resources import Resources
from scaleda.models import model_class
from scaleda.readers.in_memory import as_table, column_names, convert_like
from scaleda.storage import home
from scaleda.storage.location import Location
from scaleda.storage.output import OutputFolder
from scaleda.workflows.evaluate import evaluate_dataset
from scaleda.workflows.fit import PreparedFit
from scaleda.workflows.models import open_model
from scaleda.workflows.parallel import shared_cluster
from scaleda.workflows.retrain import ParentModel
from scaleda.workflows.settings import Settings, read_seed_words
from scaleda.workflows.shard import shard_table


@dataclass(frozen=True)
class Assignment:
    """Two tables, of the kind that was given: pandas, Polars or Arrow."""

    items: Any
    groups: Any


class _Estimator:
    _MODEL: ClassVar[str]

    def __init__(
        self, topics: int | None = None, *, workers: int = 1, gpu: bool = False, **settings: Any
    ) -> None:
        """Settings are the keys of `scaleda train`. Those left out follow the shape of the data."""
        self._params: dict[str, Any] = {"topics": topics, "workers": workers, "gpu": gpu} | settings
        self._saved: SavedModel | None = None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return dict(self._params)

    def set_params(self, **params: Any) -> Self:
        self._params |= params
        return self

    def __repr__(self) -> str:
        defaults = type(self)().get_params()
        shown = (f"{k}={v!r}" for k, v in self._params.items() if (k, v) not in defaults.items())
        return f"{type(self).__name__}({', '.join(shown)})"

    def fit(
        self,
        table: Any,
        y: Any = None,
        *,
        group_labels: Any = None,
        item_labels: Any = None,
        start_from: "_Estimator | str | os.PathLike[str] | None" = None,
        **columns: Any,
    ) -> Self:
        """Train on a table, whose columns are named as for `scaleda shard`.

        The keywords are `text`, `vector`, `image`, `group`, `id`, `label` and `item_label`,
        and `label_separator` for tags that are written as one text.
        `group_labels` and `item_labels` are files, tables of (id, label), or dicts by id.
        A list of texts or a matrix of vectors, with labels in `y`, needs no names.
        `start_from` is an earlier model, whose topics keep their ids and names.
        """
        settings = {
            key: value for key, value in self._params.items() if key not in ("workers", "gpu")
        }
        if settings["topics"] is None:
            del settings["topics"]
        settings = read_seed_words(settings)
        Settings.parse(model_class(self._MODEL), settings)
        table, implied = as_table(table, y)
        named = Columns.named(implied | columns)
        resources, parent = self._resources, None
        if start_from is not None:
            name = repr(start_from) if isinstance(start_from, _Estimator) else os.fspath(start_from)
            parent = ParentModel(saved_model(start_from), name)
        with _scratch(resources) as scratch, shared_cluster(resources):
            dataset = shard_table(table, named, scratch / "dataset")
            files = LabelFiles.read(group_labels, item_labels, named)
            fit = PreparedFit.prepare(self._MODEL, dataset, files, settings, resources, parent)
            checkpoint = scratch / "checkpoint.safetensors" if resources.on_ray else None
            self._saved = fit.run(resources, lambda progress: None, checkpoint)
        return self

    def assign(
        self,
        table: Any,
        *,
        top: int | str = DEFAULT_TOP,
        words: bool = False,
        explain: bool = False,
        min_confidence: float | None = None,
        precision: float | None = None,
        **columns: Any,
    ) -> Assignment:
        """The `items` and `groups` of `scaleda score`. Items come in the order of the rows.

        Columns are those of `fit`, unless named again. For documents, `items` is empty unless
        `words` asks for each document's words.
        """
        options = ScoreOptions.of(self._model, top, words, explain, min_confidence, precision)
        scores = score_table(self._model, self._table(table, columns), columns, options)
        items = pa.table({}) if scores.items is None else scores.items
        return Assignment(convert_like(table, items), convert_like(table, scores.groups))

    def transform(self, table: Any, **columns: Any) -> Array:
        """(rows, topics) each row's topic probabilities, or a document's mix, as in `topics_`."""
        return probabilities(self._model, self._table(table, columns), columns)

    def predict(self, table: Any, **columns: Any) -> Array:
        """Each row's topic. If all topics are labels, in the type that the labels came in."""
        model = self._model
        is_labelled = len(model.classes) == len(model.topics)
        names = model.classes if is_labelled else model.topic_ids
        return np.asarray(names.take(self.transform(table, **columns).argmax(1)))

    def fit_transform(self, table: Any, y: Any = None, **columns: Any) -> Array:
        return self.fit(table, y, **columns).transform(table)

    def evaluate(
        self,
        table: Any,
        y: Any = None,
        *,
        group_labels: Any = None,
        item_labels: Any = None,
        **columns: Any,
    ) -> dict[str, Any]:
        """The figures of `scaleda evaluate --json`."""
        model = self._model
        table, implied = as_table(table, y, model.manifest.columns.content[0])
        Columns.named(columns)
        given = {key: name for key, name in implied.items() if key == "label"} | columns
        named = scoring_columns(model, given, column_names(table), labels=True)
        with _scratch(Resources()) as scratch:
            dataset = shard_table(table, named, scratch, model.raw_vector_length)
            return evaluate_dataset(
                model, dataset, LabelFiles.read(group_labels, item_labels, named), Resources()
            )

    @property
    def topics_(self) -> list[dict[str, Any]]:
        """Each topic's name, size, words and typical items, as in `scaleda topics --json`."""
        return [topic.public() for topic in self._model.topics]

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        model = self._model
        output = OutputFolder.claim(
            Location.of(folder), ModelManifest, model.fingerprint, overwrite
        )
        if not output.is_published:
            model.save(output)

    @property
    def _model(self) -> SavedModel:
        if self._saved is None:
            raise NotFittedError(
                f"This {type(self).__name__} is not trained. Call fit, or scaleda.load."
            )
        return self._saved

    @property
    def _resources(self) -> Resources:
        return Resources(workers=self._params["workers"], gpu=self._params["gpu"])

    def _table(self, table: Any, columns: dict[str, Any]) -> Any:
        Columns.named(columns)
        return as_table(table, None, self._model.manifest.columns.content[0])[0]

    def __sklearn_is_fitted__(self) -> bool:
        return self._saved is not None

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags, TransformerTags

        return Tags(None, TargetTags(required=False), TransformerTags())


class NotFittedError(ScaledaError, AttributeError):
    """Also an `AttributeError`, as scikit-learn's is, so that `hasattr(model, "topics_")` works."""


class LogisticLDA(_Estimator):
    """Topics for items and their groups, from all labels, some or none.

    >>> model = LogisticLDA().fit(df, text="tweet", group="author", label="author_topic")
    >>> result = model.assign(new_df)  # result.items, result.groups
    """

    _MODEL = "logistic-lda"


class LDA(_Estimator):
    """Classic latent Dirichlet allocation, for texts."""

    _MODEL = "lda"


class TAM(_Estimator):
    """The topic attention model: predicts a text's class, tags or number, and finds topics.

    >>> model = TAM().fit(df, text="review", label="rating")
    >>> model.predict(new_df), model.assign(new_df, explain=True).groups
    """

    _MODEL = "tam"

    def predict(self, table: Any, **columns: Any) -> Array:
        """For each row, its group's class, array of tags, or number."""
        scores = score_table(self._model, self._table(table, columns), columns, ScoreOptions(top=1))
        return np.asarray(one_row_per_input(scores)["group_label"])

    def attention(self, table: Any, **columns: Any) -> Any:
        """A row for each word that was read: `group_id`, `position`, `word`, its `weight` in the
        prediction, and its `attention` under every topic, in the order of `topics_`."""
        return convert_like(table, attention(self._model, self._table(table, columns), columns))


class GSM(_Estimator):
    """TAM's neural topic model alone, for texts. It reads no labels."""

    _MODEL = "gsm"


def load(model: str | os.PathLike[str], *, trust_code: bool = False) -> _Estimator:
    """Open a folder, `models:/NAME@ALIAS` or `models:/NAME/3`.

    A model with its own encoder imports that code, and so opens only with `trust_code=True`.
    """
    saved = open_model(os.fspath(model), trust_code).model
    kind = next(kind for kind in _Estimator.__subclasses__() if saved.manifest.model == kind._MODEL)
    estimator = kind(**saved.manifest.settings)
    estimator._saved = saved
    return estimator


def saved_model(model: "_Estimator | str | os.PathLike[str]") -> SavedModel:
    return (model if isinstance(model, _Estimator) else load(model))._model


@contextmanager
def _scratch(resources: Resources) -> Iterator[Location]:
    """Ray's workers need a folder that they all reach, as SCALEDA_HOME must be."""
    if resources.on_ray:
        with home.scratch() as folder:
            yield folder
    else:
        with tempfile.TemporaryDirectory() as path:
            yield Location.of(path)

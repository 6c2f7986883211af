"""The models for Python programs, as scikit-learn estimators."""

import os
from typing import Any

from scaleda.artifact.migrations import migrate_settings
from scaleda.errors import in_python_terms
from scaleda.estimators.base import Assignment, NotFittedError, saved_model
from scaleda.estimators.labels import LabelMethods
from scaleda.estimators.predictions import PredictionMethods
from scaleda.estimators.topics import TopicMethods
from scaleda.inference import pipeline
from scaleda.models import AUTO
from scaleda.readers.in_memory import convert_like
from scaleda.workflows.models import open_model

__all__ = [
    "GSM",
    "LDA",
    "TAM",
    "Assignment",
    "Auto",
    "LogisticLDA",
    "NotFittedError",
    "load",
    "saved_model",
]


class _Estimator(TopicMethods, LabelMethods, PredictionMethods):
    pass


class Auto(_Estimator):
    """Logistic LDA or TAM, whichever suits the labels and does better in validation.

    >>> model = Auto().fit(df, text="request", label="intent")
    >>> model.model_, model.validation_, model.predict(new_df)
    """

    _MODEL = AUTO

    @property
    def model_(self) -> str:
        """The name of the model that was chosen."""
        return self._model.manifest.model


class LogisticLDA(_Estimator):
    """Topics for items and their groups, learned from all labels, a few or none.

    >>> model = LogisticLDA().fit(df, text="tweet", group="author", label="author_topic")
    >>> result = model.assign(new_df)  # result.items, result.groups
    """

    _MODEL = "logistic-lda"


class LDA(_Estimator):
    """Classic latent Dirichlet allocation, for texts.

    >>> LDA(topics=20).fit(df, text="article").topics_
    """

    _MODEL = "lda"


class TAM(_Estimator):
    """The topic attention model, which predicts a text's class, tags or number, and finds topics.

    >>> model = TAM().fit(df, text="review", label="rating")
    >>> model.predict(new_df), model.assign(new_df, explain=True).groups
    """

    _MODEL = "tam"

    @in_python_terms()
    def attention(self, table: Any, **columns: Any) -> Any:
        """A table with a row for each word that the model read.

        Its columns are `group_id`, `position`, `word`, the word's `weight` in the prediction, and
        its `attention` under every topic, in the order of `topics_`.
        """
        return convert_like(
            table, pipeline.attention(self._predictor(), *self._rows(table, columns))
        )


class GSM(_Estimator):
    """The Gaussian-softmax topic model, which is TAM's topic model alone. It reads no labels.

    >>> GSM(topics=20).fit(df, text="article").transform(new_df)
    """

    _MODEL = "gsm"


@in_python_terms()
def load(model: str | os.PathLike[str], *, trust_code: bool = False) -> _Estimator:
    """Open a trained model as an estimator.

    Args:
        model: A folder, `models:/NAME@ALIAS` or `models:/NAME/3`.
        trust_code: Must be true for a model with its own encoder, since loading imports that code.
    """
    saved = open_model(os.fspath(model), trust_code).model
    kind = next(
        kind for kind in (LogisticLDA, LDA, TAM, GSM) if saved.manifest.model == kind._MODEL
    )
    estimator = kind(**migrate_settings(saved.manifest.settings))
    estimator._saved = saved
    return estimator

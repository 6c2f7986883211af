"""Logistic LDA's settings, and the defaults that suit each shape of data."""

from typing import Any, Literal

from pydantic import Field

from scaleda.data.survey import Shape
from scaleda.errors import ScaledaError
from scaleda.records import Record


class Settings(Record):
    topics: int | None = Field(None, ge=2, description="K. By default, one for each label.")
    task: Literal["multiclass", "multilabel", "regression"] | None = Field(
        None, description="`multiclass` takes numbers with fractions as classes."
    )
    loss: Literal["cross-entropy", "variational"] = Field(
        "cross-entropy", description="For labelled groups. The others always use `variational`."
    )
    alpha: float = Field(1.0, ge=1e-6, description="The Dirichlet prior on a group's topics.")
    label_weight: float = Field(1.0, ge=0, description="Lambda: ties a group's label to its topics.")
    gamma: float = Field(1.0, ge=0, description="The weight of the term that keeps topics in use.")
    iterations: int = Field(3, ge=1, description="Updates of each group, in training and scoring.")
    item_loss: float = Field(0.0, ge=0, description="Also teaches items their group's label.")
    group_pull: float | None = Field(
        None, gt=0, description="The most logits by which a group can sway one of its items."
    )
    weighting: Literal["counts", "tfidf"] = Field("tfidf", description="The weight of a word.")
    word_dropout: float = Field(0.0, ge=0, lt=1, description="Share of words left out in training.")
    word_dimensions: int = Field(0, ge=0, description="The length of word vectors.")
    word_logits: bool = Field(True, description="Documents: a table of logits for each word.")
    hidden: tuple[int, ...] = Field((), description="The widths of the encoder's hidden layers.")
    dropout: float = Field(0.0, ge=0, lt=1, description="Before each of the encoder's layers.")


_BY_KIND: dict[str, dict[str, Any]] = {
    "document": {
        "alpha": 0.6,
        "label_weight": 3.0,
        "word_dropout": 0.5,
        "drop_stop_words": False,
        "epochs": 5,
        "word_learning_rate": 0.05,
    },
    "text": {
        "alpha": 0.3,
        "iterations": 4,
        "item_loss": 0.3,
        "group_pull": 3.0,
        "word_dimensions": 300,
        "word_dropout": 0.3,
        "dropout": 0.5,
        "drop_stop_words": False,
        "epochs": 8,
        "word_learning_rate": 0.02,
    },
    "vector": {"alpha": 0.3, "iterations": 2, "item_loss": 0.3, "hidden": (256, 128), "dropout": 0.3},
}


def defaults(shape: Shape, given: dict[str, Any]) -> dict[str, Any]:
    if len(shape.classes) < 2:
        raise ScaledaError("Need labels")
    return _BY_KIND[shape.kind]

"""Logistic LDA's settings, and the topics that they and the labels make."""

from collections.abc import Iterable
from itertools import count, islice
from typing import Any, Literal

from pydantic import Field, field_validator

from scaleda.dataset.stats import DatasetStats, TaskName
from scaleda.encoders.network import NetworkSettings
from scaleda.encoders.words import WordSettings
from scaleda.errors import ScaledaError
from scaleda.records import Record

_MOST_TOPICS = 10_000


class DirichletSettings(Record):
    """What logistic and classic LDA share."""

    topics: int | None = Field(
        None, ge=2, le=_MOST_TOPICS, description="K. By default, one per label."
    )
    task: TaskName | None = Field(
        None, description="`multiclass` takes numbers with fractions as classes."
    )
    alpha: float = Field(1.0, ge=1e-6, description="The Dirichlet prior on a group's topics.")
    label_weight: float = Field(
        1.0, ge=0, description="Lambda: ties a group's label to its topics."
    )
    iterations: int = Field(3, ge=1, description="Updates of each group, in training and scoring.")
    group_pull: float | None = Field(
        None, gt=0, description="The most logits by which a group can sway one of its items."
    )


class Settings(NetworkSettings, WordSettings, DirichletSettings):
    loss: Literal["cross-entropy", "variational"] = Field(
        "cross-entropy", description="For labelled groups: `cross-entropy` or `variational`."
    )
    item_loss: float = Field(0.0, ge=0, description="Also teaches each item its group's label.")
    gamma: float = Field(1.0, ge=0, description="The weight of the term that keeps topics in use.")
    balance: int = Field(0, ge=0, description="Sinkhorn steps that even out the topics' targets.")
    unlabelled_weight: float = Field(1.0, ge=0, description="Of unlabelled groups beside labelled.")
    warm_up: float = Field(
        0.0, ge=0, lt=1, description="The share of training before they join in."
    )
    seed_words: dict[str, tuple[str, ...]] = Field(
        {}, description="Some words for each named topic."
    )
    word_logits: bool = Field(True, description="Documents: a table of logits for each word.")

    @field_validator("seed_words", mode="before")
    @classmethod
    def _as_lists(cls, seeds: Any) -> Any:
        if not isinstance(seeds, dict):
            return seeds
        return {str(k): [words] if isinstance(words, str) else words for k, words in seeds.items()}


def topic_names(
    stats: DatasetStats, topics: int | None, seeded: Iterable[str] = ()
) -> tuple[str, ...]:
    """Labels first, then seeded topics, then ids for those that are to be discovered."""
    named = tuple(dict.fromkeys([*stats.classes, *seeded]))
    ids = (f"t{number}" for number in count(len(named)) if f"t{number}" not in named)
    return named + tuple(islice(ids, max(0, (topics or 0) - len(named))))


def check_topics(stats: DatasetStats, asked: DirichletSettings, seeded: Iterable[str] = ()) -> int:
    """The number of topics."""
    classes, named = stats.classes, len(topic_names(stats, None, seeded))
    if asked.topics and asked.topics < named:
        raise ScaledaError(
            f"topics={asked.topics} is fewer than the {named} labelled or seeded topics."
        )
    if (asked.topics or named) < 2:
        found = f"only the label {classes[0]!r}" if classes else "no labels"
        raise ScaledaError(
            f"The data has {found}. Give two or more, or discover topics with topics=K."
        )
    if classes and "label_weight" in asked.model_fields_set and not asked.label_weight:
        raise ScaledaError(
            "With label_weight=0 a group's label says nothing. Choose a value above 0."
        )
    return asked.topics or named

"""Logistic LDA's settings, and the topics that they and the labels make."""

from collections.abc import Iterable
from itertools import count, islice
from typing import Any, Literal

from pydantic import Field, field_validator

from scaleda.dataset.stats import DatasetStats, TaskName
from scaleda.encoders.settings import (
    FeatureSettings,
    NetworkSettings,
    NgramSettings,
    VectorSettings,
)
from scaleda.errors import ScaledaError
from scaleda.records import Record, SettingsRecord

_MOST_TOPICS = 10_000


class DirichletSettings(SettingsRecord):
    """The settings that logistic and classic LDA share."""

    topics: int | None = Field(None, ge=2, le=_MOST_TOPICS)
    """The number of topics, or `auto`. Without it there is one for each label."""
    task: TaskName | None = None
    """Set `multiclass` if labels such as 1.5 are classes, or `regression` if 1 to 5 are numbers."""
    alpha: float = Field(1.0, ge=1e-06)
    """The Dirichlet prior on a group's topics. Smaller values give a group fewer topics."""
    label_weight: float = Field(1.0, ge=0)
    """How closely a group's label is tied to its topics (the paper's lambda)."""
    iterations: int = Field(3, ge=1)
    """How often each group's topics are updated, in training and in scoring."""
    group_pull: float | None = Field(None, gt=0)
    """The most by which a group can shift the logits of one of its items."""


class NamedTopic(Record):
    """One row of a taxonomy."""

    topic: str
    description: str | None = None
    keywords: tuple[str, ...] = ()
    parent: str | None = None  # a broader topic


class Settings(NetworkSettings, FeatureSettings, VectorSettings, NgramSettings, DirichletSettings):
    """The settings of logistic LDA."""

    items: Literal["words", "rows"] = "words"
    """For labelled texts without a group, whether each word is an item or the whole row is one."""
    pooling: bool = False
    """Whether a labelled group's logits are the mean of its rows', with no variational updates."""
    group_label: Literal["main", "any", "joined"] = "main"
    """Whether a group's label is the `main` topic of its items, that of `any` of them, or that of
    their `joined` texts."""
    background: str | None = None
    """With `group_label=any`, the class of the items that carry no label, such as `none`."""
    margin: float = Field(0.0, ge=0)
    """For whole rows and for tags, the logits by which training wants the right answer to lead."""
    balance_classes: bool = False
    """Whether to treat all classes as equally common, which finds more of the rare ones."""
    loss: Literal["cross-entropy", "variational"] = "cross-entropy"
    """The loss of labelled groups: `cross-entropy` or `variational`."""
    item_loss: float = Field(0.0, ge=0)
    """The weight of a loss that teaches each item its group's label."""
    clustering: Literal["groups", "items"] | None = None
    """With no labels, whether the first topics are clusters of `items` or of whole `groups`."""
    gamma: float = Field(1.0, ge=0)
    """The weight of the term that keeps all topics in use."""
    balance: int = Field(0, ge=0)
    """The number of Sinkhorn steps that hold the topics at their first sizes in training."""
    unlabelled_weight: float = Field(1.0, ge=0)
    """The weight of the unlabelled groups' loss beside that of the labelled ones."""
    warm_up: float = Field(0.0, ge=0, lt=1)
    """The share of training that passes before unlabelled groups are used."""
    spread: bool = False
    """Whether unlabelled rows get the labels of the rows and topic names that they resemble."""
    taxonomy: tuple[NamedTopic, ...] = ()
    """A table of the topics, with `topic` and any of `description`, `keywords` and `parent`."""
    other: bool = False
    """Whether to add the topic `other`, for rows that fit none of the named ones."""
    seed_words: dict[str, tuple[str, ...]] = Field({})
    """A few words for each topic that you name, as a mapping or a YAML file."""
    word_logits: bool = True
    """For documents, whether each word has a trainable logit for each topic."""

    @field_validator("background", mode="before")
    @classmethod
    def _as_text(cls, label: Any) -> Any:
        return (
            str(label).lower()
            if isinstance(label, bool)
            else label
            if label is None
            else str(label)
        )

    @field_validator("seed_words", mode="before")
    @classmethod
    def _as_lists(cls, seeds: Any) -> Any:
        if not isinstance(seeds, dict):
            return seeds
        return {str(k): [words] if isinstance(words, str) else words for k, words in seeds.items()}


def is_pooled(settings: Settings, stats: DatasetStats) -> bool:
    """Whether a group's answer follows straight from its rows' logits, with no updates."""
    has_rows = settings.items == "rows" if stats.words_are_items else settings.pooling
    return has_rows or settings.group_label != "main" or stats.task in ("multilabel", "regression")


def uses_unlabelled(settings: Settings, stats: DatasetStats) -> bool:
    """Whether groups without a label add to the loss."""
    if settings.spread or not stats.groups_with_labels:
        return True
    return not is_pooled(settings, stats) and bool(
        settings.unlabelled_weight or settings.loss == "variational" or not stats.classes
    )


def topic_names(
    stats: DatasetStats, topics: int | None, seeded: Iterable[str] = ()
) -> tuple[str, ...]:
    """The topics' ids: labels first, then seeded names, then `t0`, `t1` and so on for the rest."""
    named = tuple(dict.fromkeys([*stats.classes, *seeded]))
    ids = (f"t{number}" for number in count(len(named)) if f"t{number}" not in named)
    return named + tuple(islice(ids, max(0, (topics or 0) - len(named))))


def check_topics(stats: DatasetStats, asked: DirichletSettings, seeded: Iterable[str] = ()) -> int:
    """Refuse a number of topics that does not fit the labels, and return the number to use."""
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


def vocabulary_limit(topics: int) -> dict[str, int]:
    """With thousands of topics, the setting that keeps a table of words by topics at 200 MB."""
    return {"vocabulary_size": 50_000_000 // topics} if topics > 1000 else {}

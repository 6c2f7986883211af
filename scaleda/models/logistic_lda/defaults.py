"""Logistic LDA's default settings for each kind of data. They were chosen on validation groups."""

from typing import Any

from scaleda.dataset.stats import DatasetStats
from scaleda.errors import ScaledaError
from scaleda.models.logistic_lda.settings import Settings, check_topics, vocabulary_limit

_LARGE_CORPUS = 200_000  # words; from here on, a word that stands in one row is noise
_MOSTLY_LABELLED = 0.5

_WITH_LABELS: dict[str, dict[str, Any]] = {
    "words": {
        "alpha": 0.6,
        "label_weight": 3.0,
        "iterations": 3,
        "word_dropout": 0.5,
        "drop_stop_words": False,
        "epochs": 5,
        "word_learning_rate": 0.05,
    },
    "texts": {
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
    "vectors": {
        "iterations": 4,
        "item_loss": 0.1,
        "group_pull": 3.0,
        "hidden": (256, 128),
        "dropout": 0.3,
        "drop_stop_words": False,
        "learning_rate": 0.001,
    },
}
_FEW_LABELS: dict[str, dict[str, Any]] = {
    "words": {"warm_up": 0.3, "gamma": 3.0},
    "texts": {
        "warm_up": 0.3,
        "gamma": 3.0,
        "epochs": 16,
        "learning_rate": 0.006,
        "word_learning_rate": 0.01,
    },
    "vectors": {"warm_up": 0.3, "gamma": 3.0, "learning_rate": 0.003},
}
_DISCOVERY: dict[str, dict[str, Any]] = {
    "words": {
        "alpha": 0.4,
        "balance": 6,
        "iterations": 10,
        "weighting": "log-counts",
        "word_dropout": 0.0,
        "drop_stop_words": True,
        "word_learning_rate": 0.035,
    },
    "texts": {
        "item_loss": 0.0,
        "dropout": 0.3,
        "drop_stop_words": True,
        "word_learning_rate": 0.01,
    },
    "vectors": {"item_loss": 0.0, "gamma": 3.0, "learning_rate": 0.003},
}


def defaults(stats: DatasetStats, asked: Settings) -> dict[str, Any]:
    """The settings that suit a dataset, given those that the user `asked` for."""
    topics = check_topics(stats, asked, asked.seed_words)
    items = "vectors" if stats.vector_length else "words" if stats.words_are_items else "texts"
    values = {"alpha": round(min(1.0, max(0.3, 10 / topics)), 2)} | _WITH_LABELS[items]
    if (items == "texts" or not stats.classes) and stats.words > _LARGE_CORPUS:
        values["min_count"] = 2
    if items == "words" and (asked.hidden or asked.encoder or not asked.word_logits):
        values["word_dimensions"] = 300
    if items == "vectors" and len(stats.classes) > _WITH_LABELS[items]["hidden"][-1]:
        values["hidden"] = ()  # through a layer narrower than the classes, learning hardly starts
    if topics > len(stats.classes):
        values |= _DISCOVERY[items]
    elif stats.labelled_groups < _MOSTLY_LABELLED * stats.groups:
        values |= _FEW_LABELS[items]
    if not stats.classes:
        values |= {"label_weight": 0.0, "loss": "variational"}
        values["alpha"] = _DISCOVERY[items].get("alpha", 0.3)
    elif topics > len(stats.classes):
        values["gamma"] = 3.0
    _check_encoder(items, asked, values)
    return values | (vocabulary_limit(topics) if items == "words" and asked.word_logits else {})


def _check_encoder(items: str, asked: Settings, values: dict[str, Any]) -> None:
    if (
        values.get("word_dimensions")
        and "word_dimensions" in asked.model_fields_set
        and not asked.word_dimensions
    ):
        raise ScaledaError("This encoder reads word vectors, so word_dimensions cannot be 0.")
    if items == "vectors" and asked.seed_words:
        raise ScaledaError("Seed words need texts with no embedder. Label a few items instead.")

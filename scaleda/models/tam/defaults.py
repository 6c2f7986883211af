"""The default settings of TAM and GSM for each task. They were chosen on validation groups."""

from typing import Any

from scaleda.dataset.stats import DatasetStats
from scaleda.errors import ScaledaError
from scaleda.models.tam.settings import Settings, TopicSettings

_LARGE_CORPUS = 200_000  # words; from here on, a word that stands in one row is noise
_GROUPS_PER_TOPIC = 20
_BY_TASK: dict[str, dict[str, Any]] = {
    "multiclass": {"word_dropout": 0.5, "vector_dropout": 0.3, "dropout": 0.4},
    "multilabel": {
        "word_dimensions": 256,
        "vector_norm": 6.0,
        "vector_shrinkage": 2.0,
        "word_dropout": 0.2,
        "dropout": 0.2,
        "word_learning_rate": 0.04,
    },
    "regression": {  # one number says little, so rare words and fast vectors learn it by heart
        "word_dimensions": 256,
        "vector_norm": 6.0,
        "vector_shrinkage": 10.0,
        "word_dropout": 0.5,
        "vector_dropout": 0.1,
        "word_learning_rate": 0.005,
        "weight_decay": 0.2,
        "epochs": 12,
    },
}
# A short text has no word to spare, and "how", "when" or "off" may be what decides its label.
_SHORT_TEXTS = {
    "drop_stop_words": False,
    "word_dropout": 0.15,
    "vector_dropout": 0.2,
    "dropout": 0.3,
}


def gsm_defaults(stats: DatasetStats, asked: TopicSettings) -> dict[str, Any]:
    """The topic model's settings for a dataset, given those that the user `asked` for."""
    if stats.vector_length:
        raise ScaledaError(
            "TAM and GSM read words. For vectors, images or an embedder, use logistic-lda."
        )
    return {
        "topics": max(5, min(asked.topics, stats.groups // _GROUPS_PER_TOPIC)),
        "min_count": 2 if stats.words > _LARGE_CORPUS else 1,
        "epochs": 8,
        "learning_rate": 0.007,
        "weight_decay": 0.1,
    }


def tam_defaults(stats: DatasetStats, asked: Settings) -> dict[str, Any]:
    """TAM's settings for a dataset, given those that the user `asked` for."""
    values = gsm_defaults(stats, asked)
    if stats.task is None:
        raise ScaledaError(
            "TAM needs the labels of groups: give --label or --group-labels, or else train gsm."
        )
    if stats.task == "multiclass" and len(stats.classes) < 2:
        raise ScaledaError(f"The data has only the label {stats.classes[0]!r}. Give two or more.")
    topics = asked.topics if "topics" in asked.model_fields_set else values["topics"]
    values |= {"task": stats.task, "delta": min(0.5, 5 / topics), "keep_negations": True}
    if stats.task == "regression" and stats.words > _LARGE_CORPUS:
        values["min_count"] = 5
    values |= {"word_learning_rate": 0.03} | _BY_TASK[stats.task]
    if stats.has_long_texts:
        return values
    return values | _SHORT_TEXTS | ({"word_learning_rate": 0.1} if stats.classes else {})

"""The settings that go with each form of logistic LDA. Tuning chooses between the forms."""

from typing import Any

from scaleda.dataset.stats import DatasetStats
from scaleda.errors import ScaledaError
from scaleda.models.logistic_lda.settings import (
    Settings,
    check_topics,
    is_pooled,
    topic_names,
    vocabulary_limit,
)
from scaleda.models.spreading.batches import once_spread, spreads_to_items

_LARGE_CORPUS = 200_000  # words; from here on, a word that stands in one row is noise
_MOSTLY_LABELLED = 0.5
_RATE_EXPONENT = 1 / 3  # Adam's usual square root keeps the groups' accuracy, but not the items'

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
_NGRAMS: dict[str, Any] = {
    "label_focus": 0.5,
    "word_dimensions": 0,
    "word_dropout": 0.1,
    "dropout": 0.0,
    "epochs": 6,
    "learning_rate": 0.02,
    "unlabelled_weight": 0.0,
}
_MARGINS = {"multiclass": 5.0, "multilabel": 2.0, "regression": 0.0}
_RATES = {"multiclass": 1.0, "multilabel": 0.7, "regression": 0.15}
_WORDS_PER_SMOOTHING = 20
_NGRAM_STEPS, _MOST_GROUPS = 48, 2048  # steps of a whole training, and groups in a step
_SPREAD_GROUPS, _SPREAD_STEPS = 64, 16  # the most groups in a step, and the fewest steps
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
_FROM_ITEMS: dict[str, dict[str, Any]] = {  # the start is good, so training only adjusts it
    "words": {"alpha": 0.1, "word_learning_rate": 0.003},
    "texts": {"dropout": 0.0, "balance": 3, "learning_rate": 0.0003, "least_steps": 100},
    "vectors": {"balance": 3, "least_steps": 100},
}
# In a step. With fewer, balancing the step's targets would force items into topics that it lacks.
_ITEMS_PER_TOPIC = 16


def defaults(stats: DatasetStats, asked: Settings) -> dict[str, Any]:
    """The settings that suit a dataset, given those that the user or a candidate `asked` for."""
    _check_named(stats, asked)
    if asked.spread:
        return _spread_defaults(stats, asked)
    return _defaults(stats, asked)


def _spread_defaults(stats: DatasetStats, asked: Settings) -> dict[str, Any]:
    """Those of a classifier whose classes are all the topics, and whose every row has a label."""
    topics = topic_names(stats, check_topics(stats, asked) if stats.task == "multiclass" else None)
    sample = once_spread(stats, len(topics)).model_copy(update={"classes": topics})
    groups = max(1, min(_SPREAD_GROUPS, sample.groups // _SPREAD_STEPS))
    values: dict[str, Any] = {"batch_items": max(1, round(groups * sample.items / sample.groups))}
    values |= _defaults(sample, asked) | {"unlabelled_weight": 0.0}
    return values | ({"item_loss": 1.0} if spreads_to_items(stats) else {})


def _defaults(stats: DatasetStats, asked: Settings) -> dict[str, Any]:
    if (asked.ngrams or asked.other or asked.taxonomy) and "items" not in asked.model_fields_set:
        asked = asked.model_copy(update={"items": "rows"})
    if asked.clustering and (stats.task or asked.seed_words):
        raise ScaledaError("The setting clustering is for data with no labels or seed words.")
    pooled = is_pooled(asked, stats)
    topics = (
        _check_labelled(stats, asked)
        if pooled or asked.ngrams
        else check_topics(stats, asked, asked.seed_words)
    )
    items = "words" if stats.words_are_items and not pooled else "texts"
    if stats.vector_length and not reads_words(stats, asked.model_dump(exclude_unset=True)):
        items = "vectors"
    values = {
        "alpha": round(min(1.0, max(0.3, 10 / topics)), 2),
        "items": "words" if items == "words" else "rows",
    } | _WITH_LABELS[items]
    if (
        (stats.kind == "text" and items == "texts") or not stats.task
    ) and stats.words > _LARGE_CORPUS:
        values["min_count"] = 2
    if items == "words" and (asked.hidden or asked.encoder or not asked.word_logits):
        values["word_dimensions"] = 300
    if items == "vectors" and len(stats.classes) > _WITH_LABELS[items]["hidden"][-1]:
        values["hidden"] = ()  # through a layer narrower than the classes, learning hardly starts
    if items == "texts" and stats.vector_length:
        values["vector_weight"] = 6.0 if asked.ngrams or not stats.task else 15.0
    if topics <= len(stats.classes) or pooled:
        values["rate_exponent"] = _RATE_EXPONENT
    if asked.ngrams:
        return values | _ngram_defaults(stats, pooled)
    if topics > len(stats.classes) and not pooled:
        values |= _DISCOVERY[items] | ({"gamma": 3.0} if stats.classes else {})
    elif has_few_labels(stats) and not pooled:
        values |= _FEW_LABELS[items]
    if not stats.task:
        values |= {"label_weight": 0.0, "loss": "variational"}
        values["alpha"] = _DISCOVERY[items].get("alpha", 0.3)
    if asked.clustering == "items":
        values |= _FROM_ITEMS[items] | {"least_batch_items": _ITEMS_PER_TOPIC * topics}
        if items == "texts" and not (asked.hidden or asked.encoder):
            values["word_dimensions"] = topics  # a word's vector is then its logits
    _check_encoder(stats, asked, values)
    return values | (vocabulary_limit(topics) if items == "words" and asked.word_logits else {})


def reads_words(stats: DatasetStats, given: dict[str, Any]) -> bool:
    """Whether a model of vectors or embeddings also reads the words of its texts.

    The user's own encoder gets a text's embedding alone, if it has one.
    """
    if not stats.has_text or given.get("ngrams") or given.get("word_dimensions") is not None:
        return stats.has_text and bool(given.get("ngrams") or given.get("word_dimensions"))
    is_useful = stats.task or given.get("clustering") == "items"
    return "text" not in stats.vector_parts or bool(is_useful and not given.get("encoder"))


def has_few_labels(stats: DatasetStats) -> bool:
    """Whether so many groups lack a label that there is much to learn from them."""
    return stats.labelled_groups < _MOSTLY_LABELLED * stats.groups


def _ngram_defaults(stats: DatasetStats, pooled: bool) -> dict[str, Any]:
    """Adagrad's epsilon is one group's share of a step, so rare terms learn as by plain SGD."""
    groups = min(_MOST_GROUPS, max(1, stats.groups_with_labels * _NGRAMS["epochs"] // _NGRAM_STEPS))
    return _NGRAMS | {
        "margin": _MARGINS[str(stats.task)] if pooled else 0.0,
        "batch_items": max(1, round(groups * stats.items / stats.groups)),
        "word_epsilon": 1 / groups,
        "word_learning_rate": _RATES[str(stats.task)] * (1 if pooled else 2),
        # A long text has many rare terms, by which it could be learned by heart.
        "focus_smoothing": round(max(1, stats.words / stats.rows / _WORDS_PER_SMOOTHING), 1),
        "least_steps": 0,
    }


def _check_named(stats: DatasetStats, asked: Settings) -> None:
    """Refuse what a taxonomy, `other` and spreading cannot be combined with."""
    if asked.spread and (stats.task in (None, "regression") or asked.seed_words):
        raise ScaledaError("spread=true needs classes, tags or a taxonomy, and no seed words.")
    if asked.other and stats.task != "multiclass":
        raise ScaledaError("other=true is for classes. A row that fits no tag gets none.")
    if asked.taxonomy and asked.seed_words:
        raise ScaledaError("Give the seed words as the keywords of the taxonomy.")
    has_words = (
        stats.words_are_items and asked.items == "words" and "items" in asked.model_fields_set
    )
    if has_words and (asked.other or asked.taxonomy):
        raise ScaledaError("A taxonomy and other=true judge whole rows, so leave out items=words.")


def _check_labelled(stats: DatasetStats, asked: Settings) -> int:
    """Refuse what n-grams, whole rows, tags and numbers cannot do. Returns the topics' number."""
    is_classes = stats.task in (None, "multiclass")
    topics = check_topics(stats, asked, asked.seed_words) if is_classes else len(stats.classes) or 2
    if (
        not stats.task
        or asked.seed_words
        or (asked.topics or topics) != topics
        or (is_classes and topics > len(stats.classes))
    ):
        cause = "ngrams=true, items=rows or pooling=true" if is_classes else "tags or numbers"
        raise ScaledaError(
            f"With {cause}, logistic LDA has one topic for each label and discovers no others. "
            "Give labels and leave out topics and seed words, or use the model tam."
        )
    if stats.labelled_items and not is_classes:
        raise ScaledaError("Tags and numbers belong to groups, so items cannot have labels too.")
    if asked.ngrams and (
        not stats.has_text or (stats.words_are_items and asked.items == "words" and is_classes)
    ):
        raise ScaledaError("ngrams=true needs texts, and cannot have items=words.")
    return topics


def _check_encoder(stats: DatasetStats, asked: Settings, values: dict[str, Any]) -> None:
    if (
        values.get("word_dimensions")
        and "word_dimensions" in asked.model_fields_set
        and not asked.word_dimensions
    ):
        raise ScaledaError("This encoder reads word vectors, so word_dimensions cannot be 0.")
    if stats.vector_length and asked.seed_words:
        raise ScaledaError(
            "Seed words need texts alone, with no embedder. Label a few items instead."
        )

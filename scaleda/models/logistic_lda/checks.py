"""The settings that logistic LDA cannot combine, each refused with the way out."""

from typing import Any

from scaleda.dataset.stats import DatasetStats
from scaleda.errors import ScaledaError, suggest
from scaleda.models.logistic_lda.settings import Settings, check_topics


def check_named(stats: DatasetStats, asked: Settings) -> None:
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


def check_labelled(stats: DatasetStats, asked: Settings) -> int:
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


def check_encoder(stats: DatasetStats, asked: Settings, values: dict[str, Any]) -> None:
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


def check_pooling(stats: DatasetStats, asked: Settings) -> None:
    """Refuse features, and ways of pooling a group, that the labels leave no use for."""
    if stats.features and not stats.groups_with_labels:
        raise ScaledaError("--feature needs labels, from which its worth is learned.")
    if asked.group_label != "main" and (stats.rows_are_groups or not stats.task):
        raise ScaledaError(f"group_label={asked.group_label} needs labels, and --group or --split.")
    if asked.group_label == "any" and stats.task == "regression":
        raise ScaledaError("group_label=any is for classes and tags, not for numbers.")
    if asked.group_label == "joined" and (stats.labelled_items or not stats.has_text):
        raise ScaledaError("group_label=joined is for texts whose items have no labels.")
    if asked.background and asked.background not in stats.classes:
        advice = suggest(asked.background, stats.classes)
        raise ScaledaError(f"background={asked.background} is not one of the classes. {advice}")

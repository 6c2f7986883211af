"""Signs of a poor model: topics that are empty or repeated, and classes that it never predicts."""

from collections.abc import Sequence

from scaleda.arrays.dense import Array, unit_rows
from scaleda.artifact.manifest import ModelManifest
from scaleda.artifact.topic import Topic
from scaleda.errors import examples

_DEAD = 0.05  # of an even share
_FEW_LABELS, _FEW_PER_CLASS = 1000, 50
_ALIKE = 0.9  # the cosine between two topics' mean features


def flag_wasted_topics(topics: Sequence[Topic], profiles: Array, named: int) -> list[Topic]:
    """Mark the discovered topics, which follow the `named` ones.

    `profiles` (K, D) are the topics' mean features, less the mean of all.
    """
    directions = unit_rows(profiles)
    marked = list(topics)
    sound = list(range(named))
    for k in sorted(range(named, len(topics)), key=lambda k: -topics[k].size):
        alike = directions @ directions[k]
        twin = sound[alike[sound].argmax()] if sound else None
        if topics[k].size < _DEAD / len(topics):
            marked[k] = topics[k].model_copy(update={"is_dead": True})
        elif twin is not None and alike[twin] > _ALIKE:
            marked[k] = topics[k].model_copy(update={"duplicate_of": topics[twin].topic})
        else:
            sound.append(k)
    return marked


def health_warnings(topics: Sequence[Topic]) -> list[str]:
    """A warning for the topics that are dead, and one for those that repeat another."""
    dead = [topic.topic for topic in topics if topic.is_dead]
    twins = [f"{topic.topic} of {topic.duplicate_of}" for topic in topics if topic.duplicate_of]
    return [
        f"{len(found)} of {len(topics)} topics are {fault}: {examples(found, 5)}. Try fewer topics."
        for fault, found in (("dead", dead), ("duplicates", twins))
        if found
    ]


def validation_warnings(manifest: ModelManifest) -> list[str]:
    """Warnings if validation shows classes that are never predicted, or no learning at all."""
    warnings, figures = [], manifest.validation
    if figures and figures.never_predicted:
        is_classes = (
            manifest.stats.task == "multiclass"
            and manifest.settings.get("balance_classes") is False
        )
        warnings.append(
            f"In validation the model never predicted {examples(figures.never_predicted, 10)}. "
            f"Label more of those{', or set balance_classes=true' * is_classes}."
        )
    if figures and all(figures.model[name] <= value for name, value in figures.constant.items()):
        warnings.append("The model is no better than a constant answer, so it is probably useless.")
    return warnings


def embedder_advice(manifest: ModelManifest) -> str | None:
    """A line that suggests a pretrained network, if the model learned texts from few labels."""
    stats = manifest.stats
    labels = max(stats.labelled_groups, stats.labelled_items)
    has_few = labels < max(_FEW_LABELS, _FEW_PER_CLASS * len(stats.classes))
    if not (stats.task and stats.has_text and has_few) or "text" in stats.vector_parts:
        return None
    return (
        "With so few labels, a pretrained network would probably help. For English, train "
        "logistic-lda with embedder=sentence-transformers/all-MiniLM-L6-v2."
    )

"""Signs of a poor model: degenerate topics, and classes that it never predicts."""

from collections.abc import Sequence

import numpy as np

from scaleda.arrays.dense import Array, unit_rows
from scaleda.artifact.manifest import ModelManifest
from scaleda.artifact.topic import Topic
from scaleda.errors import examples
from scaleda.models.novelty import OTHER
from scaleda.tasks.curve import MIN_CALIBRATION_LABELS

_DEAD = 0.05  # of an even share
_GIANT, _GIANT_RANGE = 4, (0.5, 0.9)  # even shares, and their limits as a share of all
_FEW_GROUPS = 2.5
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
        original = sound[alike[sound].argmax()] if sound else None
        if topics[k].size < _DEAD / len(topics):
            marked[k] = topics[k].model_copy(update={"is_dead": True})
        elif original is not None and alike[original] > _ALIKE:
            marked[k] = topics[k].model_copy(update={"duplicate_of": topics[original].topic})
        else:
            sound.append(k)
    return marked


def health_warnings(topics: Sequence[Topic], copies: float) -> list[str]:
    """Warnings about discovered topics that are giant, dead or repeats of another.

    `copies` is the share of the rows that were copies, which may make a sound topic large.
    """
    giant = max(topics, key=lambda topic: topic.size)
    if giant.lineage and giant.size > copies + (1 - copies) * np.clip(
        _GIANT / len(topics), *_GIANT_RANGE
    ):
        return [  # the other topics are starved by this one, so fewer topics would not help
            f"The topic {giant.topic} takes {giant.size:.0%} of the items, so the result is "
            "probably degenerate. If its items share boilerplate, remove that. "
            f"If it is a real subject, divide it with `scaleda topics split MODEL {giant.topic}`."
        ]
    dead = [topic.topic for topic in topics if topic.is_dead]
    duplicates = [
        f"{topic.topic} of {topic.duplicate_of}" for topic in topics if topic.duplicate_of
    ]
    return [
        f"{len(found)} of {len(topics)} topics are {fault}: {examples(found, 5)}. "
        f"Try fewer topics or topics=auto, or use `scaleda topics {edit}`."
        for fault, found, edit in (("dead", dead, "drop"), ("duplicates", duplicates, "merge"))
        if found
    ]


def taxonomy_warnings(manifest: ModelManifest, topics: Sequence[Topic]) -> list[str]:
    """A warning about the topics that have neither labels nor rows that resemble their names."""
    counts = dict(zip(manifest.stats.classes, manifest.stats.class_counts, strict=True))
    unlabelled = (t for t in topics if counts.get(t.topic) == 0 and t.topic != OTHER)
    if not (empty := [t.topic for t in unlabelled if t.size < _DEAD / len(topics)]):
        return []
    return [
        f"Hardly any row resembles {examples(empty, 10)}. If the data has such rows, give those "
        "topics a description or keywords in the rows' own words, or label a few."
    ]


def author_warnings(topics: Sequence[Topic], groups: Array, all_groups: int) -> list[str]:
    """A warning if discovered topics are the voices of one or two groups.

    `groups` (K,) is the effective number of groups that each topic's items come from.
    """
    most = min(_FEW_GROUPS, all_groups / 2)
    own = [
        t.topic
        for t, n in zip(topics, groups, strict=True)
        if t.lineage and not t.is_dead and n < most
    ]
    if not own:
        return []
    return [
        f"{len(own)} of {len(topics)} topics come from only one or two groups each, so they may "
        f"be authors and not subjects: {examples(own, 5)}. Remove signatures and repeated posts, "
        "add more groups, or use `scaleda topics drop`."
    ]


def validation_warnings(manifest: ModelManifest) -> list[str]:
    """Warnings if validation shows classes that are never predicted, or no learning at all."""
    if not (figures := manifest.validation) or figures.count < MIN_CALIBRATION_LABELS:
        return []
    warnings = []
    if figures.never_predicted:
        is_classes = (
            manifest.stats.task == "multiclass"
            and manifest.settings.get("balance_classes") is False
        )
        warnings.append(
            f"In validation the model never predicted {examples(figures.never_predicted, 10)}. "
            f"Label more of those{', or set balance_classes=true' * is_classes}."
        )
    if all(figures.model[name] <= value for name, value in figures.constant.items()):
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

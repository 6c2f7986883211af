"""Matching a retrained model's topics with the old ones, so that ids and names carry over."""

from collections.abc import Container, Iterator
from dataclasses import replace
from itertools import count

import numpy as np
import scipy

from scaleda.arrays.dense import unit_rows
from scaleda.artifact.saved_model import SavedModel
from scaleda.artifact.topic import Topic, TopicChange
from scaleda.topics.similarity import word_profiles

_SAME_WORDS, _SAME_VECTORS = 0.3, 0.7  # the least cosine between a topic and its successor


def inherit_topic_ids(
    model: SavedModel, old: SavedModel, parent: str, next_topic: int, kept: dict[int, int]
) -> SavedModel:
    """Give each new topic the id and name of the old one that it continues, or a new id.

    `kept` has the old position of each new topic that continues one, however much it has changed.
    """
    named = model.scorer.named
    labelled = {topic.topic: topic for topic in old.topics[: old.scorer.named]}
    predecessors: dict[int, tuple[Topic, float | None]] = {
        k: (labelled[t.topic], None)
        for k, t in enumerate(model.topics[:named])
        if t.topic in labelled
    }
    predecessors |= _match(old, model, kept)
    start = max(next_topic, old.manifest.next_topic)
    numbers = free_numbers(start, [topic.topic for topic in model.topics[:named]])
    topics, changes = [], []
    for k, topic in enumerate(model.topics):
        was, similarity = predecessors.get(k, (None, None))
        if was:
            keys = ["topic", "lineage", "sources", "description", "named_by"]
            keys += ["name", "is_renamed"] if was.is_renamed or was.named_by else []
            topic = topic.model_copy(update={key: getattr(was, key) for key in keys})
        elif k >= named:
            start = next(numbers) + 1
            topic = topic.model_copy(update={"topic": f"t{start - 1}"})
        topics.append(topic)
        sizes = {"size_before": was.size if was else None, "size": topic.size}
        changes.append(
            TopicChange(topic=topic.topic, name=topic.name, similarity=similarity, **sizes)
        )
    ids = {first.topic: final.topic for first, final in zip(model.topics, topics, strict=True)}
    changes += [
        TopicChange(topic=topic.topic, name=topic.name, size_before=topic.size)
        for topic in old.topics
        if topic.topic not in ids.values()
    ]
    topics = [t.model_copy(update={"duplicate_of": ids.get(t.duplicate_of or "")}) for t in topics]
    facts = {"parent": parent, "next_topic": start, "changes": tuple(changes)}
    return replace(model, manifest=model.manifest.model_copy(update=facts), topics=tuple(topics))


def free_numbers(start: int, labels: Container[str]) -> Iterator[int]:
    """The numbers for new topics, from `start` on, without any whose id is one of the labels."""
    return (number for number in count(start) if f"t{number}" not in labels)


def _match(
    old: SavedModel, new: SavedModel, kept: dict[int, int]
) -> dict[int, tuple[Topic, float]]:
    """The pairs of discovered topics that are most alike in all, if they are alike enough."""
    profiles, least = word_profiles(old.topics, new.topics), _SAME_WORDS
    if old.centres is not None and new.centres is not None:
        middle = np.array([topic.size for topic in old.topics]) @ old.centres
        profiles, least = (old.centres - middle, new.centres - middle), _SAME_VECTORS
    first, start = old.scorer.named, new.scorer.named
    cosines = unit_rows(profiles[0][first:]) @ unit_rows(profiles[1][start:]).T
    gains = cosines * (cosines >= least)
    for j, i in kept.items():
        gains[i - first, j - start] = len(gains) + 1
    return {
        start + int(j): (old.topics[first + i], round(float(cosines[i, j]), 3))
        for i, j in zip(*scipy.optimize.linear_sum_assignment(gains, maximize=True), strict=True)
        if gains[i, j]
    }

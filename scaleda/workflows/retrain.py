"""Retraining from an earlier model: where to start, and which new topic is which old one."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import UNKNOWN, Array, contiguous, unit_rows
from scaleda.artifact.compatibility import check_columns
from scaleda.artifact.saved_model import SavedModel
from scaleda.artifact.topic import Topic, TopicChange
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.stats import DatasetStats
from scaleda.errors import ScaledaError
from scaleda.models.base import IdMaps, TopicModel
from scaleda.storage.location import Location
from scaleda.text.vocabulary import Vocabulary
from scaleda.training.warm_start import WarmStart

log = logging.getLogger(__name__)
_SAME_WORDS, _SAME_VECTORS = 0.3, 0.7  # the least cosine between a topic and its successor
_NOT_INHERITED = ("holdout", "topics")


@dataclass(frozen=True)
class ParentModel:
    model: SavedModel
    name: str
    next_topic: int = 0  # no new topic may have a lower number

    def check(self, kind: str, dataset: Dataset, stats: DatasetStats) -> None:
        old, columns = self.model.manifest, dataset.manifest.columns
        if kind != old.model:
            raise ScaledaError(
                f"{self.name} is a {old.model} model, so {kind} cannot start from it."
            )
        check_columns(self.model, columns, dataset.manifest.vector_length)
        if columns.kind != old.columns.kind:
            raise ScaledaError(f"{self.name} was trained on texts in groups. Give --group.")
        if old.stats.task and not stats.task:
            raise ScaledaError(
                f"{self.name} was trained on labels, but none was found now. "
                "Name them with --label, --item-label, --group-labels or --item-labels."
            )

    @property
    def settings(self) -> dict[str, Any]:
        """Those that its user chose. Defaults are worked out again, for the new data."""
        manifest = self.model.manifest
        asked = {key: value for key, value in manifest.asked.items() if key not in _NOT_INHERITED}
        if (path := asked.get("word_vectors")) and not Location.of(path).exists():
            log.warning("%s is gone, so word vectors that are not inherited are learned.", path)
            del asked["word_vectors"]
            asked["word_dimensions"] = manifest.settings["word_dimensions"]
        return asked

    def topics(self, stats: DatasetStats, seeded: Sequence[str]) -> dict[str, int]:
        """The setting that keeps the number of discovered topics, whatever the labels are now."""
        old = self.model.network
        named = len({*stats.classes, *seeded}) if old.LABELS_ARE_TOPICS else 0
        discovered = len(old.topics) - old.named
        return {"topics": named + discovered} if discovered else {}

    def warm_start(self, new: TopicModel, vocabulary: Vocabulary | None) -> WarmStart:
        old = self.model
        before, wanted = old.network.named, len(new.topics) - new.named
        largest = np.argsort([-topic.size for topic in old.topics[before:]], kind="stable")
        topics = np.full(len(new.topics), UNKNOWN)
        topics[: new.named] = _places(new.topics[: new.named], old.network.topics[:before])
        topics[new.named :][: len(largest)] = before + np.sort(largest[:wanted])
        words = np.zeros(0, np.int32)
        if vocabulary and old.vocabulary:
            words = np.full(len(vocabulary), UNKNOWN, np.int32)
            for column in np.unique(vocabulary.columns):
                is_here = vocabulary.columns == column
                words[is_here] = old.vocabulary.lookup(
                    column, contiguous(vocabulary.words.filter(is_here))
                )
        classes = _places(new.stats.classes, old.manifest.stats.classes)
        is_alike = wanted == len(largest) and new.stats.task == old.manifest.stats.task
        return WarmStart(
            old.network, IdMaps(words, topics, classes), old.manifest.trained_on, is_alike
        )

    def assign_topic_ids(self, model: SavedModel) -> SavedModel:
        """Give each new topic the id and name of the old one that it continues, or a new id."""
        old, named = self.model, model.network.named
        labelled = {topic.topic: topic for topic in old.topics[: old.network.named]}
        heirs: dict[int, tuple[Topic, float | None]] = {
            k: (labelled[t.topic], None)
            for k, t in enumerate(model.topics[:named])
            if t.topic in labelled
        }
        heirs |= _match(old, model)
        start = max(self.next_topic, old.manifest.next_topic)
        numbers = _free_numbers(start, [topic.topic for topic in model.topics[:named]])
        topics, changes = [], []
        for k, topic in enumerate(model.topics):
            was, similarity = heirs.get(k, (None, None))
            if was:
                kept = ["topic", "lineage", *(["name", "is_renamed"] if was.is_renamed else [])]
                topic = topic.model_copy(update={key: getattr(was, key) for key in kept})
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
        topics = [
            t.model_copy(update={"duplicate_of": ids.get(t.duplicate_of or "")}) for t in topics
        ]
        facts = {"parent": self.name, "next_topic": start, "changes": tuple(changes)}
        return replace(
            model, manifest=model.manifest.model_copy(update=facts), topics=tuple(topics)
        )


def _places(new: Sequence[str], old: Sequence[str]) -> Array:
    found = pc.index_in(pa.array(new, pa.string()), pa.array(old, pa.string()))
    return np.asarray(found.fill_null(UNKNOWN), np.int64)


def _free_numbers(start: int, labels: list[str]) -> Iterator[int]:
    return (number for number in count(start) if f"t{number}" not in labels)


def _match(old: SavedModel, new: SavedModel) -> dict[int, tuple[Topic, float]]:
    """The pairs of discovered topics that are most alike in all, if they are alike enough."""
    from scipy.optimize import linear_sum_assignment

    profiles, least = _word_profiles(old.topics, new.topics), _SAME_WORDS
    if old.centres is not None and new.centres is not None:
        middle = np.array([topic.size for topic in old.topics]) @ old.centres
        profiles, least = (old.centres - middle, new.centres - middle), _SAME_VECTORS
    first, start = old.network.named, new.network.named
    cosines = unit_rows(profiles[0][first:]) @ unit_rows(profiles[1][start:]).T
    pairs = zip(*linear_sum_assignment(cosines * (cosines >= least), maximize=True), strict=True)
    return {
        start + int(j): (old.topics[first + i], round(float(cosines[i, j]), 3))
        for i, j in pairs
        if cosines[i, j] >= least
    }


def _word_profiles(*models: Sequence[Topic]) -> tuple[Array, ...]:
    """For each model, (K, W): its topics' top words, weighing less with each rank."""
    words = sorted({word for topics in models for topic in topics for word in topic.words})
    profiles = tuple(np.zeros((len(topics), len(words)), np.float32) for topics in models)
    for profile, topics in zip(profiles, models, strict=True):
        for row, topic in zip(profile, topics, strict=True):
            row[_places(topic.words, words)] = 1 / (4 + np.arange(len(topic.words)))
    return profiles

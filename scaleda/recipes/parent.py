"""Starting a training from an earlier model, as `--from` asks."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import UNKNOWN, Array, contiguous
from scaleda.artifact.compatibility import check_columns
from scaleda.artifact.migrations import migrate_settings
from scaleda.artifact.saved_model import SavedModel
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.stats import DatasetStats
from scaleda.emerging.subjects import TextSample
from scaleda.emerging.surges import Surge
from scaleda.errors import ScaledaError
from scaleda.models.base import IdMaps, TopicModel
from scaleda.models.scorer import Scorer
from scaleda.storage.location import Location
from scaleda.text.vocabulary import Vocabulary
from scaleda.topics.lineage import inherit_topic_ids
from scaleda.topics.similarity import positions_in
from scaleda.training.job import TrainingJob
from scaleda.training.warm_start import WarmStart

log = logging.getLogger(__name__)
_NOT_INHERITED = ("holdout", "topics")
_LEAST_NEW = 0.1  # of an even share, which a subject needs for a topic of its own


@dataclass(frozen=True)
class Growth:
    """The subjects that get topics of their own, and the words that their weights are for."""

    surges: list[Surge]
    words: pa.Array

    def classifier(self, vocabulary: Vocabulary | None) -> tuple[Array, Array] | None:
        """Their weights (V, S) for the words of a model, and their biases."""
        if not (self.surges and vocabulary):
            return None
        weights = np.zeros((len(vocabulary) + 1, len(self.surges)), np.float32)
        for column in np.unique(vocabulary.columns):
            weights[vocabulary.lookup(column, self.words)] = np.transpose(
                [s.weights for s in self.surges]
            )
        return weights[:-1], np.array([surge.bias for surge in self.surges])


@dataclass(frozen=True)
class ParentModel:
    """The model that a training starts from, and its `name` for messages."""

    model: SavedModel
    name: str
    next_topic: int = 0  # no new topic may have a lower number
    growth: "Growth | None" = None  # with `topics=auto`, which keeps all its topics

    def check(self, kind: str, dataset: Dataset, stats: DatasetStats) -> None:
        """Refuse a model or a dataset that cannot continue this one."""
        old, columns = self.model.manifest, dataset.manifest.columns
        if kind != old.model:
            raise ScaledaError(
                f"{self.name} is a {old.model} model, so {kind} cannot start from it."
            )
        check_columns(self.model, columns, dataset.manifest.vector_length)
        if columns.item_kind != old.columns.item_kind:
            raise ScaledaError(f"{self.name} was trained on texts in groups. Give --group.")
        if old.stats.task and not stats.task:
            raise ScaledaError(
                f"{self.name} was trained on labels, but none was found now. "
                "Name them with --label, --item-label, --group-labels or --item-labels."
            )

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that its user chose. Defaults are worked out again, for the new data."""
        manifest = self.model.manifest
        asked = {key: value for key, value in manifest.asked.items() if key not in _NOT_INHERITED}
        if (path := asked.get("word_vectors")) and not Location.of(path).exists():
            log.warning("%s is gone, so word vectors that are not inherited are learned.", path)
            del asked["word_vectors"]
            asked["word_dimensions"] = manifest.settings["word_dimensions"]
        return migrate_settings(asked)

    @property
    def parents(self) -> dict[str, str]:
        """The broader class above each of its classes, unless the new data says otherwise."""
        stats = self.model.manifest.stats
        return dict(zip(stats.classes, stats.parents, strict=False))

    @property
    def is_finetuned(self) -> bool:
        """Whether its pretrained networks have learned from its training groups."""
        return bool(self.model.manifest.settings.get("finetune"))

    def growing(self, dataset: Dataset) -> Self:
        """This parent for `topics=auto`, with the subjects that have emerged in the dataset."""
        if not self.model.vocabulary:
            raise ScaledaError(
                f"New subjects are found by their words, and {self.name} knows none. "
                "Give topics a number."
            )
        sample = TextSample.of(self.model, dataset)
        least = _LEAST_NEW * len(sample.rows) / len(self.model.topics)
        surges = [surge for surge in sample.surges(self.model) if len(surge.rows) >= least]
        said = "; ".join(" ".join(sample.words.take(s.words[:3]).to_pylist()) for s in surges)
        log.info(
            "Keeping all topics of %s, and adding %s.",
            self.name,
            f"{len(surges)}: {said}" if surges else "none, since nothing is new",
        )
        return replace(self, growth=Growth(surges, sample.words))

    def topics(self, stats: DatasetStats, seeded: Sequence[str]) -> dict[str, int]:
        """The setting that keeps the number of discovered topics, whatever the labels are now."""
        old = self.model.scorer
        named = len({*stats.classes, *seeded}) if old.LABELS_ARE_TOPICS else 0
        discovered = len(old.topics) - old.named + len(self.growth.surges if self.growth else ())
        return {"topics": named + discovered} if discovered else {}

    def same_form(
        self, choices: list[tuple[str, dict[str, Any]]]
    ) -> list[tuple[str, dict[str, Any]]]:
        """The one candidate that continues this model, or all of them if none does.

        Whether to spread the labels is decided anew, since there may be more of them by now.
        """
        old = self.model.manifest
        same = [
            (name, each)
            for name, each in choices
            if each.get("ngrams", False) == old.settings.get("ngrams", False)
        ]
        if not (best := [pair for pair in same if pair[1] == old.tuned][:1] or same[:1]):
            return choices
        return best + [p for p in same if p[1].get("spread") != best[0][1].get("spread")][:1]

    def start(self, job: TrainingJob) -> TrainingJob:
        """The job, starting from this model."""
        job = replace(
            job, warm_start=self._warm_start(job.build_model(), job.source.featuriser.vocabulary)
        )
        if job.seen(False).low < job.validation.high and not job.settings.refit:
            log.warning(
                "%s has seen the validation groups, so confidence may come out too high. "
                "Set refit=true to calibrate without its weights.",
                self.name,
            )
        return job

    def pass_on_topics(self, new: SavedModel) -> SavedModel:
        """The `new` model, whose topics that continue this one's have their ids and names."""
        places = self._places(new.scorer)
        kept = {k: int(places[k]) for k in self._kept(places)}
        return inherit_topic_ids(new, self.model, self.name, self.next_topic, kept)

    def _places(self, new: Scorer) -> Array:
        """The old topic from which each new one starts. Named and large ones come first."""
        old, before = self.model, self.model.scorer.named
        ranked = sorted(
            range(before, len(old.topics)),
            key=lambda k: (not old.topics[k].is_renamed, -old.topics[k].size),
        )
        chosen = sorted(ranked[: len(new.topics) - new.named])
        topics = np.full(len(new.topics), UNKNOWN)
        topics[: new.named] = positions_in(new.topics[: new.named], old.scorer.topics[:before])
        topics[new.named :][: len(chosen)] = chosen
        return topics

    def _kept(self, places: Array) -> tuple[int, ...]:
        """The new numbers of the discovered topics that stay, even if no row has them."""
        old = self.model
        return tuple(
            k
            for k, place in enumerate(places.tolist())
            if place >= old.scorer.named and (self.growth or old.topics[place].is_renamed)
        )

    def _warm_start(self, new: TopicModel, vocabulary: Vocabulary | None) -> WarmStart:
        """Match the `new` model's words, topics and classes with this one's."""
        old = self.model
        old.scorer.move_to("cpu")
        topics, wanted = self._places(new), len(new.topics) - new.named
        words = np.zeros(0, np.int32)
        if vocabulary and old.vocabulary:
            words = np.full(len(vocabulary), UNKNOWN, np.int32)
            for column in np.unique(vocabulary.columns):
                is_here = vocabulary.columns == column
                words[is_here] = old.vocabulary.lookup(
                    column, contiguous(vocabulary.words.filter(is_here))
                )
            if vocabulary.ngrams and old.vocabulary.ngrams:
                words = np.append(words, vocabulary.ngrams.positions_in(old.vocabulary.ngrams))
        classes = positions_in(new.stats.classes, old.manifest.stats.classes)
        is_alike = (
            wanted == len(old.topics) - old.scorer.named
            and new.stats.task == old.manifest.stats.task
        )
        is_alike &= not (wanted and getattr(new.settings, "spread", False))  # it clusters anew
        is_alike &= not old.edits  # which leave the weights as they were
        maps = IdMaps(words, topics, classes)
        start = old.scorer, old.weights.module, maps, old.manifest.trained_on, is_alike
        return WarmStart(
            *start, self._kept(topics), self.growth.classifier(vocabulary) if self.growth else None
        )

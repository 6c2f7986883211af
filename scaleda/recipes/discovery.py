"""The settings of discovery that follow from a look at the data, before a model is built."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from scaleda.batching.batch import Batch
from scaleda.batching.featuriser import Featuriser
from scaleda.batching.sample import draw_sample
from scaleda.batching.source import DataSource
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.embeddings import Embeddings
from scaleda.dataset.splits import training_split
from scaleda.dataset.stats import DatasetStats
from scaleda.dataset.word_counts import build_vocabulary, without_boilerplate
from scaleda.discovery.points import Points
from scaleda.discovery.sample import item_points
from scaleda.discovery.structure import NEARLY_BEST, count_topics, group_agreement
from scaleda.encoders.vectors import standardised_vectors
from scaleda.errors import ScaledaError
from scaleda.models.base import ModelSpec
from scaleda.recipes.settings import AUTO_TOPICS
from scaleda.tasks import build_task
from scaleda.text.vocabulary import VocabularySettings

log = logging.getLogger(__name__)
_MOST_TOPICS = 500  # with more, the graph has too few points for each
_LEAST_AGREEMENT = 0.07  # the agreement from which groups are a better guide to subjects than items
_GROUPS_PER_TOPIC = 10


@dataclass(frozen=True)
class DiscoverySettings:
    """Finds settings from a sample of the training data, which it reads only if it needs to."""

    dataset: Dataset
    stats: DatasetStats
    embed: Callable[[], dict[str, Embeddings]]
    given: dict[str, Any]

    def complete(self, spec: ModelSpec, settings: dict[str, Any]) -> dict[str, Any]:
        """The settings, with a number in place of `topics=auto`, and with the topics' start."""
        if settings.get("topics") == AUTO_TOPICS:
            settings = settings | {"topics": self._topics()}
        if "clustering" not in spec.Settings.model_fields:
            return settings
        topics = int(settings.get("topics") or 0)
        if settings.get("taxonomy") and not (
            self.stats.labelled_groups or self.stats.rows_are_groups
        ):
            return self._group_influence(topics or len(self.stats.classes)) | settings
        return self._clustering(topics) | settings

    def _topics(self) -> int:
        """The number that `topics=auto` stands for."""
        if self.stats.task or self.given.get("seed_words"):
            raise ScaledaError(
                "topics=auto is for data with no labels, taxonomy or seed words. Give a number."
            )
        sample, points = self._sample
        by_group = self._agreement >= _LEAST_AGREEMENT and len(sample) >= 100 * _GROUPS_PER_TOPIC
        count = count_topics(points.pooled(sample.groups) if by_group else points, self._seed)
        log.info(
            "Chose topics=%d: the most that divide the %s into neighbourhoods %.0f%% as cleanly "
            "as the best number does, by the modularity of their nearest-neighbour graph.",
            *(count, "groups" if by_group else "rows", 100 * NEARLY_BEST),
        )
        return count

    def _clustering(self, topics: int) -> dict[str, Any]:
        """What logistic LDA clusters first, and how far a group may then influence its items."""
        if self.stats.task or self.given.get("seed_words") or not 2 <= topics <= _MOST_TOPICS:
            return {}
        if self.stats.rows == self.stats.groups:
            return {"clustering": "items"}
        is_enough = self.stats.groups >= _GROUPS_PER_TOPIC * topics
        by_group = self._agreement >= _LEAST_AGREEMENT and is_enough
        return {"clustering": "groups" if by_group else "items"} | self._group_influence(topics)

    def _group_influence(self, topics: int) -> dict[str, Any]:
        """The settings that keep a group from influencing its items, if groups tell little."""
        tells = self._agreement >= _LEAST_AGREEMENT
        log.info(
            "Items of one group agree on their subject by %.2f (0 is chance, 1 is always), so %s.",
            self._agreement,
            "groups help to find topics" if tells else "topics come from the items alone",
        )
        if tells:
            return {}
        # This is the Dirichlet under which two items of a group agree so often.
        alpha = round(min(100, (1 / max(self._agreement, 1e-6) - 1) / topics), 2)
        return {"alpha": alpha, "group_pull": 1.0, "iterations": 1}

    @property
    def _seed(self) -> int:
        return int(self.given.get("seed", 0))

    @cached_property
    def _agreement(self) -> float:
        sample, points = self._sample
        return group_agreement(points, sample.groups, self._seed)

    @cached_property
    def _sample(self) -> tuple[Batch, Points]:
        dataset, holdout, vocabulary = self.dataset, bool(self.given.get("holdout")), None
        if dataset.manifest.columns.text:
            words = VocabularySettings.among(self.given | {"drop_stop_words": True})
            vocabulary = without_boilerplate(build_vocabulary(dataset, words, holdout), dataset)
        featuriser = Featuriser(vocabulary, self.stats, build_task(self.stats), topics=0)
        source = DataSource(dataset, featuriser, embeddings=self.embed())
        sample = draw_sample(source, training_split(holdout), self._seed)
        vectors = standardised_vectors(sample, self.stats)
        return sample, item_points(sample, vocabulary, vectors)

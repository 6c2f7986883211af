"""A trained logistic LDA as plain arrays, which scores without PyTorch."""

from collections.abc import Mapping

import numpy as np

from scaleda.arrays.dense import UNKNOWN, Array
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats
from scaleda.encoders.frozen import Arrays, FrozenItemNetwork, under
from scaleda.models.logistic_lda.dirichlet import DirichletScorer, Items
from scaleda.models.logistic_lda.pooling import PooledScorer
from scaleda.models.logistic_lda.settings import Settings, is_pooled, topic_names
from scaleda.models.novelty import OTHER, Novelty
from scaleda.models.scorer import Scorer
from scaleda.ops.bags import BagsOfWords


def freeze(settings: Settings, stats: DatasetStats, arrays: Arrays) -> Scorer | None:
    """The scorer of these weights; None if one of their encoders has no frozen form."""
    if not FrozenItemNetwork.can_hold(under("encoder", arrays)):
        return None
    return (FrozenPooled if is_pooled(settings, stats) else FrozenDirichlet)(
        settings, stats, arrays
    )


class _Logits:
    """What `items.RowLogits` and `items.WordLogits` compute outside training."""

    def __init__(
        self, settings: Settings, stats: DatasetStats, topics: tuple[str, ...], arrays: Arrays
    ) -> None:
        own = under("encoder", arrays)
        self.network, self._table = FrozenItemNetwork(settings, stats, own), own.get("table.weight")
        self._novelty = Novelty(**under("novelty", own)) if settings.other else None
        self._topics, self._is_spread = topics, settings.spread

    def of_rows(self, batch: Batch) -> Array:
        logits = self.network(batch)
        if self._novelty:
            least = logits.max(1) + self._novelty.lead_of_other(batch, self._is_spread)
            other = logits[:, self._topics.index(OTHER)]
            np.maximum(other, least, out=other)
        return logits

    def of_words(self, batch: Batch) -> Items[Array]:
        bags, words = BagsOfWords.of(batch.words), self.network.inputs["words"]
        parts = [] if self._table is None else [self._table[bags.distinct]]
        parts += [self.network.word_logits(bags.distinct)] if words.width else []
        logits, labels = sum(parts[1:], parts[0])[bags.entries], np.full(len(bags.entries), UNKNOWN)
        weights = words.word_weights(bags) * batch.weights[bags.rows]
        return Items(logits, bags.offsets[batch.offsets], weights, labels, bags)


class FrozenDirichlet(DirichletScorer):
    """The frozen form of `LogisticLDA`."""

    IS_FROZEN = True

    def __init__(self, settings: Settings, stats: DatasetStats, arrays: Arrays) -> None:
        super().__init__(settings, stats)
        self.topics = topic_names(stats, settings.topics, settings.seed_words)
        self.named = len({*stats.classes, *settings.seed_words})
        self._logits = _Logits(settings, stats, self.topics, arrays)

    def item_logits(self, batch: Batch) -> Items[Array]:
        if self.stats.words_are_items:
            return self._logits.of_words(batch)
        return Items(self._logits.of_rows(batch), batch.offsets, batch.weights, batch.item_labels)


class FrozenPooled(PooledScorer):
    """The frozen form of `PooledModel`."""

    IS_FROZEN = True

    def __init__(self, settings: Settings, stats: DatasetStats, arrays: Arrays) -> None:
        super().__init__(settings, stats)
        self._logits, self._head = (
            _Logits(settings, stats, self.outputs, arrays),
            under("head", arrays),
        )

    @property
    def _head_arrays(self) -> Mapping[str, Array]:
        return self._head

    def _encode_rows(self, batch: Batch) -> Array:
        return self._logits.of_rows(batch)

    def _encode_words(self, words: Array) -> Array:
        return self._logits.network.word_logits(words)

    def _word_weights(self, bags: BagsOfWords) -> Array | None:
        encoder = self._logits.network.text_encoder
        return encoder.word_weights(bags) if encoder else None

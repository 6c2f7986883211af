"""Building a logistic LDA that only scores, and so needs no PyTorch."""

from functools import partial
from typing import Any

from scaleda.arrays.bags import BagsOfWords
from scaleda.arrays.dense import Array
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats
from scaleda.models.logistic_lda.dirichlet import DirichletScorer
from scaleda.models.logistic_lda.items import RowLogits, WordLogits
from scaleda.models.logistic_lda.pooling import PooledScorer
from scaleda.models.logistic_lda.pools import MeanPool
from scaleda.models.logistic_lda.settings import Settings, is_pooled
from scaleda.models.novelty import Novelty
from scaleda.models.scorer import AttentionWeights, Scorer
from scaleda.ops.base import Values


class LogisticScorer(DirichletScorer):
    """A network gives each item topic logits, and its group's topic mix then adjusts them."""

    encoder: RowLogits
    pool = MeanPool()  # for a group layer

    def __init__(self, settings: Settings, stats: DatasetStats) -> None:
        encoder = WordLogits if stats.words_are_items else RowLogits
        super().__init__(settings, stats, encoder, settings.seed_words)

    def prepare(self, batch: Batch, seed: int | None) -> Batch:
        """The batch with the inputs that the forward pass needs."""
        return self.encoder.prepare(batch)

    def rows_and_groups(self, batch: Batch, noise: None) -> tuple[Values, Values]:
        """The logits of the rows of a prepared batch, and each group's mean of those."""
        rows = self.row_logits(batch, noise)
        return rows, self.pool(self.ops, rows, batch)

    def attend_rows(self, batch: Batch, shares: Array) -> AttentionWeights | None:
        if not self.encoder.text:
            return None
        attend = partial(self.encoder.attend, self.encoder.entry_logits)
        weights: AttentionWeights = self.compute(attend, BagsOfWords.of(batch.words), shares)
        return weights

    def own_novelty(self) -> Novelty | None:
        return self.encoder.novelty and self.encoder.novelty.relaxed(self.settings.spread)


def build(saved: dict[str, Any], stats: DatasetStats) -> Scorer:
    """A scorer that still lacks its weights, given the settings that it was saved with."""
    settings = Settings.among(saved)
    return (PooledScorer if is_pooled(settings, stats) else LogisticScorer)(settings, stats)

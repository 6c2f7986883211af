"""Building a logistic LDA that only scores, and so needs no PyTorch."""

from typing import Any

from scaleda.dataset.stats import DatasetStats
from scaleda.models.logistic_lda.dirichlet import DirichletScorer
from scaleda.models.logistic_lda.items import RowLogits, WordLogits
from scaleda.models.logistic_lda.pooling import PooledScorer
from scaleda.models.logistic_lda.settings import Settings, is_pooled
from scaleda.models.novelty import Novelty
from scaleda.models.scorer import Scorer


class LogisticScorer(DirichletScorer):
    """A network gives each item topic logits, and its group's topic mix then adjusts them."""

    encoder: RowLogits

    def __init__(self, settings: Settings, stats: DatasetStats) -> None:
        encoder = WordLogits if stats.words_are_items else RowLogits
        super().__init__(settings, stats, encoder, settings.seed_words)

    def own_novelty(self) -> Novelty | None:
        return self.encoder.novelty and self.encoder.novelty.relaxed(self.settings.spread)


def build(saved: dict[str, Any], stats: DatasetStats) -> Scorer:
    """A scorer that still lacks its weights, given the settings that it was saved with."""
    settings = Settings.among(saved)
    return (PooledScorer if is_pooled(settings, stats) else LogisticScorer)(settings, stats)

"""Classic LDA's g(x) = log beta[:, x], which scores without PyTorch.

The words of a short text share one topic, so its g is their sum. To keep steps sparse, beta is
written as beta_kw = f_w exp(theta_wk) / Z_k, with f the corpus's word frequencies. Then
Z_k = E_f[exp(theta_wk)], which a batch estimates from its own words, and no other row is touched.
"""

from functools import cached_property
from typing import Any

import numpy as np
from pydantic import Field

from scaleda.arrays.bags import BagsOfWords
from scaleda.arrays.dense import UNKNOWN
from scaleda.arrays.ragged import Ragged
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats
from scaleda.models.logistic_lda.dirichlet import DirichletScorer
from scaleda.models.logistic_lda.items import ItemEncoder, Items
from scaleda.models.logistic_lda.settings import DirichletSettings
from scaleda.ops.base import Values
from scaleda.ops.word_table import WordTable


class Settings(DirichletSettings):
    """The settings of classic LDA."""

    eta: float = Field(0.05, gt=0)
    """The Dirichlet prior on a topic's words. Smaller values give sharper topics."""


class LogBeta(ItemEncoder):
    """g, less log f_w, which is the same for every topic."""

    def __init__(self, settings: Settings, stats: DatasetStats, topics: tuple[str, ...]) -> None:
        self._is_document = stats.words_are_items
        self.theta = WordTable(stats.vocabulary_size, len(topics))
        self.counts: Values = np.ones(stats.vocabulary_size, np.float32)  # in the corpus

    def prepare(self, batch: Batch) -> Batch:
        return batch.with_inputs({"words": BagsOfWords.of(batch.words)})

    def __call__(self, batch: Batch, noise: object) -> Items:
        words, places = self.ops.distinct(batch.inputs["words"].ids, len(self.counts))
        return self.items(batch, self.theta(words) - self._log_z, places)

    def items(self, batch: Batch, g: Values, places: Values) -> Items:
        """The items, from g (U, K) of the batch's distinct words and each entry's place in it."""
        ops, bags = self.ops, batch.inputs["words"]
        if self._is_document:
            labels = ops.xp.full_like(bags.ids, UNKNOWN)
            return self.word_items(batch, bags, ops.take(g, places), bags.counts, labels)
        logits = ops.bag(g, Ragged(bags.offsets, places), bags.counts)
        return Items(logits, batch.offsets, batch.weights, batch.item_labels)

    @cached_property
    def _log_z(self) -> Values:
        xp, theta = self.ops.xp, self.theta.weight
        terms = xp.exp(theta - (top := xp.amax(theta, 0)))
        terms *= (self.counts / self.counts.sum())[:, None]
        return top + xp.asarray(xp.log(terms.sum(0, dtype=xp.float64)), dtype=xp.float32)


def build(saved: dict[str, Any], stats: DatasetStats) -> DirichletScorer:
    """A scorer that still lacks its weights, given the settings that it was saved with."""
    return DirichletScorer(Settings.among(saved), stats, LogBeta)

"""Inference with no per-group updates: a group's logits are the mean of those of its rows.

For a group of one row this is the model's own posterior as alpha goes to 0, since the label is then
the item's topic. Tags and numbers use it too, as no Dirichlet over topics describes them.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from scaleda.arrays.bags import BagsOfWords
from scaleda.arrays.dense import Array
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats
from scaleda.models.logistic_lda.dirichlet import pull
from scaleda.models.logistic_lda.items import RowLogits
from scaleda.models.logistic_lda.settings import Settings, topic_names
from scaleda.models.novelty import Novelty
from scaleda.models.scorer import AttentionWeights, Inference, Pieces, Scorer
from scaleda.ops.base import Values
from scaleda.tasks.heads import build_head

if TYPE_CHECKING:
    from scaleda.ops.torch.noise import Noise

_ENDS = ("low", "high")  # the topics of a model of numbers
_MARGIN_PER_DEGREE = 4  # a margin stretches the logits, so scoring divides them by a temperature
_LEAST_VOTE = 1e-6  # a row with no evidence, such as "who are you", counts only if all have none


class PooledScorer(Scorer):
    """Its topics are the classes or tags, and any further ones that spreading has found.

    A number is a mix of the two topics `low` and `high`.
    """

    LABELS_ARE_TOPICS = True
    settings: Settings

    def __init__(self, settings: Settings, stats: DatasetStats) -> None:
        super().__init__(settings, stats)
        self.topics = topic_names(stats, settings.topics) if stats.classes else _ENDS
        self.named = len(stats.classes or _ENDS)
        self._temperature = 1 + settings.margin / _MARGIN_PER_DEGREE if stats.classes else 1
        self.encoder = RowLogits(settings, stats, self.topics if stats.classes else _ENDS[1:])
        self.head = build_head(replace(self.task, classes=self.topics))

    def own_novelty(self) -> Novelty | None:
        return self.encoder.novelty and self.encoder.novelty.relaxed(self.settings.spread)

    def shrink(self) -> None:
        self.encoder.shrink()

    def row_logits(self, batch: Batch, noise: "Noise | None") -> Values:
        """(N, outputs) the logits of each row of a prepared batch."""
        logits = self.head(self.encoder(batch, noise).logits)
        logits /= self._temperature
        return logits

    def row_outputs(self, batch: Batch) -> Array:
        outputs: Array = self.compute(self.row_logits, self.encoder.prepare(batch), None)
        return outputs

    def infer(self, batch: Batch, items: bool) -> Inference:
        return self._answer(batch, items, None)

    def infer_streaming(self, pieces: Pieces) -> Callable[[Batch], Inference]:
        def mean(piece: Batch) -> tuple[Values, Values]:
            votes = piece.weights.clip(_LEAST_VOTE)
            return self._means(self.row_logits(piece, None), piece), votes.sum()

        found = (self.compute(mean, self.encoder.prepare(piece)) for piece in pieces())
        means, votes = zip(*found, strict=True)
        outputs = np.average(means, 0, np.array(votes, float)).astype(np.float32)
        return lambda piece: self._answer(piece, True, outputs)

    def attend(self, batch: Batch) -> AttentionWeights:
        """A word weighs as much as its own logits favour its group's topics over the others."""
        if not (text := self.encoder.text):
            return super().attend(batch)

        def attention(batch: Batch, bags: BagsOfWords) -> AttentionWeights:
            ops, shares = self.ops, self._infer(batch, False, None, None).shares
            logits = self._word_logits(bags) * text.word_weights(bags)[:, None]
            shares = ops.take(shares, ops.owners(bags.offsets, len(bags.ids)))
            lead = ((logits - logits.mean(1)[:, None]) * shares).sum(1)
            return AttentionWeights(bags.lists, ops.softmax(logits), lead.clip(0))

        inputs = self.encoder.prepare(batch), BagsOfWords.of(batch.group_words)
        weights: AttentionWeights = self.compute(attention, *inputs)
        return weights

    def _answer(self, batch: Batch, items: bool, outputs: Array | None) -> Inference:
        words = BagsOfWords.of(batch.words) if items and self.stats.words_are_items else None
        inputs = self.encoder.prepare(batch), items, words, outputs
        inference: Inference = self.compute(self._infer, *inputs)
        return inference

    def _infer(
        self, batch: Batch, items: bool, words: BagsOfWords | None, outputs: Values
    ) -> Inference:
        """If the batch is a piece of one large group, `outputs` are those of the whole group."""
        ops, rows = self.ops, self.row_logits(batch, None)
        outputs = self._means(rows, batch) if outputs is None else outputs
        topics, labels = self._topic_logits(outputs), self.head.predictions(outputs)
        shares = labels if self.stats.task == "multiclass" else ops.softmax(topics)
        if labels.shape[1] > self.named:
            labels = labels[:, : self.named]
        if not words:
            return Inference(
                shares, labels, ops.softmax(self._topic_logits(rows)) if items else None
            )
        shifts = pull(ops, topics, self.settings.group_pull)
        by_word = ops.shifted_softmax(self._word_logits(words), words.offsets, shifts)
        return Inference(shares, labels, by_word, words)

    def _means(self, logits: Values, batch: Batch) -> Values:
        """(G, outputs) the mean logits of each group's rows."""
        if len(logits) == len(batch):
            return logits
        ops, votes = self.ops, batch.weights.clip(_LEAST_VOTE)
        owners = ops.owners(batch.offsets, len(votes))
        totals = ops.take(ops.bincount(owners, votes, len(batch)), owners)
        return ops.segment_sum(logits, batch.offsets, votes / totals)

    def _topic_logits(self, outputs: Values) -> Values:
        return outputs if self.stats.classes else self.ops.xp.hstack([-outputs, outputs])

    def _word_logits(self, bags: BagsOfWords) -> Values:
        """(M, K) the topic logits of each entry's word."""
        words, places = self.ops.distinct(bags.ids, self.stats.vocabulary_size)
        logits = self._topic_logits(self.encoder.word_logits(words) / self._temperature)
        return self.ops.take(logits, places)

"""Inference with no per-group updates: a group's logits are pooled from those of its rows.

For a group of one row this is the model's own posterior as alpha goes to 0, since the label is then
the item's topic. Tags and numbers use it too, as no Dirichlet over topics describes them.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from scaleda.arrays.bags import BagsOfWords
from scaleda.arrays.dense import Array
from scaleda.arrays.ragged import Ragged
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats
from scaleda.models.logistic_lda.dirichlet import pull
from scaleda.models.logistic_lda.items import RowLogits
from scaleda.models.logistic_lda.pools import LEAST_VOTE, AnyPool, MeanPool
from scaleda.models.logistic_lda.settings import Settings, topic_names
from scaleda.models.novelty import Novelty
from scaleda.models.scorer import AttentionWeights, Inference, Pieces, Scorer
from scaleda.ops.base import Values
from scaleda.tasks.heads import build_head

if TYPE_CHECKING:
    from scaleda.ops.torch.noise import Noise

_JOINED = "joined"  # the input that holds a batch with each group as one row
_ENDS = ("low", "high")  # the topics of a model of numbers
_MARGIN_PER_DEGREE = 4  # a margin stretches the logits, so scoring divides them by a temperature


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
        background = self.topics.index(settings.background) if settings.background else None
        self.pool = AnyPool(background) if settings.group_label == "any" else MeanPool()

    def prepare(self, batch: Batch, seed: int | None) -> Batch:
        """The batch with the inputs that the forward pass needs."""
        prepared = self.encoder.prepare(batch)
        if self.settings.group_label != "joined":
            return prepared
        return prepared.with_inputs(
            prepared.inputs | {_JOINED: self.encoder.prepare(batch.joined())}
        )

    def own_novelty(self) -> Novelty | None:
        return self.encoder.novelty and self.encoder.novelty.relaxed(self.settings.spread)

    def shrink(self) -> None:
        self.encoder.shrink()

    def row_logits(self, batch: Batch, noise: "Noise | None") -> Values:
        """(N, outputs) the logits of each row of a prepared batch."""
        return self.head(self.encoder(batch, noise).logits) / self._temperature

    def rows_and_groups(self, batch: Batch, noise: "Noise | None") -> tuple[Values, Values]:
        """The logits of the rows and of the groups of a prepared batch."""
        rows = self.row_logits(batch, noise)
        if _JOINED in batch.inputs:
            return rows, self.group_logits(batch, noise)
        return rows, self.pool(self.ops, rows, batch)

    def group_logits(self, batch: Batch, noise: "Noise | None") -> Values:
        """(G, outputs) the logits of each group of a prepared batch."""
        batch = batch.inputs.get(_JOINED, batch)
        return self.pool(self.ops, self.row_logits(batch, noise), batch)

    def row_outputs(self, batch: Batch) -> Array:
        outputs: Array = self.compute(self.row_logits, self.encoder.prepare(batch), None)
        return outputs

    def infer(self, batch: Batch, items: bool) -> Inference:
        return self._answer(batch, items, None)

    def infer_streaming(self, pieces: Pieces) -> Callable[[Batch], Inference]:
        found = (
            (
                self.compute(self.group_logits, self.prepare(p, None), None),
                p.weights.clip(LEAST_VOTE).sum(),
            )
            for p in pieces()
        )
        outputs = self.pool.join(*map(np.array, zip(*found, strict=True)))
        return lambda piece: self._answer(piece, True, outputs)

    def attend(self, batch: Batch) -> AttentionWeights:
        if not self.encoder.text:
            return super().attend(batch)
        return self._attend(batch.group_words, self.infer(batch, False).shares)

    def attend_rows(self, batch: Batch, shares: Array) -> AttentionWeights | None:
        return self._attend(batch.words, shares) if self.encoder.text else None

    def _attend(self, words: Ragged, shares: Array) -> AttentionWeights:
        attend = partial(self.encoder.attend, self._word_logits)
        weights: AttentionWeights = self.compute(attend, BagsOfWords.of(words), shares)
        return weights

    def _answer(self, batch: Batch, items: bool, outputs: Array | None) -> Inference:
        words = BagsOfWords.of(batch.words) if items and self.stats.words_are_items else None
        inputs = self.prepare(batch, None), items, words, outputs
        inference: Inference = self.compute(self._infer, *inputs)
        return inference

    def _infer(
        self, batch: Batch, items: bool, words: BagsOfWords | None, outputs: Values
    ) -> Inference:
        """If the batch is a piece of one large group, `outputs` are those of the whole group."""
        ops, (rows, pooled) = self.ops, self.rows_and_groups(batch, None)
        outputs = pooled if outputs is None else outputs
        topics, labels = self._topic_logits(outputs), self.head.predictions(outputs)
        shares = labels if self.stats.task == "multiclass" else ops.softmax(topics)
        if labels.shape[1] > self.named:
            labels = labels[:, : self.named]
        if not words:
            if not items:
                return Inference(shares, labels, None)
            has_tags = self.stats.task == "multilabel" and not self.stats.rows_are_groups
            tags = self.head.predictions(rows) if has_tags else None
            return Inference(shares, labels, ops.softmax(self._topic_logits(rows)), item_tags=tags)
        shifts = pull(ops, topics, self.settings.group_pull)
        by_word = ops.shifted_softmax(self._word_logits(words), words.offsets, shifts)
        return Inference(shares, labels, by_word, words)

    def _topic_logits(self, outputs: Values) -> Values:
        return outputs if self.stats.classes else self.ops.xp.hstack([-outputs, outputs])

    def _word_logits(self, bags: BagsOfWords) -> Values:
        """(M, K) the topic logits of each entry's word."""
        return self._topic_logits(self.encoder.entry_logits(bags) / self._temperature)

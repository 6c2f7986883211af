"""Inference with no per-group updates: a group's logits are the mean of those of its rows.

For a group of one row this is the model's own posterior as alpha goes to 0, since the label is then
the item's topic. Tags and numbers use it too, as no Dirichlet over topics describes them.
"""

from abc import abstractmethod
from collections.abc import Callable, Mapping

import numpy as np

from scaleda.arrays.dense import Array
from scaleda.arrays.ragged import Ragged, sums
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats
from scaleda.models.logistic_lda.dirichlet import pull
from scaleda.models.logistic_lda.settings import Settings, topic_names
from scaleda.models.scorer import AttentionWeights, Inference, Pieces, Scorer
from scaleda.ops.bags import BagsOfWords
from scaleda.ops.rows import shifted_softmax, softmax
from scaleda.ops.sums import group_sums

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
        self.items_are_answers = (
            settings.pooling and stats.rows_are_groups and stats.task == "multiclass"
        )
        self._temperature = 1 + settings.margin / _MARGIN_PER_DEGREE if stats.classes else 1

    @property
    def outputs(self) -> tuple[str, ...]:
        """The topics that have a logit of their own."""
        return self.topics if self.stats.classes else _ENDS[1:]

    @property
    @abstractmethod
    def _head_arrays(self) -> Mapping[str, Array]:
        """The weights of the task's output layer."""

    @abstractmethod
    def _encode_rows(self, batch: Batch) -> Array:
        """(N, outputs) the encoder's logits, before the output layer."""

    @abstractmethod
    def _encode_words(self, words: Array) -> Array:
        """(U, outputs) the encoder's logits of each word id, as if it were a text of its own."""

    @abstractmethod
    def _word_weights(self, bags: BagsOfWords) -> Array | None:
        """(M,) how much each word counts in its text; None if the encoder reads no words."""

    def row_outputs(self, batch: Batch) -> Array:
        logits = self._encode_rows(batch)
        logits += self._head_arrays["bias"]
        logits /= self._temperature
        return logits

    def infer(self, batch: Batch, items: bool) -> Inference:
        rows = self.row_outputs(batch)
        return self._inference(batch, _means(rows, batch), rows if items else None)

    def infer_streaming(self, pieces: Pieces) -> Callable[[Batch], Inference]:
        means, weights = zip(
            *((_means(self.row_outputs(p), p), float(_votes(p).sum())) for p in pieces()),
            strict=True,
        )
        outputs = np.average(means, 0, weights).astype(np.float32)
        return lambda piece: self._inference(piece, outputs, self.row_outputs(piece))

    def attend(self, batch: Batch) -> AttentionWeights:
        """A word weighs as much as its own logits favour its group's topics over the others."""
        bags = BagsOfWords.of(batch.group_words)
        if (weights := self._word_weights(bags)) is None:
            return super().attend(batch)
        logits, shares = self._word_logits(bags) * weights[:, None], self.infer(batch, False).shares
        lead = (logits - logits.mean(1, keepdims=True)) * shares[bags.rows]
        return AttentionWeights(
            Ragged(bags.offsets, bags.ids), softmax(logits), lead.sum(1).clip(0)
        )

    def _inference(self, batch: Batch, outputs: Array, rows: Array | None) -> Inference:
        topics = self._topic_logits(outputs)
        labels = self.task.predictions(outputs, self._head_arrays)
        shares = labels if self.stats.task == "multiclass" else softmax(topics)
        if labels.shape[1] > self.named:
            labels = labels[:, : self.named]
        if rows is None:
            return Inference(shares, labels, None)
        if not self.stats.words_are_items:
            return Inference(shares, labels, softmax(self._topic_logits(rows)))
        bags, shifts = BagsOfWords.of(batch.words), pull(topics, self.settings.group_pull)
        words = shifted_softmax(self._word_logits(bags), bags.offsets, shifts)
        return Inference(shares, labels, words, bags)

    def _topic_logits(self, outputs: Array) -> Array:
        return outputs if self.stats.classes else np.hstack([-outputs, outputs])

    def _word_logits(self, bags: BagsOfWords) -> Array:
        """(M, K) the topic logits of each entry's word."""
        logits = self._topic_logits(self._encode_words(bags.distinct) / self._temperature)
        return np.asarray(logits[bags.entries])


def mean_weights(batch: Batch) -> Array:
    """(N,) the share of each row in its group's mean."""
    votes = _votes(batch)
    return np.asarray(votes / sums(votes, batch.offsets)[batch.groups], np.float32)


def _votes(batch: Batch) -> Array:
    """A row with no evidence, such as "who are you", counts only if its group has no other."""
    return np.maximum(batch.weights, np.float32(1e-6))


def _means(logits: Array, batch: Batch) -> Array:
    """(G, C) the mean logits of each group's rows."""
    if len(logits) == len(batch):
        return logits
    return group_sums(logits, batch.offsets, mean_weights(batch))

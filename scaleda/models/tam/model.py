"""The topic attention model (Wang and Yang, 2020). docs/models.md has the maths."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from scaleda.arrays.dense import UNKNOWN, Array, unit_rows
from scaleda.arrays.ragged import Ragged
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats
from scaleda.encoders.word_vectors import inherit_word_vectors, learn_word_vectors
from scaleda.models.base import IdMaps, StepContext, log_prior
from scaleda.models.scorer import AttentionWeights, Inference, Pieces
from scaleda.models.tam.attention import AttentionOutput, SequenceEncoder
from scaleda.models.tam.defaults import tam_defaults
from scaleda.models.tam.gsm import GSM
from scaleda.models.tam.settings import Settings as _Settings
from scaleda.ops.noise import KeyedNoise
from scaleda.ops.tensors import to_array, to_tensor
from scaleda.tasks import TASKS
from scaleda.tasks.heads import build_head
from scaleda.text.vocabulary import Vocabulary

_PIECE_WORDS = 16_384  # read at once in scoring, which bounds its memory


class TAM(GSM):
    """A topic model, and a GRU that attends to words by topic and predicts the group's label."""

    Settings = _Settings
    TASKS = tuple(TASKS)
    ASKS_ABOUT_LABELS = True
    settings: _Settings

    def __init__(self, settings: _Settings, stats: DatasetStats) -> None:
        super().__init__(settings, stats)
        self.reader = SequenceEncoder(settings, stats.vocabulary_size)
        is_normalised = settings.normalisation == "layer"
        self.norm = nn.LayerNorm(2 * settings.gru_size) if is_normalised else nn.Identity()
        self.head = build_head(self.task, 2 * settings.gru_size, settings.label_noise)

    @classmethod
    def defaults(cls, stats: DatasetStats, asked: Any) -> dict[str, Any]:
        return tam_defaults(stats, asked)

    @classmethod
    def max_words(cls, settings: _Settings) -> int:
        return settings.max_words

    def initialise(self, sample: Batch, vocabulary: Vocabulary | None, seed: int) -> None:
        assert vocabulary is not None
        super().initialise(sample, vocabulary, seed)
        settings, vectors = self.settings, vocabulary.vectors
        if vectors is None:
            vectors = learn_word_vectors(sample, vocabulary, settings.word_dimensions, seed)
            trust = vocabulary.rows / (vocabulary.rows + settings.vector_shrinkage)
            vectors = unit_rows(vectors) * (settings.vector_norm * trust[:, None])
        self.reader.vectors.weight.copy_(torch.from_numpy(vectors))
        self.head.initialise(sample.targets[sample.labels != UNKNOWN])

    def inherit(self, old: Self, maps: IdMaps) -> None:
        inherit_word_vectors(self.reader.vectors.weight, old.reader.vectors.weight, maps.words)
        super().inherit(old, maps)

    def _axes(self, old: Self, maps: IdMaps) -> dict[str, tuple[Array, ...]]:
        classes = (maps.classes,) if self.stats.classes else ()
        own = {"reader.vectors.weight": (maps.words,), "head.weight": classes, "head.bias": classes}
        return super()._axes(old, maps) | own

    def loss(self, batch: Batch, context: StepContext) -> Tensor:
        """Minus equation 9, for each document. Those with no label train the topic model alone."""
        t, topic_loss = self._sample_topics(batch, context)
        known = np.flatnonzero(batch.labels != UNKNOWN)
        noise = KeyedNoise(context.seed, batch.group_keys[known])
        sequences = noise.drop_values(
            self._sequences(batch).take(known), self.settings.word_dropout, 3
        )
        t = t.index_select(0, to_tensor(known, t.device))
        s = self.norm(self._read(sequences, t, context.seed).documents)
        outputs = self.head(noise.dropout(s, self.settings.dropout, 4))
        if self.settings.balance_classes:
            outputs = outputs + log_prior(self.stats, outputs)
        losses = self.head.losses(outputs, self._targets(batch, known))
        count = context.all_reduce_sum(torch.ones_like(losses).sum()).clamp(min=1)
        return topic_loss + self.settings.label_weight * losses.sum() / count

    def validation_sums(self, batch: Batch) -> dict[str, Tensor]:
        known = np.flatnonzero(batch.labels != UNKNOWN)
        t = self._shares(batch.group_words)[to_tensor(known, self._device)]
        outputs = self._outputs(self._sequences(batch).take(known), t)
        labels = self.head.validation_sums(outputs, self._targets(batch, known))
        return super().validation_sums(batch) | {"labels": labels}

    def validation_metrics(self, totals: dict[str, Tensor]) -> dict[str, float]:
        score = self.head.validation_score(totals["labels"])
        return super().validation_metrics(totals) | {self.task.METRIC: score, "score": score}

    def infer(self, batch: Batch, items: bool) -> Inference:
        inference = super().infer(batch, items)
        return replace(inference, labels=self._predict(self._sequences(batch), inference.shares))

    def infer_streaming(self, pieces: Pieces) -> Callable[[Batch], Inference]:
        infer, words = super().infer_streaming(pieces), np.zeros(0, np.int32)
        for piece in pieces():
            words = np.append(words, piece.words.values)[: self.settings.max_words]
        labels = self._predict(Ragged(np.array([0, len(words)]), words), infer(piece).shares)
        return lambda piece: replace(infer(piece), labels=labels)

    @torch.no_grad()
    def _predict(self, sequences: Ragged, shares: Array) -> Array:
        outputs = self._outputs(sequences, to_tensor(shares, self._device))
        return to_array(self.head.predictions(outputs))

    @torch.no_grad()
    def attend(self, batch: Batch) -> AttentionWeights:
        sequences = self._sequences(batch)
        outputs = list(self._read_in_pieces(sequences, self._shares(batch.group_words)))
        by_topic, weights = [r.by_topic for r in outputs], [r.weights for r in outputs]
        return AttentionWeights(
            sequences, to_array(torch.cat(by_topic)), to_array(torch.cat(weights))
        )

    def _sequences(self, batch: Batch) -> Ragged:
        return batch.group_words.head(self.settings.max_words)

    def _targets(self, batch: Batch, groups: Array) -> Tensor:
        return to_tensor(batch.targets[groups], self._device)

    def _read(self, sequences: Ragged, t: Tensor, seed: int | None) -> AttentionOutput:
        queries = self.settings.attention_scale * self.decoder.topic_vectors
        output: AttentionOutput = self.reader(sequences, queries, t - self.settings.delta, seed)
        return output

    def _read_in_pieces(self, sequences: Ragged, t: Tensor) -> Iterator[AttentionOutput]:
        """A piece at a time, and at least one."""
        starts = np.flatnonzero(np.diff(sequences.offsets[:-1] // _PIECE_WORDS)) + 1
        for start, end in pairwise([0, *starts, len(sequences)]):
            yield self._read(sequences.take(np.arange(start, end)), t[start:end], None)

    def _outputs(self, sequences: Ragged, t: Tensor) -> Tensor:
        s = torch.cat([output.documents for output in self._read_in_pieces(sequences, t)])
        outputs: Tensor = self.head(self.norm(s))
        return outputs

"""The topic attention model (Wang and Yang, 2020). docs/models.md has the maths."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from scaleda.arrays.bags import BagsOfWords
from scaleda.arrays.dense import UNKNOWN, Array, unit_rows
from scaleda.arrays.ragged import Ragged
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats
from scaleda.encoders.word_vectors import inherit_word_vectors, learn_word_vectors
from scaleda.models.base import IdMaps, ModelSpec, StepContext, log_prior, weighted_mean
from scaleda.models.scorer import AttentionWeights, Pieces
from scaleda.models.tam.attention import AttentionOutput, SequenceEncoder
from scaleda.models.tam.defaults import tam_defaults
from scaleda.models.tam.deletion import delete_words
from scaleda.models.tam.gsm import GSM, Documents
from scaleda.models.tam.settings import Settings
from scaleda.ops.base import Values
from scaleda.ops.torch.gru import Sequences
from scaleda.ops.torch.noise import Noise
from scaleda.tasks import TASKS
from scaleda.tasks.heads import build_head
from scaleda.text.vocabulary import Vocabulary

PIECE_WORDS = 16_384  # read at once in scoring, which bounds its memory


@dataclass(frozen=True)
class Texts:
    """G groups to predict labels for."""

    bags: BagsOfWords  # of the topic model's words
    pieces: list[Sequences]  # of all the words, a few groups at a time; at least one


@dataclass(frozen=True)
class Labelled:
    """A batch for the topic model, and those of its groups that have a label."""

    documents: Documents
    known: Values  # their places in the batch
    targets: Values
    words: Any  # their `Sequences` in training, and their `Texts` in validation


class TAM(GSM):
    """A topic model, and a GRU that attends to words by topic and predicts the group's label."""

    settings: Settings

    def __init__(self, settings: Settings, stats: DatasetStats) -> None:
        super().__init__(settings, stats)
        self.reader = SequenceEncoder(settings, stats.vocabulary_size)
        is_normalised = settings.normalisation == "layer"
        self.norm = nn.LayerNorm(2 * settings.gru_size) if is_normalised else nn.Identity()
        self.head = build_head(self.task, 2 * settings.gru_size, settings.label_noise)
        self._log_prior: Values = log_prior(stats, len(self.head.bias))

    def initialise(self, sample: Batch, vocabulary: Vocabulary | None, seed: int) -> None:
        assert vocabulary is not None
        super().initialise(sample, vocabulary, seed)
        settings, vectors = self.settings, vocabulary.vectors
        if vectors is None:
            vectors = learn_word_vectors(sample, vocabulary, settings.word_dimensions, seed)
            trust = vocabulary.rows / (vocabulary.rows + settings.vector_shrinkage)
            vectors = unit_rows(vectors) * (settings.vector_norm * trust[:, None])
        self.reader.vectors.weight[:] = vectors
        self.head.initialise(sample.targets[sample.labels != UNKNOWN])

    def inherit(self, old: Self, maps: IdMaps) -> None:
        inherit_word_vectors(self.reader.vectors.weight, old.reader.vectors.weight, maps.words)
        super().inherit(old, maps)

    def _axes(self, old: Self, maps: IdMaps) -> dict[str, tuple[Array, ...]]:
        classes = (maps.classes,) if self.stats.classes else ()
        own = {"reader.vectors.weight": (maps.words,), "head.weight": classes, "head.bias": classes}
        return super()._axes(old, maps) | own

    def prepare(self, batch: Batch, seed: int | None) -> Labelled:
        known = np.flatnonzero(batch.labels != UNKNOWN)
        words: Any = batch.group_words.take(known)
        if seed is None:
            words = self._texts(words)
        else:
            keys, share = batch.group_keys[known], self.settings.word_dropout
            words = Sequences.of(
                delete_words(words.head(self.settings.max_words), keys, share, seed + 3)
            )
        return Labelled(super().prepare(batch, seed), known, batch.targets[known], words)

    def loss(self, batch: Labelled, context: StepContext) -> Tensor:
        """Minus equation 9, for each document. Those with no label train the topic model alone."""
        ops, noise = self.ops, self.ops.noise(context.seed)
        t, topic_loss = self._sample_topics(batch.documents, context)
        s = self.norm(self._read(batch.words, ops.take(t, batch.known), noise).documents)
        keys = ops.take(batch.documents.keys, batch.known)
        outputs = self.head(noise.dropout(s, keys, self.settings.dropout, 4))
        if self.settings.balance_classes:
            outputs = outputs + self._log_prior
        losses = self.head.losses(outputs, batch.targets)
        label_loss = weighted_mean(losses, torch.ones_like(losses), context)
        return topic_loss + self.settings.label_weight * label_loss

    def validation_sums(self, batch: Labelled) -> dict[str, Tensor]:
        outputs = self._outputs(batch.words.pieces, self._posterior_mean(batch.words.bags))
        labels = self.head.validation_sums(
            outputs, batch.targets, self.ops.full((len(outputs),), 1)
        )
        return super().validation_sums(batch.documents) | labels

    def validation_metrics(self, totals: dict[str, Tensor]) -> dict[str, float]:
        score = float(self.task.metric({name: total.numpy() for name, total in totals.items()}))
        return super().validation_metrics(totals) | {self.task.METRIC: score, "score": score}

    def attend(self, batch: Batch) -> AttentionWeights:
        def attention(texts: Texts) -> tuple[Tensor, Tensor]:
            outputs = list(self._read_in_pieces(texts.pieces, self._posterior_mean(texts.bags)))
            return torch.cat([o.by_topic for o in outputs]), torch.cat([o.weights for o in outputs])

        words = batch.group_words.head(self.settings.max_words)
        return AttentionWeights(words, *self.compute(attention, self._to_read(batch)))

    def _to_read(self, batch: Batch) -> Texts:
        return self._texts(batch.group_words)

    def _to_read_whole(self, pieces: Pieces) -> Texts:
        words = np.zeros(0, np.int32)
        for piece in pieces():
            words = np.append(words, piece.words.values)[: self.settings.max_words]
        start = Sequences.of(Ragged(np.array([0, len(words)]), words))
        return Texts(super()._to_read_whole(pieces), [start])

    def _texts(self, words: Ragged) -> Texts:
        read = words.head(self.settings.max_words)
        starts = np.flatnonzero(np.diff(read.offsets[:-1] // PIECE_WORDS)) + 1
        pieces = [Sequences.of(read.slice(*ends)) for ends in pairwise([0, *starts, len(read)])]
        return Texts(BagsOfWords.of(self._topic_words(words)), pieces)

    def _infer_groups(self, groups: Texts) -> tuple[Tensor, Tensor]:
        t = self._posterior_mean(groups.bags)
        return t, self.head.predictions(self._outputs(groups.pieces, t))

    def _read(self, sequences: Sequences, t: Tensor, noise: Noise | None) -> AttentionOutput:
        queries = self.decoder.topic_vectors
        return self.reader(sequences, queries, t - self.settings.delta, noise)

    def _read_in_pieces(self, pieces: list[Sequences], t: Tensor) -> Iterator[AttentionOutput]:
        for piece, shares in zip(pieces, torch.split(t, list(map(len, pieces))), strict=True):
            yield self._read(piece, shares, None)

    def _outputs(self, pieces: list[Sequences], t: Tensor) -> Tensor:
        s = torch.cat([output.documents for output in self._read_in_pieces(pieces, t)])
        outputs: Tensor = self.head(self.norm(s))
        return outputs


SPEC = ModelSpec(
    Settings=Settings, build=TAM, defaults=tam_defaults, tasks=tuple(TASKS), asks_about_labels=True
)

"""The sequence half of TAM: a bidirectional GRU, and attention with topic vectors as queries."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from scaleda.models.tam.settings import Settings
from scaleda.ops.module import Module
from scaleda.ops.torch.gru import Sequences
from scaleda.ops.torch.noise import Noise
from scaleda.ops.torch.tensors import TorchOps
from scaleda.ops.word_table import WordTable


@dataclass(frozen=True)
class AttentionOutput:
    """The encoding of G sequences, and the attention over their M positions in all."""

    documents: Tensor  # (G, 2H) s
    by_topic: Tensor  # (M, K) a
    weights: Tensor  # (M,) alpha


class SequenceEncoder(Module):
    """Reads word vectors with a GRU, and pools its states by each topic's attention."""

    ops: TorchOps

    def __init__(self, settings: Settings, words: int) -> None:
        self._dropout = settings.vector_dropout
        self.vectors = WordTable(words, settings.word_dimensions)
        self.gru = nn.GRU(settings.word_dimensions, settings.gru_size, bidirectional=True)
        self.key = nn.Linear(2 * settings.gru_size, settings.topic_dimensions)

    def __call__(
        self, sequences: Sequences, queries: Tensor, mix: Tensor, noise: Noise | None
    ) -> AttentionOutput:
        """Equations 2 to 5, from the queries (K, L) and each sequence's shifted `mix` (G, K)."""
        ops, vectors = self.ops, self.vectors(sequences.words)
        if noise:
            vectors = noise.dropout(vectors, sequences.words, self._dropout, 0)
        h = ops.gru(self.gru, vectors, sequences)
        owners = ops.owners(sequences.offsets, len(h))
        a = self._softmax_over_positions(self.key(h).tanh() @ queries.T, sequences, owners)
        alpha = (a * ops.take(mix, owners)).sum(1)
        return AttentionOutput(ops.segment_sum(h, sequences.offsets, alpha), a, alpha)

    def _softmax_over_positions(
        self, logits: Tensor, sequences: Sequences, owners: Tensor
    ) -> Tensor:
        ops, cells = self.ops, owners[:, None].expand_as(logits)
        top = ops.full((len(sequences), logits.shape[1]), -torch.inf)
        top.scatter_reduce_(0, cells, logits.detach(), "amax")
        raised = (logits - ops.take(top, owners)).exp()
        totals = ops.segment_sum(raised, sequences.offsets, ops.full(owners.shape, 1))
        return raised / ops.take(totals, owners)

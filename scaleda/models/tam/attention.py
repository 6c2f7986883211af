"""The sequence half of TAM: a bidirectional GRU, and attention with topic vectors as queries."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scaleda.arrays.ragged import Ragged, segment_ids
from scaleda.models.tam.settings import Settings
from scaleda.ops.bags import BagsOfWords
from scaleda.ops.gru import hidden_states
from scaleda.ops.noise import KeyedNoise
from scaleda.ops.tensors import to_tensor
from scaleda.ops.word_table import WordTable


@dataclass(frozen=True)
class AttentionOutput:
    """The encoding of G sequences, and the attention over their M positions in all."""

    documents: Tensor  # (G, 2H) s
    by_topic: Tensor  # (M, K) a
    weights: Tensor  # (M,) alpha


class SequenceEncoder(nn.Module):
    """Reads word vectors with a GRU, and pools its states by each topic's attention."""

    def __init__(self, settings: Settings, words: int) -> None:
        super().__init__()
        self._dropout = settings.vector_dropout
        self.vectors = WordTable(words, settings.word_dimensions)
        self.gru = nn.GRU(settings.word_dimensions, settings.gru_size, bidirectional=True)
        self.key = nn.Linear(2 * settings.gru_size, settings.topic_dimensions)

    def forward(
        self, sequences: Ragged, queries: Tensor, mix: Tensor, seed: int | None
    ) -> AttentionOutput:
        """Equations 2 to 5, from the queries (K, L) and each sequence's shifted `mix` (G, K)."""
        # With each position as a row of its own, the entries of a bag are the sequence itself.
        words = BagsOfWords.of(Ragged(np.arange(len(sequences.values) + 1), sequences.values))
        vectors = self.vectors(words.distinct)
        if seed is not None:
            vectors = KeyedNoise(seed, words.distinct.view(np.uint64)).dropout(
                vectors, self._dropout, 0
            )
        h = hidden_states(self.gru, vectors, Ragged(sequences.offsets, words.entries))
        offsets = to_tensor(sequences.offsets, h.device)
        owners = to_tensor(segment_ids(sequences.offsets), h.device)
        a = _softmax_over_positions(self.key(h).tanh() @ queries.T, offsets, owners)
        alpha = (a * mix.index_select(0, owners)).sum(1)
        return AttentionOutput(_sums(h, offsets, alpha), a, alpha)


def _softmax_over_positions(logits: Tensor, offsets: Tensor, owners: Tensor) -> Tensor:
    top = torch.segment_reduce(logits.detach(), "max", offsets=offsets, unsafe=True)
    raised = (logits - top.index_select(0, owners)).exp()
    return raised / _sums(raised, offsets).index_select(0, owners)


def _sums(rows: Tensor, offsets: Tensor, weights: Tensor | None = None) -> Tensor:
    """The sum over each sequence's rows; zeros for an empty one."""
    positions = torch.arange(len(rows), device=rows.device)
    return functional.embedding_bag(
        positions, rows, offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
    )

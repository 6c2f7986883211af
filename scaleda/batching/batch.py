"""What a model is given: whole groups, as numbers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scaleda.arrays.dense import Array
from scaleda.arrays.ragged import Ragged, segment_ids


@dataclass(frozen=True)
class Batch:
    """G groups of N rows in all. It may be empty."""

    offsets: Array  # (G + 1,) where each group's rows start
    keys: Array  # (N,) a hash of each row's identity, to key its noise
    weights: Array  # (N,) 1; 0 for a row with no evidence; more where its group was sampled
    labels: Array  # (G,) classes; for tags and numbers, 0 where they are known
    item_labels: Array  # (N,)
    words: Ragged  # (N,) the known words of each row, in order; no lists if there is no text
    vectors: Array  # (N, D); D is 0 for texts with no embedder
    targets: Array  # (G, C) 1 for each of a group's tags; (G, 1) its number; else (G, 0)
    memory: Array | None = None  # (G, K) each group's counts of topics from earlier nights
    earlier: Array | None = None  # (N,) for the start of a retraining, the old model's topics
    continues: bool = False  # it is a later piece of the one group of the batch before

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def groups(self) -> Array:
        """(N,) the group of each row."""
        return segment_ids(self.offsets)

    @cached_property
    def group_words(self) -> Ragged:
        """(G,) the words of each group's rows, end to end."""
        return Ragged(self.words.offsets[self.offsets], self.words.values)

    @property
    def group_keys(self) -> Array:
        keys: Array = self.keys[self.offsets[:-1]]
        return keys

    def piece(self, start: int, end: int) -> "Batch":
        """Some consecutive groups."""
        offsets = self.offsets[start : end + 1]
        rows, groups = slice(offsets[0], offsets[-1]), slice(start, end)
        words = (
            self.words.take(np.arange(offsets[0], offsets[-1])) if len(self.words) else self.words
        )
        return Batch(
            offsets - offsets[0],
            self.keys[rows],
            self.weights[rows],
            self.labels[groups],
            self.item_labels[rows],
            words,
            self.vectors[rows],
            self.targets[groups],
        )

    def count_longer(self, max_words: int) -> int:
        """The groups that a model with this limit cuts. 0 is no limit."""
        return int((self.group_words.lengths > max_words).sum()) if max_words else 0

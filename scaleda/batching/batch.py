"""The batch that a model is given: whole groups, as numbers."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from scaleda.arrays.dense import Array
from scaleda.arrays.ragged import NO_LISTS, Ragged, segment_ids

Input = Ragged | Array


@dataclass(frozen=True)
class Batch:
    """G whole groups with N rows in all. A batch may be empty."""

    offsets: Array  # (G + 1,) where each group's rows start
    keys: Array  # (N,) a hash of each row's identity, to key its noise
    weights: Array  # (N,) 1; 0 for a row with no evidence; more where its group was sampled
    labels: Array  # (G,) classes; for tags and numbers, 0 where they are known
    item_labels: Array  # (N,)
    inputs: dict[str, Input]  # by name, each with one list or vector for each row
    targets: Array  # the label of each group, in the form that its task gives it
    memory: Array | None = None  # (G, K) each group's counts of topics from earlier nights
    parent_topics: Array | None = None  # (N,) for the start of a retraining, the old model's topics
    continues: bool = False  # it is a later piece of the one group of the batch before

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def words(self) -> Ragged:
        """(N,) the ids of each row's known words, in order. There are no lists without text."""
        return cast(Ragged, self.inputs.get("words", NO_LISTS))

    @property
    def vectors(self) -> Array:
        """(N, D) each row's vector. D is 0 for texts with no embedder."""
        return cast(Array, self.inputs.get("vector", np.zeros((len(self.keys), 0), np.float32)))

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
        """(G,) a hash of each group's identity, which keys its dropout."""
        keys: Array = self.keys[self.offsets[:-1]]
        return keys

    def slice(self, start: int, end: int) -> "Batch":
        """The groups from `start` up to `end`, as a batch of their own."""
        offsets = self.offsets[start : end + 1]
        rows = np.arange(offsets[0], offsets[-1])
        return Batch(
            offsets - offsets[0],
            self.keys[rows],
            self.weights[rows],
            self.labels[start:end],
            self.item_labels[rows],
            {
                name: v.take(rows) if isinstance(v, Ragged) else v[rows]
                for name, v in self.inputs.items()
            },
            self.targets[start:end],
        )

    def count_longer(self, max_words: int) -> int:
        """The number of groups with more than `max_words` words. 0 means no limit."""
        return int((self.group_words.lengths > max_words).sum()) if max_words else 0

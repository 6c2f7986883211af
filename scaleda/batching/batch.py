"""The batch that a model is given: whole groups, as numbers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from scaleda.arrays.dense import UNKNOWN, Array
from scaleda.arrays.ragged import NO_LISTS, Ragged, offsets_from_lengths, ranges, segment_ids, sums

Input = Ragged | Array
_PIECE_CELLS = 1 << 24


@dataclass(frozen=True)
class Batch:
    """G whole groups with N rows in all. A batch may be empty.

    A model prepares a batch by giving it other `inputs`. Once that is uploaded, all its arrays are
    the back end's, and only its fields may be used.
    """

    offsets: Array  # (G + 1,) where each group's rows start
    keys: Array  # (N,) a hash of each row's identity, to key its noise
    weights: Array  # (N,) 1; 0 for a row with no evidence; more where its group was sampled
    labels: Array  # (G,) classes; for tags and numbers, 0 where they are known
    item_labels: Array  # (N,)
    inputs: dict[str, Any]  # by name, each with one list, bag or vector for each row
    targets: Array  # the label of each group, in the form that its task gives it
    is_judged: Array  # (N,) whether the figures of validation may rest on a row
    importance: Array  # (N,) the weight that the user gave to a row, for the loss and validation
    parents: Array  # (N,) the id of the parent that a row's label names, if it names no class
    memory: Array | None = None  # (G, K) each group's counts of topics from earlier nights
    parent_topics: Array | None = None  # (N,) for the start of a retraining, the old model's topics
    kept_topics: tuple[int, ...] = ()  # those of them that must stay, even if no row has them
    continues: bool = False  # it is a later piece of the one group of the batch before

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def words(self) -> Ragged:
        """(N,) the ids of each row's known words, in order. There are no lists without text."""
        return cast(Ragged, self.inputs.get("words", NO_LISTS))

    @property
    def unknown_words(self) -> Array:
        """(N,) how many words of each row are not in the vocabulary."""
        return cast(Array, self.inputs["unknown"]).ravel()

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

    @property
    def terms(self) -> Ragged:
        """(N,) the ids of each row's words, pairs and other terms, if the model reads n-grams."""
        return cast(Ragged, self.inputs["terms"])

    @property
    def has_labels(self) -> Array:
        """(G,) whether each group, or any of its items, has a label."""
        labelled_items = sums(self.item_labels != UNKNOWN, self.offsets)
        return np.asarray((self.labels != UNKNOWN) | (labelled_items > 0))

    def with_inputs(self, inputs: Mapping[str, Any]) -> "Batch":
        """The same groups with these inputs in place of their own."""
        return replace(self, inputs=dict(inputs))

    def take(self, groups: Array) -> "Batch":
        """These groups, as a batch of their own."""
        sizes = self.offsets[groups + 1] - self.offsets[groups]
        return self.take_rows(groups, ranges(self.offsets[groups], sizes), sizes)

    def take_rows(self, groups: Array, rows: Array, sizes: Array) -> "Batch":
        """These groups with only some `rows`, of which each has so many as its size says."""
        inputs = {
            n: v.take(rows) if isinstance(v, Ragged) else v[rows] for n, v in self.inputs.items()
        }
        return Batch(
            offsets_from_lengths(sizes),
            self.keys[rows],
            self.weights[rows],
            self.labels[groups],
            self.item_labels[rows],
            inputs,
            self.targets[groups],
            self.is_judged[rows],
            self.importance[rows],
            self.parents[rows],
        )

    def apart(self, size: int = 1) -> "Batch":
        """The same rows in groups of at most `size`, each with the label of the one it was in."""
        starts = np.flatnonzero((np.arange(len(self.keys)) - self.offsets[self.groups]) % size == 0)
        labels, targets = self.labels[self.groups[starts]], self.targets[self.groups[starts]]
        offsets = np.append(starts, len(self.keys))
        return replace(self, offsets=offsets, labels=labels, targets=targets)

    def joined(self) -> "Batch":
        """Each group as one row, with its rows' words end to end and the mean of their numbers."""
        sizes, firsts = np.diff(self.offsets).clip(1), self.offsets[:-1]

        def mean(values: Array) -> Array:
            return np.asarray((np.add.reduceat(values, firsts).T / sizes).T, np.float32)

        inputs = {
            name: Ragged(v.offsets[self.offsets], v.values) if isinstance(v, Ragged) else mean(v)
            for name, v in self.inputs.items()
        }
        weights, unknown = (mean(self.weights) > 0).astype(np.float32), np.full(len(self), UNKNOWN)
        rest = self.labels, unknown, inputs, self.targets, self.is_judged[firsts]
        by_row = mean(self.importance), self.parents[firsts]
        return Batch(np.arange(len(self) + 1), self.group_keys, weights, *rest, *by_row)

    def labelled_items(self) -> "Batch":
        """Each item that has a label of its own, as a group."""
        return self.apart().take(np.flatnonzero(self.item_labels != UNKNOWN))

    def judged(self) -> "Batch":
        """The same groups with only those labels that the figures of validation may rest on."""
        labels = np.where(sums(self.is_judged, self.offsets) > 0, self.labels, UNKNOWN)
        item_labels = np.where(self.is_judged, self.item_labels, UNKNOWN)
        return replace(self, labels=labels, item_labels=item_labels)

    def pieces(self, topics: int) -> "Iterator[Batch]":
        """The groups in order, in batches whose logits for so many `topics` take little memory."""
        costs = self.offsets + (self.group_words.offsets if len(self.words) else 0)
        starts = np.flatnonzero(np.diff(costs[:-1] * topics // _PIECE_CELLS)) + 1
        return map(self.take, np.split(np.arange(len(self)), starts))

    @classmethod
    def join(cls, batches: "list[Batch]") -> "Batch":
        """The groups of several batches, one batch after the other."""

        def joined(parts: list[Any]) -> Any:
            return Ragged.stack(parts) if isinstance(parts[0], Ragged) else np.concatenate(parts)

        if len(batches) == 1:
            return batches[0]
        names = "keys weights labels item_labels targets is_judged importance parents".split()
        return cls(
            offsets=offsets_from_lengths(joined([np.diff(batch.offsets) for batch in batches])),
            inputs={name: joined([b.inputs[name] for b in batches]) for name in batches[0].inputs},
            **{name: joined([getattr(batch, name) for batch in batches]) for name in names},
        )

    def count_longer(self, max_words: int) -> int:
        """The number of groups with more than `max_words` words. 0 means no limit."""
        return int((self.group_words.lengths > max_words).sum()) if max_words else 0

"""The sizes and labels of a dataset, from which default settings and a model's shape follow."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from scaleda.dataset import spellings
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.features import FeatureCoding
from scaleda.dataset.id_types import merge_types
from scaleda.dataset.label_files import LabelFile, LabelFiles
from scaleda.dataset.labels import find_respelling
from scaleda.dataset.splits import EVERYTHING, Split
from scaleda.errors import examples
from scaleda.limits import Limits
from scaleda.records import Record, is_empty

log = logging.getLogger(__name__)
TaskName = Literal["multiclass", "multilabel", "regression"]
_NOTED_LABELS = 100_000
_LONG_TEXT = 50  # words


class DatasetStats(Record):
    """How many groups, rows, words and labels a split of a dataset has, and of what kind."""

    kind: str  # as `Columns.item_kind`, but a document that is embedded counts as "text"
    groups: int
    rows: int
    words: int
    vector_length: int = 0  # of the user's vector and the embeddings, side by side
    vector_parts: dict[str, int] = Field({})  # their lengths by kind of input; none in format 1
    rows_are_groups: bool = False  # since no column names a group
    vocabulary_size: int = 0
    stop_words: int = 0  # within the vocabulary
    terms: int = 0  # words, n-grams and pairs, if the model reads n-grams
    term_parts: int = 0  # the size of `Ngrams.parts`
    task: TaskName | None = None  # None without labels
    classes: tuple[str, ...] = ()  # the distinct classes or tags of groups and items, as text
    class_counts: tuple[int, ...] = ()  # about how many groups have each
    parents: tuple[str, ...] = Field((), exclude_if=is_empty)  # of each class, if any has one
    label_type: str = "string"  # in which they came
    labelled_groups: int = 0
    labelled_items: int = 0
    features: tuple[FeatureCoding, ...] = Field((), exclude_if=is_empty)
    has_order: bool = Field(False, exclude_if=is_empty)  # the rows of a group
    has_passages: bool = Field(False, exclude_if=is_empty)  # the rows are parts of a group's text

    @property
    def feature_width(self) -> int:
        """How many numbers the features of a row make."""
        return sum(coding.width for coding in self.features)

    @property
    def words_are_items(self) -> bool:
        """Whether each row is a document, that is, a group whose items are its words."""
        return self.kind == "document"

    @property
    def has_text(self) -> bool:
        """Whether the items are texts, or have one among their parts."""
        return self.words_are_items or "text" in self.kind.split("+")

    @property
    def items(self) -> int:
        """The number of items: words for documents, and rows otherwise."""
        return self.words if self.words_are_items else self.rows

    @property
    def groups_with_labels(self) -> int:
        """About how many groups have a label of their own, or an item that has one."""
        return max(self.labelled_groups, min(self.groups, self.labelled_items))

    @property
    def items_lead(self) -> bool:
        """Whether more items have labels than groups do."""
        return self.labelled_items > self.labelled_groups

    @property
    def has_long_texts(self) -> bool:
        """Whether a group has enough words, on average, that no single one decides its label."""
        return self.words >= _LONG_TEXT * self.groups

    def embedded(self, lengths: dict[str, int]) -> "DatasetStats":
        """The stats once these kinds of input have embeddings. A document is then one item."""
        parts, kind = self.vector_parts | lengths, self.kind
        update = {
            "kind": "text" if self.words_are_items and lengths else kind,
            "vector_parts": parts,
            "vector_length": sum(parts.values()),
        }
        return self.model_copy(update=update)

    def resized(self, labelled: float, unlabelled: float) -> "DatasetStats":
        """The sizes of a sample that has these shares of the labelled and the other groups."""
        known = self.groups_with_labels / self.groups
        shares = dict.fromkeys(
            ("groups", "rows", "words"), labelled * known + unlabelled * (1 - known)
        )
        shares |= dict.fromkeys(("labelled_groups", "labelled_items"), labelled)
        sizes = {name: math.ceil(getattr(self, name) * share) for name, share in shares.items()}
        return self.model_copy(update=sizes)


class _LabelCounter:
    """The labels of one level."""

    def __init__(self, file: LabelFile | None, column: str) -> None:
        self.file, self.column = file, column
        self.seen = Counter[str]()
        self.labelled = 0

    def add(self, table: pa.Table, split: Split) -> None:
        labels = table[self.column].filter(split.contains(table["key"])).drop_null()
        self.add_labels(labels, len(labels))

    def add_labels(self, labels: pa.ChunkedArray, labelled: int) -> None:
        self.labelled += labelled
        if labelled and len(self.seen) <= max(_NOTED_LABELS, Limits.current().labels):
            flat = pc.list_flatten(labels) if pa.types.is_list(labels.type) else labels
            values, counts = pc.value_counts(flat.drop_null()).flatten()
            self.seen.update(dict(zip(values.to_pylist(), counts.to_pylist(), strict=True)))

    def types(self, own: dict[str, str]) -> list[str]:
        """The types in which the labels came, given the dataset's `own` by column."""
        types = [self.file.type] if self.file else []
        if self.column in own and (not self.file or self.file.is_worksheet):
            types.append(own[self.column])
        return types if self.labelled else []


def compute_stats(
    dataset: Dataset,
    files: LabelFiles,
    split: Split,
    item_labels: bool = True,
    quiet: bool = False,
    by_row: bool = False,
) -> DatasetStats:
    """Count the groups, rows, words and labels of a split, mostly from the shards' indexes.

    Unless it is `quiet`, it warns of labels and ids that look like mistakes. A label of items is
    counted once in each group, unless it is counted `by_row`, which reads all rows.
    """
    manifest = dataset.manifest
    groups = _LabelCounter(files.groups, "label")
    items = _LabelCounter(files.items, "item_label")
    sizes = np.zeros(3, np.int64)
    for shard in map(dataset.shard, range(len(dataset))):
        groups.add(files.join(shard.groups), split)
        inside = shard.groups.filter(split.contains(shard.groups["key"]))
        sizes += len(inside), inside["rows"].to_numpy().sum(), inside["words"].to_numpy().sum()
        if item_labels and (
            files.items or ((by_row or files.respelling) and "item_label" in manifest.types)
        ):
            for rows in shard.blocks():
                items.add(files.join(rows), split)
        elif item_labels:
            items.add_labels(inside["item_labels"], inside["labelled_items"].to_numpy().sum())
    counts = groups.seen | items.seen
    classes = tuple(sorted(counts))
    if not quiet:
        files.report_unmatched(dataset.whole)
        spellings.check_labels(pa.array(classes, pa.string()))
    types = [kind for counter in (groups, items) for kind in counter.types(manifest.types)]
    return DatasetStats(
        kind=manifest.columns.item_kind,
        groups=sizes[0],
        rows=sizes[1],
        words=sizes[2],
        vector_length=manifest.vector_length,
        vector_parts={
            name: manifest.vector_length
            for name, kind in manifest.columns.kinds.items()
            if kind.stores_vectors
        },
        rows_are_groups=not manifest.columns.has_groups,
        has_order=manifest.columns.has_order,
        has_passages=bool(manifest.columns.split),
        classes=classes,
        class_counts=[counts[name] for name in classes],
        label_type=merge_types([{"label": name} for name in types]).get("label", "string"),
        labelled_groups=groups.labelled,
        labelled_items=items.labelled,
    )


def respelled(
    dataset: Dataset, files: LabelFiles, known: Sequence[str] = (), quiet: bool = False
) -> LabelFiles:
    """The label files with a respelling of all labels, in which the `known` ones stay as they are.

    Unless it is `quiet`, it says what that changes.
    """
    files = replace(files, respelling={})
    if not (files.groups or files.items or dataset.manifest.columns.labels):
        return files
    for by_row in (False, True):  # the rows are read only if there is something to decide
        written = compute_stats(dataset, files, EVERYTHING, quiet=True, by_row=by_row)
        counts = dict(zip(written.classes, written.class_counts, strict=True))
        if not (respelling := find_respelling(counts, known)):
            return files
    files = replace(files, respelling=respelling)
    alike = [f"{label!r} as {meant!r}" for label, meant in files.respelling.items() if meant]
    if alike and not quiet:
        more = f", and {len(alike) - 3} more" * (len(alike) > 3)
        log.info("Labels that differ in case or spaces are one: %s%s.", ", ".join(alike[:3]), more)
    if (unknown := [label for label, meant in files.respelling.items() if not meant]) and not quiet:
        left = compute_stats(dataset, files, EVERYTHING, quiet=True)
        before, after = (each.labelled_groups + each.labelled_items for each in (written, left))
        log.info(
            "%s labels are %s, which counts as no label.", f"{before - after:,}", examples(unknown)
        )
    return files

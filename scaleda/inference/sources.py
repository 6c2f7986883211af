"""Where the rows to score come from: a table in memory, or the shards of a dataset."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy

from scaleda.arrays.dense import Array, contiguous, to_mask
from scaleda.arrays.ragged import offsets_from_lengths
from scaleda.artifact.compatibility import scoring_columns
from scaleda.artifact.saved_model import SavedModel
from scaleda.batching.batch import Batch
from scaleda.batching.source import DataSource, ShardReader
from scaleda.dataset.id_types import types_of
from scaleda.dataset.ordering import arrival_order
from scaleda.dataset.shard_writer import block_cuts, content_sum
from scaleda.dataset.splits import EVERYTHING, Split
from scaleda.dataset.validation import EMBEDDING, RowValidator
from scaleda.inference.group_memory import GroupMemory
from scaleda.inputs.columns import Columns
from scaleda.readers.in_memory import as_chunk, column_names

BLOCK_BYTES = 2 << 20


class Run(Protocol):
    """Some whole groups, which can be read any number of times."""

    @property
    def groups(self) -> Array:
        """Their places among the groups of the source, or of their shard."""

    @property
    def is_one_group(self) -> bool:
        """Whether its batches are the pieces of one group that is too large to hold."""

    def batches(self) -> Iterator[tuple[pa.Table, Batch]]:
        """Some rows at a time, and the batch that they make."""


class Source(ABC):
    """Whole groups of validated rows, as one model reads them."""

    types: dict[str, str]  # in which the ids came

    @abstractmethod
    def runs(self, device: str) -> Iterator[Run]:
        """Every group once. Rows that have no embedding yet get it on the `device`."""


class Part(Source):
    """A source whose scores make one file of each table."""

    name: str

    @abstractmethod
    def counts(self) -> Counter[str]:
        """What `ScoreCounts` holds of the input itself, once all runs have been read."""


class TableSource(Part):
    """A table whose groups count as complete. The permutation `order` brings each one together."""

    def __init__(self, model: SavedModel, rows: pa.Table, columns: Columns, name: str = "") -> None:
        """Only a table that has a `name` counts its words."""
        self._model, self.name, self.types = model, name, types_of(rows)
        self._words, self.has_groups = Counter[str](), columns.has_groups
        self.order, sizes = np.arange(len(rows)), np.ones(len(rows), np.int64)
        if self.has_groups and len(rows) > 1:  # TAM reads a group's texts in the order of their ids
            self.order, sizes = arrival_order(rows, bool(columns.id or model.max_words))
        self.is_moved = self.has_groups and bool((self.order[1:] < self.order[:-1]).any())
        self._rows = rows.take(self.order) if self.is_moved else rows
        self._offsets = offsets_from_lengths(sizes)

    @classmethod
    def of_table(cls, model: SavedModel, table: Any, given: dict[str, Any]) -> Self:
        """A user's table. `given` names the columns that differ from those used in training."""
        columns = scoring_columns(model, given, column_names(table))
        rows, _ = RowValidator(columns, model.raw_vector_length)(as_chunk(table, columns))
        return cls(model, rows, columns)

    @property
    def group_ids(self) -> pa.Array:
        """The id of each group, in order."""
        return contiguous(self._rows["group_id"]).take(self._offsets[:-1])

    def runs(self, device: str) -> Iterator[Run]:
        """Blocks that take little memory to encode. There is at least one."""
        rows, offsets, cuts = self._rows, self._offsets, [0, len(self._offsets) - 1]
        if rows.get_total_buffer_size() > BLOCK_BYTES and len(rows):
            starts = block_cuts(offsets, max(1, BLOCK_BYTES * len(rows) // rows.nbytes))
            cuts = np.flatnonzero(np.isin(offsets, starts)).tolist()
        for first, last in pairwise(cuts):
            yield _TableRun(np.arange(first, last), partial(self._batches, first, last, device))

    def counts(self) -> Counter[str]:
        return Counter({**self._words, "content": content_sum(self._rows)})

    def _batches(self, first: int, last: int, device: str) -> Iterator[tuple[pa.Table, Batch]]:
        model, offsets = self._model, self._offsets[first : last + 1]
        rows, sizes = self._rows[offsets[0] : offsets[-1]], offsets[1:] - offsets[:-1]
        if not len(rows):  # an empty table gets an empty answer
            return iter([(rows, model.featuriser.collate([], sizes))])
        for kind, embedder in model.embedders.items():
            rows = rows.append_column(EMBEDDING + kind, embedder.embed(rows, device))
        texts = model.featuriser.tokenise(rows)
        for tokens, lookup, _ in texts if self.name else ():
            held = tokens.rows_holding(np.ones(len(rows)))
            self._words += _count_words(model, tokens.dictionary, lookup.ids, held)
        return model.featuriser.batches(rows, sizes, texts)


class _TableRun(NamedTuple):
    groups: Array
    batches: Callable[[], Iterator[tuple[pa.Table, Batch]]]
    is_one_group: bool = False


class ShardSource(Part):
    """The groups of one shard that lie in a split."""

    def __init__(self, model: SavedModel, data: DataSource, number: int, split: Split) -> None:
        self._model, self._reader, self._split = model, ShardReader(data, number), split
        self._manifest, self.shard = data.dataset.manifest, self._reader.shard
        self.name, self.types = self.shard.info.name, self._manifest.types

    def runs(self, device: str) -> Iterator[Run]:
        return self._reader.runs(self._split)

    def recall(self, memory: GroupMemory) -> "scipy.sparse.csr_array":
        """(G, K) the earlier topic counts of the shard's groups."""
        ids, count = contiguous(self.shard.groups["group_id"]), self._manifest.shard_count
        return memory.read(self._model, ids, self.shard.info.number, count)

    def counts(self) -> Counter[str]:
        model, totals = self._model, Counter[str]()
        if model.vocabulary and self._manifest.tokeniser == model.manifest.tokeniser:
            counts = self.shard.counts()
            for column in np.unique(counts["column"]):
                own = counts.filter(counts["column"].to_numpy() == column)
                ids = model.vocabulary.lookup(column, words := contiguous(own["word"]))
                totals += _count_words(model, words, ids, own["rows"].to_numpy())
        return totals


class SampleSource(Source):
    """The groups of a split, up to the end of the shard in which `most_rows` have been read.

    A shard is a random sample of the groups, so these are one too.
    """

    def __init__(
        self, data: DataSource, split: Split = EVERYTHING, most_rows: float = math.inf
    ) -> None:
        self._data, self._split, self._most_rows = data, split, most_rows
        self.types = data.dataset.manifest.types

    def runs(self, device: str) -> Iterator[Run]:
        rows = 0.0
        for number, shard in enumerate(self._data.dataset.manifest.shards):
            yield from ShardReader(self._data, number).runs(self._split)
            if (rows := rows + shard.rows * self._split.share) >= self._most_rows:
                return


def _count_words(model: SavedModel, words: pa.Array, ids: Array, rows: Array) -> Counter[str]:
    """The counts `words` and `unknown_words`, from each word's id and how many `rows` hold it."""
    rows = rows * ~to_mask(pc.is_in(words, model.stop_words))
    return Counter(words=int(rows.sum()), unknown_words=int(rows @ (ids < 0)))

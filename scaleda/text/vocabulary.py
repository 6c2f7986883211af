"""The words that a model knows. A word is a pair of a text column and a token."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from scaleda.arrays.dense import Array, contiguous, to_mask
from scaleda.arrays.hashing import hash_bytes, splitmix64
from scaleda.dataset.dataset import Dataset
from scaleda.errors import ScaledaError
from scaleda.records import Record
from scaleda.text.stop_words import ENGLISH, NEGATIONS

_COUNTED_SHARDS = 64  # shards are random samples of the groups, and this many settle the ranking


class VocabularySettings(Record):
    vocabulary_size: int = Field(200_000, ge=1, description="Keep the commonest words only.")
    min_count: int = Field(1, ge=1, description="Least number of rows that a word stands in.")
    stop_words: Literal["english", "none"] | tuple[str, ...] = Field(
        "english", description="`english`, `none` or a list: no evidence on their own."
    )
    drop_stop_words: bool = Field(True, description="Hide stop words from the model entirely.")
    keep_negations: bool = Field(False, description="But not those such as `not`, `but` and `too`.")


@dataclass(frozen=True)
class Vocabulary:
    words: pa.Array  # the commonest first
    columns: Array
    rows: Array  # in how many of the counted rows each word stands
    is_stop: Array
    counted_rows: int
    vectors: Array | None = None  # from the user's file, for the start of training

    @classmethod
    def build(cls, dataset: Dataset, settings: VocabularySettings, holdout: bool) -> "Vocabulary":
        shards = [dataset.shard(number) for number in range(min(len(dataset), _COUNTED_SHARDS))]
        total, counted_rows = None, 0
        for shard in shards:
            counts = shard.counts()
            if holdout:
                counts = counts.set_column(
                    2, "rows", pc.subtract(counts[2], counts["holdout_rows"])
                )
            counts = counts.drop_columns("holdout_rows")
            total = counts if total is None else _merge(total, counts, 4 * settings.vocabulary_size)
            counted_rows += shard.rows_outside_holdout() if holdout else shard.info.rows
        assert total is not None
        stops = pa.array(stop_words(settings), pa.string())
        total = total.filter(pc.field("rows") >= settings.min_count)
        if settings.drop_stop_words:
            shown = NEGATIONS if settings.keep_negations else frozenset()
            hidden = pa.array(set(stop_words(settings)) - shown, pa.string())
            total = total.filter(~pc.field("word").isin(hidden))
        total = _commonest(total, settings.vocabulary_size)
        is_stop = to_mask(pc.is_in(contiguous(total["word"]), stops))
        if is_stop.all():
            raise ScaledaError(
                f"No word is left to learn from in {', '.join(dataset.manifest.columns.text)}: "
                f"the texts are empty, stop words, or rarer than min_count={settings.min_count}."
            )
        columns, rows = total["column"].to_numpy(), total["rows"].to_numpy()
        return cls(contiguous(total["word"]), columns, rows, is_stop, counted_rows)

    def __len__(self) -> int:
        return len(self.words)

    @cached_property
    def idf(self) -> Array:
        idf: Array = np.log((1 + self.counted_rows) / (1 + self.rows)).astype(np.float32) + 1
        return idf

    def lookup(self, column: int, dictionary: pa.Array) -> Array:
        """The id of each of a column's tokens; -1 if it is unknown."""
        keys, ids = self._by_key
        found = ids[keys[:-1].searchsorted(splitmix64(hash_bytes(dictionary), column))]
        is_same = to_mask(pc.equal(self.words.take(found), dictionary)) & (
            self.columns[found] == column
        )
        return np.where(is_same, found, np.int32(-1))

    @cached_property
    def _by_key(self) -> tuple[Array, Array]:
        """Sorted hashes and their ids, so that a lookup's time follows the tokens alone."""
        keys = splitmix64(hash_bytes(self.words), self.columns)
        ids = np.argsort(keys).astype(np.int32)
        return keys[ids], ids

    def to_json(self) -> dict[str, Any]:
        return {
            "words": self.words.to_pylist(),
            "columns": self.columns.tolist(),
            "rows": self.rows.tolist(),
            "stop_words": np.flatnonzero(self.is_stop).tolist(),
            "counted_rows": self.counted_rows,
        }

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Vocabulary":
        words = pa.array(content["words"], pa.string())
        is_stop = np.isin(np.arange(len(words)), content["stop_words"])
        columns, rows = np.array(content["columns"]), np.array(content["rows"])
        return cls(words, columns, rows, is_stop, content["counted_rows"])


def stop_words(settings: VocabularySettings) -> list[str]:
    if isinstance(settings.stop_words, str):
        return sorted(ENGLISH) if settings.stop_words == "english" else []
    return [word.lower() for word in settings.stop_words]


def _merge(total: pa.Table, counts: pa.Table, most: int) -> pa.Table:
    both = pa.concat_tables([total, counts]).group_by(["column", "word"])
    merged = both.aggregate([("rows", "sum")]).rename_columns({"rows_sum": "rows"})
    most = max(most, 1_000_000)
    return _commonest(merged, most) if len(merged) > most else merged


def _commonest(counts: pa.Table, most: int) -> pa.Table:
    order = [("rows", "descending"), ("word", "ascending"), ("column", "ascending")]
    return counts.sort_by(order).slice(0, most)

"""The words that a model knows. A word is a pair of a text column and a token."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field

from scaleda.arrays.dense import Array
from scaleda.arrays.lookup import StringIndex
from scaleda.records import Record
from scaleda.text.stop_words import ENGLISH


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

    def __len__(self) -> int:
        return len(self.words)

    @cached_property
    def idf(self) -> Array:
        idf: Array = np.log((1 + self.counted_rows) / (1 + self.rows)).astype(np.float32) + 1
        return idf

    def lookup(self, column: int, dictionary: pa.Array) -> Array:
        """The id of each token in `dictionary` as a word of that text column, or `UNKNOWN`."""
        return self._index.find(dictionary, column)

    @cached_property
    def _index(self) -> StringIndex:
        return StringIndex(self.words, self.columns)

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

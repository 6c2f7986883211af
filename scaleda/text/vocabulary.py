"""The words that a model knows. A word is a pair of a text column and a token."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import Field, field_validator

from scaleda.arrays.dense import Array
from scaleda.arrays.hashing import hash_bytes, splitmix64
from scaleda.arrays.lookup import HashIndex
from scaleda.records import SettingsRecord
from scaleda.text import tokeniser
from scaleda.text.languages import CODES, stop_words_of
from scaleda.text.ngrams import Ngrams
from scaleda.text.stop_words import ENGLISH


class VocabularySettings(SettingsRecord):
    """Which words a model knows."""

    vocabulary_size: int = Field(200_000, ge=1)
    """The most words that the model knows. The commonest are kept."""
    min_count: int = Field(1, ge=1)
    """The least number of rows in which a word must stand."""
    stop_words: str | tuple[str, ...] = "english"
    """`english`, a language's code such as `de`, `none` or a list. By default the texts' own."""
    drop_stop_words: bool = True
    """Whether the model ignores stop words altogether."""
    keep_negations: bool = False
    """Whether words such as `not`, `but` and `too` are kept even so."""

    @field_validator("stop_words")
    @classmethod
    def _is_known(cls, given: str | tuple[str, ...]) -> str | tuple[str, ...]:
        if isinstance(given, str) and given not in {"english", "en", "none", *CODES}:
            raise ValueError(
                f"give a list of words, english, none or one of {' '.join(sorted(CODES))}"
            )
        return given


@dataclass(frozen=True)
class Vocabulary:
    """A model's words, each with its text column and the number of rows that hold it."""

    words: pa.Array  # the commonest first
    columns: Array
    rows: Array  # in how many of the counted rows each word stands
    is_stop: Array
    counted_rows: int
    vectors: Array | None = None  # from the user's file, for the start of training
    ngrams: Ngrams | None = None  # if the model reads them
    version: int = tokeniser.VERSION  # of the tokeniser that spelled the words

    def __len__(self) -> int:
        return len(self.words)

    @cached_property
    def idf(self) -> Array:
        """Each word's smoothed inverse document frequency."""
        idf: Array = np.log((1 + self.counted_rows) / (1 + self.rows)).astype(np.float32) + 1
        return idf

    def lookup(self, column: int, dictionary: pa.Array) -> Array:
        """The id of each token in `dictionary` as a word of that text column, or `UNKNOWN`."""
        return self._index.find(splitmix64(hash_bytes(dictionary), column))

    @cached_property
    def _index(self) -> HashIndex:
        return HashIndex(splitmix64(hash_bytes(self.words), self.columns))

    def to_json(self) -> dict[str, Any]:
        """The content of a model's `vocabulary.json`."""
        return {
            "words": self.words.to_pylist(),
            "columns": self.columns.tolist(),
            "rows": self.rows.tolist(),
            "stop_words": np.flatnonzero(self.is_stop).tolist(),
            "counted_rows": self.counted_rows,
        }

    @classmethod
    def from_json(cls, content: dict[str, Any], version: int) -> "Vocabulary":
        """Read what `to_json` gave, for a model with this `version` of the tokeniser."""
        words = pa.array(content["words"], pa.string())
        is_stop = np.isin(np.arange(len(words)), content["stop_words"])
        columns, rows = np.array(content["columns"]), np.array(content["rows"])
        return cls(words, columns, rows, is_stop, content["counted_rows"], version=version)


def stop_words(settings: VocabularySettings) -> list[str]:
    """The list that the setting `stop_words` stands for, in lower case."""
    if settings.stop_words in CODES:
        return sorted(stop_words_of(settings.stop_words))
    if isinstance(settings.stop_words, str):
        return [] if settings.stop_words == "none" else sorted(ENGLISH)
    return [word.lower() for word in settings.stop_words]

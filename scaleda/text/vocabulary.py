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
from scaleda.text.accents import word_keys
from scaleda.text.boilerplate import Boilerplate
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
    """`english`, a language's code such as `de`, several as in `de+ru`, `none` or a list. By
    default those of the texts' own languages."""
    extra_stop_words: tuple[str, ...] = ()
    """Your own stop words, such as your company's name, beside those of `stop_words`."""
    drop_stop_words: bool = True
    """Whether the model ignores stop words altogether."""
    keep_negations: bool = False
    """Whether words such as `not`, `but` and `too` are kept even so."""

    @field_validator("stop_words")
    @classmethod
    def _is_known(cls, given: str | tuple[str, ...]) -> str | tuple[str, ...]:
        if isinstance(given, str) and not {*given.split("+")} <= {"english", "en", "none", *CODES}:
            raise ValueError(
                f"give a list of words, english, none or one of {' '.join(sorted(CODES))}"
            )
        return given

    @field_validator("extra_stop_words", mode="before")
    @classmethod
    def _as_list(cls, given: Any) -> Any:
        return tuple(map(str, given)) if isinstance(given, list | tuple) else (str(given),)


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
    boilerplate: Boilerplate | None = None  # which the model does not read

    def __len__(self) -> int:
        return len(self.words)

    @cached_property
    def idf(self) -> Array:
        """Each word's smoothed inverse document frequency."""
        idf: Array = np.log((1 + self.counted_rows) / (1 + self.rows)).astype(np.float32) + 1
        return idf

    def lookup(self, column: int, dictionary: pa.Array) -> Array:
        """The id of each token in `dictionary` as a word of that text column, or `UNKNOWN`."""
        return self._index.find(self._hashes(dictionary, column))

    def rows_holding(self, dictionary: pa.Array) -> Array:
        """In how many counted rows each token stood; 0 if it is unknown."""
        ids = np.array([self.lookup(column, dictionary) for column in np.unique(self.columns)])
        return np.asarray(np.append(self.rows, 0)[ids].sum(0))

    def _hashes(self, words: pa.Array, columns: int | Array) -> Array:
        return splitmix64(hash_bytes(word_keys(words, self.version)), columns)

    @cached_property
    def _index(self) -> HashIndex:
        return HashIndex(self._hashes(self.words, self.columns))

    def to_json(self) -> dict[str, Any]:
        """The content of a model's `vocabulary.json`."""
        return {
            "words": self.words.to_pylist(),
            "columns": self.columns.tolist(),
            "rows": self.rows.tolist(),
            "stop_words": np.flatnonzero(self.is_stop).tolist(),
            "counted_rows": self.counted_rows,
        } | ({"boilerplate": self.boilerplate.runs.tolist()} if self.boilerplate else {})

    @classmethod
    def from_json(cls, content: dict[str, Any], version: int) -> "Vocabulary":
        """Read what `to_json` gave, for a model with this `version` of the tokeniser."""
        words = pa.array(content["words"], pa.string())
        is_stop = np.isin(np.arange(len(words)), content["stop_words"])
        columns, rows = np.array(content["columns"]), np.array(content["rows"])
        runs = Boilerplate(np.array(content.get("boilerplate", []), np.uint64))
        return cls(
            words,
            columns,
            rows,
            is_stop,
            content["counted_rows"],
            version=version,
            boilerplate=runs,
        )


def stop_words(settings: VocabularySettings) -> list[str]:
    """The words that the settings `stop_words` and `extra_stop_words` stand for, in lower case."""
    given, extra = settings.stop_words, pa.array(settings.extra_stop_words, pa.string())
    own = tokeniser.tokenise(extra).dictionary.to_pylist() if len(extra) else []
    if not isinstance(given, str):
        return [word.lower() for word in given] + own
    others = (stop_words_of(code) for code in given.split("+") if code in CODES)
    return own if given == "none" else sorted(ENGLISH.union(*others, own))

"""The interface of a kind of input, such as text, vectors or images."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from scaleda.arrays.dense import Array
from scaleda.limits import Limits
from scaleda.storage.location import Location

RowErrors = dict[str, Array]  # each reason for rejecting a row, and the mask of the rows it fits
NamedColumn = tuple[str, pa.Array]
Converted = tuple[dict[str, pa.Array], RowErrors]


@dataclass(frozen=True)
class ReadContext:
    """What converting a column may depend on besides its values."""

    vector_length: int  # that every row of this input must have
    folder: Location | None  # of any file that is being read, for relative paths
    limits: Limits
    is_for_scoring: bool = False  # because the item has other parts


class InputKind(ABC):
    """Converts a user's column to the columns that a dataset stores.

    The names of the stored columns decide what a batch carries. `text_0`, `text_1` and so on are
    tokenised into the input `words`, and `vector` is the input of that name. Any other column
    reaches a model through a pretrained embedder, whose output joins the input `vector`.
    """

    noun: str  # in the plural, for summaries
    stores_vectors = False
    embedder_backend: str | None = None  # the module of `encoders.pretrained` that can embed it
    default_embedder: str | None = None

    @abstractmethod
    def convert(self, columns: list[NamedColumn], context: ReadContext) -> Converted:
        """The columns to store for the user's `columns`, and the rows that cannot be used."""

    def vector_length(self, values: pa.Array, column: str) -> int:
        """The length of the vectors that these values are stored as; 0 if there are none."""
        return 0

    def content(self, rows: pa.Table) -> pa.Array:
        """The text or bytes that an embedder reads of each stored row."""
        raise NotImplementedError

    def linked_files(self, chunks: Iterable[pa.Array], folder: Location) -> Iterator[Location]:
        """The files that a column names, and whose content is therefore part of the input."""
        return iter(())

    def preview(self, rows: pa.Table, row: int) -> dict[str, str]:
        """How to show a stored row to people: a short `text`, a `thumbnail`, or neither."""
        return {}

"""Small tables that a user gives beside the input, such as labels, as a file or in memory."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from scaleda.inputs.columns import Columns
from scaleda.readers import header, read
from scaleda.readers.chunk import Chunk, Dialect, FileRange
from scaleda.readers.files import InputFiles
from scaleda.readers.in_memory import as_chunk, column_names


@dataclass(frozen=True)
class SmallTable:
    """A table in memory, or one range of a file, with its column `names`."""

    names: list[str]
    table: Any = None
    file_range: FileRange | None = None

    def chunks(self, columns: Columns) -> Iterator[Chunk]:
        """Its rows, with these columns."""
        if self.file_range:
            return read(self.file_range, columns)
        return iter([as_chunk(self.table, columns)])


def is_path(given: Any) -> bool:
    """Whether an argument names a file, instead of being a table."""
    return isinstance(given, str | os.PathLike)


def open_table(given: Any, wanted: list[str], encoding: str | None = None) -> list[SmallTable]:
    """The parts of a table, or of the files at a path. `wanted` helps to find a file's header."""
    if not is_path(given):
        return [SmallTable(column_names(given), given)]
    ranges = InputFiles.at([os.fspath(given)], Dialect(encoding=encoding)).ranges
    return [SmallTable(header(each, wanted), file_range=each) for each in ranges]

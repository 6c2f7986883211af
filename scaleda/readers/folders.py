"""Text or image files that are a row each. Their folders can serve as groups or labels."""

import posixpath
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from scaleda.readers.chunk import Chunk, FileRange
from scaleda.readers.columnar import select
from scaleda.readers.streams import detect, open_bytes

_PLACES = ["path", "name", "folder", "top_folder"]


def header(file_range: FileRange, wanted: list[str]) -> list[str]:
    """The columns that a folder of files has: the content, and parts of each file's path."""
    return [file_range.format, *_PLACES]


def read(file_range: FileRange, wanted: list[str]) -> Iterator[Chunk]:
    """One chunk with a row for each of the range's files."""
    contents, broken = {}, {}
    for row, path in enumerate(file_range.members):
        with open_bytes(file_range.location / path) as file:
            content = b"".join(_pieces(file, file_range.limits.row_bytes))
        if len(content) > file_range.limits.row_bytes:
            broken[row] = f"more bytes than {file_range.limits.describe('row_bytes')}"
            continue
        try:
            is_text = file_range.format == "text"
            contents[row] = (
                content.decode(detect(content, file_range.dialect.encoding)) if is_text else content
            )
        except UnicodeError:
            broken[row] = "not text in a known encoding. Name that with --encoding"
    paths = [file_range.members[row] for row in contents]
    folders = [posixpath.dirname(path) or file_range.location.name for path in paths]
    places = paths, map(posixpath.basename, paths), folders, (f.partition("/")[0] for f in folders)
    columns = [pa.array(contents.values()), *(pa.array(place, pa.string()) for place in places)]
    table = select(pa.table(columns, header(file_range, wanted)), wanted)
    yield Chunk(table, np.array(list(contents), np.int64), broken, file_range.members.__getitem__)


def _pieces(file: pa.NativeFile, most: int) -> Iterator[bytes]:
    """The whole file, or a little more than `most` bytes of it."""
    while most >= 0 and (piece := file.read(1 << 18)):
        most -= len(piece)
        yield piece

"""Text or image files that are a row each. Their folders can serve as groups or labels."""

import posixpath
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from scaleda.data.readers.chunk import Chunk, Split
from scaleda.data.readers.columnar import select
from scaleda.data.readers.text import detect, open_bytes

_PLACES = ["path", "name", "folder", "top_folder"]


def header(split: Split, wanted: list[str]) -> list[str]:
    return [split.format, *_PLACES]


def read(split: Split, wanted: list[str]) -> Iterator[Chunk]:
    contents, broken = {}, {}
    for row, path in enumerate(split.members):
        with open_bytes(split.location / path) as file:
            content = b"".join(_pieces(file, split.limits.row_bytes))
        if len(content) > split.limits.row_bytes:
            broken[row] = f"more bytes than {split.limits.state('row_bytes')}"
            continue
        try:
            is_text = split.format == "text"
            contents[row] = (
                content.decode(detect(content, split.dialect.encoding)) if is_text else content
            )
        except UnicodeError:
            broken[row] = "not text in a known encoding. Name that with --encoding"
    paths = [split.members[row] for row in contents]
    folders = [posixpath.dirname(path) or split.location.name for path in paths]
    places = paths, map(posixpath.basename, paths), folders, (f.partition("/")[0] for f in folders)
    columns = [pa.array(contents.values()), *(pa.array(place, pa.string()) for place in places)]
    table = select(pa.table(columns, header(split, wanted)), wanted)
    yield Chunk(table, np.array(list(contents), np.int64), broken, split.members.__getitem__)


def _pieces(file: pa.NativeFile, most: int) -> Iterator[bytes]:
    """The whole file, or a little more than `most` bytes of it."""
    while most >= 0 and (piece := file.read(1 << 18)):
        most -= len(piece)
        yield piece

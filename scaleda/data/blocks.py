"""Arrow IPC files whose record batches can be fetched and checked one at a time."""

import zlib
from collections.abc import Iterable
from itertools import pairwise

import pyarrow as pa

from scaleda.data.storage import Location
from scaleda.errors import ScaledaError
from scaleda.records import Record

_MAGIC_BYTES = 8


class Extent(Record):
    """A run of bytes within a file."""

    offset: int
    length: int
    crc32: int

    @classmethod
    def of(cls, content: pa.Buffer, start: int = 0, end: int | None = None) -> "Extent":
        part = content[start:end]
        return cls(offset=start, length=len(part), crc32=zlib.crc32(part))

    def read(self, location: Location) -> pa.Buffer:
        try:
            with location.open() as file:
                file.seek(self.offset)
                content = file.read_buffer(self.length)
        except (OSError, pa.ArrowInvalid) as error:
            raise ScaledaError(f"{location} is missing or cut short: {error}") from None
        if len(content) != self.length or zlib.crc32(content) != self.crc32:
            raise ScaledaError(f"{location} was cut or altered: its checksum does not match.")
        return content


class BlockIndex(Record):
    head: Extent  # the schema, the dictionaries and an empty batch
    blocks: tuple[Extent, ...]
    rows: tuple[int, ...]


def write_blocks(location: Location, batches: Iterable[pa.RecordBatch]) -> BlockIndex:
    """Write one or more batches that share their dictionaries."""
    blocks = list(batches)
    sink, ends = pa.BufferOutputStream(), []
    with pa.ipc.new_file(sink, blocks[0].schema) as writer:
        for batch in (blocks[0].slice(0, 0), *blocks):
            writer.write_batch(batch)
            ends.append(sink.tell())
    content = sink.getvalue()
    location.write(content)
    return BlockIndex(
        head=Extent.of(content, _MAGIC_BYTES, ends[0]),
        blocks=tuple(Extent.of(content, *bounds) for bounds in pairwise(ends)),
        rows=tuple(map(len, blocks)),
    )


class BlockFile:
    """Reads blocks. A `words_*` column comes as bare positions in `dictionaries[name]`."""

    def __init__(self, location: Location, index: BlockIndex) -> None:
        self._location, self._index = location, index
        head = pa.ipc.open_stream(index.head.read(location)).read_next_batch()
        worded = [name for name in head.schema.names if name.startswith("words_")]
        self.dictionaries = {name: head[name].values.dictionary for name in worded}
        self._schema = pa.schema(
            field.with_type(pa.list_(pa.int32())) if field.name in worded else field
            for field in head.schema
        )

    def read(self, block: int) -> pa.Table:
        content = self._index.blocks[block].read(self._location)
        return pa.table(pa.ipc.read_record_batch(content, self._schema))

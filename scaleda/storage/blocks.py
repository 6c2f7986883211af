"""Arrow IPC files whose record batches can be fetched and checked one at a time."""

import io
from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any

import pyarrow as pa
from zlib_ng import zlib_ng as zlib  # the same checksums, several times as fast

from scaleda.errors import ScaledaError
from scaleda.records import Record
from scaleda.storage.location import Location

_MAGIC_BYTES = 8


class ByteRange(Record):
    """A range of bytes within a file, and its checksum."""

    offset: int
    length: int
    crc32: int

    @classmethod
    def of(cls, content: pa.Buffer) -> "ByteRange":
        """The range of a whole file with this content."""
        return cls(offset=0, length=len(content), crc32=zlib.crc32(content))

    def read(self, location: Location) -> pa.Buffer:
        """Read the range from a file. One that was cut or altered is refused by name."""
        return self._read(location, pa.NativeFile.read_buffer)

    def read_bytes(self, location: Location) -> bytes:
        """As `read`, into bytes that hold on to no file and to none of Arrow's memory."""
        return bytes(self._read(location, pa.NativeFile.read))

    def _read(self, location: Location, read: Callable[[pa.NativeFile, int], Any]) -> Any:
        try:
            with location.open() as file:
                file.seek(self.offset)
                content = read(file, self.length)
        except (OSError, pa.ArrowInvalid) as error:
            raise ScaledaError(f"{location} is missing or cut short: {error}") from None
        if len(content) != self.length or zlib.crc32(content) != self.crc32:
            raise ScaledaError(f"{location} was cut or altered: its checksum does not match.")
        return content


class BlockIndex(Record):
    """Where each record batch of an Arrow file lies, and how many rows it has."""

    head: ByteRange  # the schema, the dictionaries and an empty batch
    blocks: tuple[ByteRange, ...]
    rows: tuple[int, ...]


class _ChecksumWriter(io.RawIOBase):
    """Passes bytes on to a file, and sums up each stretch of them."""

    def __init__(self, file: pa.NativeFile) -> None:
        self._file, self._start, self._crc = file, _MAGIC_BYTES, 0

    def writable(self) -> bool:
        return True

    def write(self, content: Any) -> int:
        counted = memoryview(content)[max(0, self._start - self._file.tell()) :]
        self._crc = zlib.crc32(counted, self._crc)
        return int(self._file.write(content))

    def end_range(self) -> ByteRange:
        end = self._file.tell()
        extent = ByteRange(offset=self._start, length=end - self._start, crc32=self._crc)
        self._start, self._crc = end, 0
        return extent


def write_blocks(location: Location, batches: Iterable[pa.RecordBatch]) -> BlockIndex:
    """Write one or more batches that share their dictionaries, holding one at a time."""
    rest = iter(batches)
    first, extents, rows = next(rest), [], []
    with (
        location.writer() as file,
        pa.ipc.new_file(checksums := _ChecksumWriter(file), first.schema) as writer,
    ):
        for batch in chain([first.slice(0, 0), first], rest):
            writer.write_batch(batch)
            extents.append(checksums.end_range())
            rows.append(len(batch))
    return BlockIndex(head=extents[0], blocks=tuple(extents[1:]), rows=tuple(rows[1:]))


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
        """The rows of one block, checked against its checksum."""
        content = self._index.blocks[block].read(self._location)
        return pa.table(pa.ipc.read_record_batch(content, self._schema))

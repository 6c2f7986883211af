"""Small Parquet files that are written at once and checked against a checksum when read."""

import pyarrow as pa
import pyarrow.parquet as pq

from scaleda.storage.blocks import ByteRange
from scaleda.storage.location import Location


def write_parquet(location: Location, table: pa.Table) -> ByteRange:
    """Write a table as a Parquet file, and return the file's length and checksum."""
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink)
    content = sink.getvalue()
    location.write(content)
    return ByteRange.of(content)


def read_parquet(location: Location, extent: ByteRange) -> pa.Table:
    """Read a Parquet file, and check it against what `write_parquet` returned."""
    return pq.ParquetFile(pa.BufferReader(extent.read(location))).read()

"""From the paths that a user gives to the splits that tasks read."""

import fnmatch
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.fs import FileInfo

from scaleda.data.readers.chunk import Split
from scaleda.data.storage import Location
from scaleda.errors import NoRowsError, ScaledaError

_FORMATS = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".arrow": "arrow",
    ".feather": "arrow",
    ".csv": "csv",
    ".tsv": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
}
_COMPRESSED = re.compile(r"\.(gz|bz2|zst|lz4)$")
_COMPRESSION_RATIO = 4
_SPLIT_BYTES = 128 << 20


def find_splits(inputs: Sequence[str], encoding: str | None = None) -> list[Split]:
    """Expand files, folders and globs, in an order that does not depend on theirs."""
    files: dict[Location, FileInfo] = {}
    absent = []
    for text in inputs:
        try:
            files.update(_files(Location.of(text)))
        except NoRowsError as error:
            absent.append(str(error))
    if absent:  # input that is only partly there must not pass for none
        raise (ScaledaError if files else NoRowsError)(absent[0])
    common = posixpath.commonpath([file.parent.path or "/" for file in files]).rstrip("/")
    splits: list[Split] = []
    for file in sorted(files, key=str):
        info, kind = files[file], _format(file.name)
        if kind is None:
            raise ScaledaError(
                f"Cannot tell the format of {file}. scaleda reads {', '.join(_FORMATS)}."
            )
        size = info.size * (_COMPRESSION_RATIO if _COMPRESSED.search(file.name) else 1)
        name, stamp = file.path[len(common) + 1 :], f"{file}:{info.size}:{info.mtime_ns}"
        split = Split(file, name, kind, size, stamp, encoding)
        splits.extend(_by_row_groups(split) if kind == "parquet" else [split])
    return splits


def _format(name: str) -> str | None:
    return _FORMATS.get(posixpath.splitext(_COMPRESSED.sub("", name).lower())[1])


def _files(given: Location) -> list[tuple[Location, FileInfo]]:
    if (info := given.info()).is_file:
        return [(given, info)]
    folder = given
    while not given.exists() and re.search(r"[*?[]", folder.path):
        folder = folder.parent
    if not folder.exists():
        raise NoRowsError(f"{given} does not exist.")
    listing = folder.listing()
    if any("_delta_log/" in name or name.endswith(".metadata.json") for name in listing):
        raise ScaledaError(
            f"{given} holds a Delta or Iceberg table, whose files include superseded rows. "
            "Read it with Spark, and pass the DataFrame to scaleda.spark.shard."
        )
    pattern = given.path[len(folder.path) :].strip("/")
    found = [
        (folder / name, info)
        for name, info in listing.items()
        if info.is_file and _format(name) and _is_wanted(name.split("/"), pattern)
    ]
    if not found:
        raise NoRowsError(f"{given} holds no file that ends in {', '.join(_FORMATS)}.")
    return found


def _is_wanted(parts: list[str], pattern: str) -> bool:
    if any(part.startswith(("_", ".")) for part in parts):
        return False
    if "**" in pattern:
        name = "/".join(parts)
        return fnmatch.fnmatch(name, pattern) or fnmatch.fnmatch(name, pattern.replace("**/", ""))
    steps = pattern.split("/") if pattern else []
    return len(parts) >= len(steps) and all(map(fnmatch.fnmatch, parts, steps))


def _by_row_groups(split: Split) -> Iterator[Split]:
    try:
        with split.location.open() as file:
            metadata = pq.read_metadata(file)
    except (pa.ArrowInvalid, OSError) as error:
        raise ScaledaError(f"Cannot read {split.location} as parquet: {error}") from None
    groups, size = [], 0
    for group in range(metadata.num_row_groups):
        groups.append(group)
        size += metadata.row_group(group).total_byte_size
        if size >= _SPLIT_BYTES and group < metadata.num_row_groups - 1:
            yield replace(split, size=size, row_groups=tuple(groups))
            groups, size = [], 0
    yield replace(split, size=size, row_groups=tuple(groups))

"""Choosing the files to read among a user's paths, and dividing them among tasks."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.fs import FileInfo

from scaleda.errors import NoRowsError, ScaledaError, examples
from scaleda.limits import Limits
from scaleda.readers.chunk import Dialect, FileRange
from scaleda.readers.listing import expand
from scaleda.readers.streams import COMPRESSED, zipped_name
from scaleda.readers.versioned import Partitions, refuse_inside_versioned
from scaleda.records import fingerprint
from scaleda.storage.location import Location

_TABLES = {
    "parquet": ".parquet .pq",
    "arrow": ".arrow .feather .ipc",
    "csv": ".csv",
    "tsv": ".tsv .tab",
    "json": ".jsonl .ndjson .json",
    "xlsx": ".xlsx .xlsm",
}
_PER_FILE = {
    "text": ".txt .text .md .rst .eml",
    "image": ".jpg .jpeg .png .gif .bmp .webp .tif .tiff",
}
_FORMATS = {end: name for name, ends in (_TABLES | _PER_FILE).items() for end in ends.split()}
_TEXT_ENDINGS = tuple(_PER_FILE["text"].split())
_KNOWN = f"scaleda reads {' '.join(_TABLES.values())}, and folders of texts or images"
_COMPRESSION_RATIO = 4
_RANGE_BYTES = 128 << 20
_PER_FILE_BYTES, _LEAST_FILE_BYTES = 32 << 20, 8 << 10  # so a split has at most 4,096 files
_Files = dict[Location, FileInfo]
_Formats = dict[Location, str | None]


@dataclass(frozen=True)
class InputFiles:
    """The ranges of files that some paths hold."""

    ranges: list[FileRange]
    ignored: list[str]  # the names of other files in the same folders
    empty: list[Location]  # tables with no bytes, beside others that have some

    @classmethod
    def at(cls, paths: Sequence[str], dialect: Dialect, images: bool = False) -> Self:
        """Find tables or, failing those, texts or images. The order of `paths` is irrelevant."""
        given, per_file = [Location.of(path) for path in paths], "image" if images else "text"
        roots, files, others, absent = [], _Files(), [], []
        formats, partitions = _Formats(), Partitions()
        for path in given:
            try:
                root, found, logged = expand(path)
                partitions |= logged
                formats |= _formats(found)
                files |= (chosen := _choose(path, found, formats, per_file))
            except NoRowsError as error:
                absent.append(str(error))
            else:
                if not (root == path and (root / "_delta_log").exists()):
                    refuse_inside_versioned(f for f in chosen if formats[f] == "parquet")
                roots.append(root)
                others += [file.name for file in found if file not in chosen]
        if absent:  # input that is only partly there must not pass for none
            raise (ScaledaError if files else NoRowsError)(absent[0])
        files = dict(sorted(files.items(), key=lambda pair: str(pair[0])))
        is_one_text = list(files) == given[:1] and formats[given[0]] == "text"
        tables = {f: info for f, info in files.items() if is_one_text or formats[f] in _TABLES}
        rest = {file: info for file, info in files.items() if file not in tables}
        empty = [file for file, info in tables.items() if not info.size]
        tables = {file: info for file, info in tables.items() if info.size} or tables
        ranges = [
            *(
                replace(r, partitions=partitions.get(r.location))
                for r in _table_ranges(tables, formats, dialect)
            ),
            *_per_file_ranges(rest, roots, per_file, dialect),
        ]
        return cls(ranges, others, empty)


def _formats(files: _Files) -> _Formats:
    """Files with no ending are texts, as mail and news are kept, or else a warehouse's Parquet.

    The largest such file of each folder tells which.
    """
    formats = {file: _format(file) for file in files}
    bare = [f for f in files if formats[f] == "text" and not f.name.lower().endswith(_TEXT_ENDINGS)]
    largest = {file.parent: file for file in sorted(bare, key=lambda file: files[file].size)}
    warehouses = {folder for folder, file in largest.items() if _is_parquet(file)}
    return formats | {file: "parquet" for file in bare if file.parent in warehouses}


def _is_parquet(file: Location) -> bool:
    with file.stream() as content:
        return bool(content.read(4) == b"PAR1")


def names_a_table(file: Location) -> bool:
    """Whether a name ends as that of a table's file does."""
    return _FORMATS.get(posixpath.splitext(COMPRESSED.sub("", file.name).lower())[1]) in _TABLES


def _format(file: Location) -> str | None:
    end = posixpath.splitext(COMPRESSED.sub("", file.name).lower())[1]
    if file.name.lower().endswith(".zip") and end not in _FORMATS:
        return _FORMATS.get(posixpath.splitext(zipped_name(file).lower())[1])
    return _FORMATS.get(end) if end.lstrip(".0123456789") else "text"


def _choose(given: Location, found: _Files, formats: _Formats, per_file: str) -> _Files:
    if given in found:
        if formats[given] not in (*_TABLES, "text", per_file):
            raise ScaledaError(f"Cannot tell the format of {given}. {_KNOWN}.")
        return found
    for wanted in (_TABLES, [per_file]):
        if chosen := {file: info for file, info in found.items() if formats[file] in wanted}:
            return chosen
    if found:
        names = examples(file.name for file in found)
        raise ScaledaError(f"{given} holds no table and no {per_file}, only {names}. {_KNOWN}.")
    raise NoRowsError(f"{given} holds no file.")


def _common(folders: Iterable[Location]) -> str:
    return posixpath.commonpath([folder.path or "/" for folder in folders]).rstrip("/")


def file_stamp(file: Location, info: FileInfo) -> str:
    """A file's path, size and time of change, by which a rerun knows it for the same."""
    return f"{file}:{info.size}:{info.mtime_ns}"


def _table_ranges(files: _Files, formats: _Formats, dialect: Dialect) -> Iterator[FileRange]:
    common, limits = files and _common(file.parent for file in files), Limits.current()
    for file, info in files.items():
        if not info.size:
            raise ScaledaError(f"{file} is empty.")
        kind = str(formats[file]).replace("text", "tsv")  # as Excel saves a table in a .txt
        is_packed = COMPRESSED.search(file.name) or kind == "xlsx"
        size = info.size * (_COMPRESSION_RATIO if is_packed else 1)
        name = file.path[len(common) + 1 :]
        file_range = FileRange(file, name, kind, size, file_stamp(file, info), dialect, limits)
        yield from _by_row_groups(file_range) if kind == "parquet" else [file_range]


def _per_file_ranges(
    files: _Files, roots: list[Location], kind: str, dialect: Dialect
) -> Iterator[FileRange]:
    common, limits, total = _common(roots), Limits.current(), 0

    def number(file: Location) -> tuple[str, int]:
        nonlocal total
        total += max(files[file].size, _LEAST_FILE_BYTES)
        return file.root, total // _PER_FILE_BYTES

    for (root, _), run in groupby(files, number):
        some = {file: files[file] for file in run}
        members = tuple(file.path[len(common) + 1 :] for file in some)
        size = sum(info.size for info in some.values())
        stamp = fingerprint([file_stamp(*pair) for pair in some.items()])
        yield FileRange(
            Location(root, common), "", kind, size, stamp, dialect, limits, None, members
        )


def _by_row_groups(file_range: FileRange) -> Iterator[FileRange]:
    try:
        with file_range.location.open() as file:
            metadata = pq.read_metadata(file)
    except (pa.ArrowInvalid, OSError) as error:
        raise ScaledaError(f"Cannot read {file_range.location} as parquet: {error}") from None
    groups, size = [], 0
    for group in range(metadata.num_row_groups):
        groups.append(group)
        size += metadata.row_group(group).total_byte_size
        if size >= _RANGE_BYTES and group < metadata.num_row_groups - 1:
            yield replace(file_range, size=size, row_groups=tuple(groups))
            groups, size = [], 0
    yield replace(file_range, size=size, row_groups=tuple(groups))

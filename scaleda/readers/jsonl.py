"""JSON Lines and arrays: Arrow's parser where rows agree with the first, Python's where not.

Python's alone would make a whole `scaleda score` take half as long again.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from scaleda.errors import ScaledaError
from scaleda.inputs.python_values import as_arrow
from scaleda.limits import Limits
from scaleda.readers import json_text, records, streams
from scaleda.readers.chunk import Chunk, FileRange, match_name
from scaleda.readers.columnar import select

_SAMPLE_LINES = 200
_SPREAD = re.compile(rb"\s*(\[|\{\s*[\r\n])")  # starts an array, or an object of several lines
_Records = dict[int, dict[str, Any]]


def header(file_range: FileRange, wanted: list[str]) -> list[str]:
    """The keys of the first lines, and those of `wanted` that only later lines have."""
    names, faults = dict[str, None](), list[str]()
    if file_range.dialect.records:
        for rows in records.batches(file_range):
            names |= {key: None for row in rows if isinstance(row, dict) for key in _keys(row)}
            if all(match_name(name, names) for name in wanted):
                break
        return list(names)
    if wanted:
        records.refuse_nested(file_range, wanted[0])
    for block in _blocks(file_range):
        if not names:
            first, broken = _parse(_first_lines(block), file_range.limits)
            _refuse_wrapper(first, file_range, wanted)
            faults += broken.values()
            names = {key: None for record in first.values() for key in _keys(record)}
        missing = [name for name in wanted if not match_name(name, names)]
        if not missing:
            break
        names |= {name: None for name in missing if _mentions(block, name.split(".")[-1])}
    if faults and not names:
        raise ScaledaError(
            f"{file_range.location} holds no readable row: the first is {faults[0]}."
        )
    return list(names)


def read(file_range: FileRange, wanted: list[str]) -> Iterator[Chunk]:
    """The wanted keys of JSON Lines or of a JSON array, in chunks."""
    known = header(file_range, wanted)
    found = {name: actual for name in wanted if (actual := match_name(name, known))}
    keys, row = list(dict.fromkeys(found.values())), 0
    unit = "object" if file_range.dialect.records or _opening(file_range) else "line"
    for chunk, lines in (_nested if file_range.dialect.records else _flat)(file_range, keys):
        yield Chunk(
            pa.table({name: chunk.table[actual] for name, actual in found.items()}),
            chunk.rows + row,
            {row + line: reason for line, reason in chunk.broken.items()},
            lambda number: f"{unit} {number + 1}",
        )
        row += lines


def _flat(file_range: FileRange, keys: list[str]) -> Iterator[tuple[Chunk, int]]:
    """Each block's rows, numbered from 0, and how many lines it has."""
    for block in _blocks(file_range):
        lines = streams.count_lines(block)
        chunk = _read_fast(block, keys, lines, file_range.limits) if keys else None
        yield chunk or _read_each(block.splitlines(), keys, file_range.limits), lines


def _nested(file_range: FileRange, keys: list[str]) -> Iterator[tuple[Chunk, int]]:
    for rows in records.batches(file_range):
        objects = {number: row for number, row in enumerate(rows) if isinstance(row, dict)}
        broken = {n: "not a JSON object" for n in range(len(rows)) if n not in objects}
        yield _as_chunk(objects, broken, keys), len(rows)


def _opening(file_range: FileRange) -> bytes | None:
    """The first bracket, unless the file has an object on each line."""
    with streams.open_text(file_range.location, file_range.dialect.encoding) as file:
        found = _SPREAD.match(file.read(4096))
    return found[1] if found else None


def _blocks(file_range: FileRange) -> Iterator[bytes]:
    pieces = streams.blocks(file_range)
    if opening := _opening(file_range):
        pieces = json_text.as_lines(pieces, is_array=opening == b"[")
    return streams.whole_lines(pieces, file_range)


def _first_lines(block: bytes) -> list[bytes]:
    return b"\n".join(block.split(b"\n", _SAMPLE_LINES)[:_SAMPLE_LINES]).splitlines()


def _mentions(block: bytes, key: str) -> bool:
    spellings = (json.dumps(key, ensure_ascii=escaped).encode() for escaped in (True, False))
    return any(re.search(re.escape(spelling) + rb"\s*:", block) for spelling in spellings)


def _refuse_wrapper(first: _Records, file_range: FileRange, wanted: list[str]) -> None:
    if len(first) == 1 and _is_wrapper(first[min(first)], wanted):
        raise ScaledaError(
            f"{file_range.location} is one JSON object with the rows inside it. Name their list "
            "with --records, or save one on each line; in pandas, with orient='records'."
        )


def _is_wrapper(record: dict[str, Any], wanted: list[str]) -> bool:
    """As an API wraps its list of rows, or as pandas writes a table by its columns."""
    if all(isinstance(value, dict) and "0" in value for value in record.values()):
        return bool(record)
    lists = [value for value in record.values() if isinstance(value, list)]
    has_rows = any(isinstance(row, dict | list) for rows in lists for row in rows[:1])
    return has_rows and not any(match_name(name, _keys(record)) for name in wanted[:1])


def _read_fast(block: bytes, keys: list[str], lines: int, limits: Limits) -> Chunk | None:
    if json_text.depth(block) > limits.json_depth:
        return None
    roots = list(dict.fromkeys(key.split(".")[0] for key in keys))
    try:
        # A stated schema keeps Arrow from reading an id such as 2020-01-01 as a time.
        fields = _read_each(_first_lines(block), roots, limits).table.schema
        schema = pa.schema(f.with_type(pa.string()) if f.type == pa.null() else f for f in fields)
        table = pyarrow.json.read_json(
            pa.BufferReader(block),
            parse_options=pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore"),
        )
        table.validate(full=True)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
    table = select(table, keys)
    columns = (pa.nulls(len(c)) if c.null_count == len(c) else c for c in table.columns)
    table = pa.table(list(columns), table.column_names)  # nulls join a column of any type
    is_whole = table.num_rows == lines and table.num_columns == len(keys)
    return Chunk(table, np.arange(lines)) if is_whole else None


def _read_each(lines: list[bytes], keys: list[str], limits: Limits) -> Chunk:
    return _as_chunk(*_parse(lines, limits), keys)


def _as_chunk(objects: _Records, broken: dict[int, str], keys: list[str]) -> Chunk:
    columns = {key: as_arrow([_get(record, key) for record in objects.values()]) for key in keys}
    return Chunk(pa.table(columns), np.array(list(objects), np.int64), broken)


def _parse(lines: list[bytes], limits: Limits) -> tuple[_Records, dict[int, str]]:
    objects, broken = {}, {}
    for number, line in enumerate(lines):
        if not line.strip():
            continue
        if json_text.depth(line) > limits.json_depth:
            broken[number] = f"nested more deeply than {limits.describe('json_depth')}"
            continue
        try:
            record = json.loads(line)
        except UnicodeError:
            broken[number] = streams.NOT_UTF8
            continue
        except (ValueError, RecursionError) as error:
            broken[number] = f"not valid JSON ({getattr(error, 'msg', error)})"
            continue
        if isinstance(record, dict):
            objects[number] = record
        else:
            broken[number] = "not a JSON object"
    return objects, broken


def _keys(record: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in record.items():
        yield prefix + key
        if isinstance(value, dict):
            yield from _keys(value, f"{prefix}{key}.")


def _get(record: Any, key: str) -> Any:
    if not isinstance(record, dict):
        return None
    root, _, rest = key.partition(".")
    return record[key] if key in record else _get(record.get(root), rest)

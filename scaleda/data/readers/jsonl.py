"""JSON Lines: Arrow's parser where the lines agree with the first ones, Python's where not."""

import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from scaleda.data.readers.chunk import Chunk, Split, match_name
from scaleda.data.readers.columnar import select
from scaleda.data.readers.encoding import open_text
from scaleda.errors import ScaledaError

_BLOCK_BYTES = 16 << 20
_SAMPLE_LINES = 200


def header(split: Split, wanted: list[str]) -> list[str]:
    """The keys of the first lines, and those of `wanted` that only later lines have."""
    names: dict[str, None] = {}
    for block in _blocks(split):
        if not names:
            if block.lstrip().startswith(b"["):
                raise ScaledaError(
                    f"{split.location} is a JSON array. Save it with one object a line."
                )
            records, _ = _parse(block.split(b"\n", _SAMPLE_LINES)[:_SAMPLE_LINES])
            names = {key: None for record in records.values() for key in _keys(record)}
        missing = [name for name in wanted if not match_name(name, names)]
        if not missing:
            break
        names |= {name: None for name in missing if f'"{name.split(".")[-1]}":'.encode() in block}
    return list(names)


def read(split: Split, wanted: list[str]) -> Iterator[Chunk]:
    known = header(split, wanted)
    found = {name: actual for name in wanted if (actual := match_name(name, known))}
    keys = list(dict.fromkeys(found.values()))
    row = 0
    for block in _blocks(split):
        lines = block.count(b"\n") + 1
        chunk = _read_fast(block, keys, lines) or _read_each(block.split(b"\n"), keys)
        yield Chunk(
            pa.table({name: chunk.table[actual] for name, actual in found.items()}),
            chunk.rows + row,
            {row + line: reason for line, reason in chunk.broken.items()},
        )
        row += lines


def _blocks(split: Split) -> Iterator[bytes]:
    """Runs of whole lines, each without its last line break."""
    rest = b""
    with open_text(split.location, split.encoding) as file:
        while data := file.read(_BLOCK_BYTES):
            block, found, rest = (rest + data).rpartition(b"\n")
            if found:
                yield block
    if rest:
        yield rest


def _read_fast(block: bytes, keys: list[str], lines: int) -> Chunk | None:
    sample = block.split(b"\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    roots = list(dict.fromkeys(key.split(".")[0] for key in keys))
    try:
        # A stated schema keeps Arrow from reading an id such as 2020-01-01 as a time.
        fields = _read_each(sample, roots).table.schema
        schema = pa.schema(f.with_type(pa.string()) if f.type == pa.null() else f for f in fields)
        table = pyarrow.json.read_json(
            pa.BufferReader(block),
            parse_options=pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore"),
        )
        table.validate(full=True)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
    table = select(table, keys)
    is_whole = table.num_rows == lines and table.num_columns == len(keys)
    return Chunk(table, np.arange(lines)) if is_whole else None


def _read_each(lines: list[bytes], keys: list[str]) -> Chunk:
    records, broken = _parse(lines)
    columns = {key: to_array([_get(record, key) for record in records.values()]) for key in keys}
    return Chunk(pa.table(columns), np.array(list(records), np.int64), broken)


def _parse(lines: list[bytes]) -> tuple[dict[int, dict[str, Any]], dict[int, str]]:
    records, broken = {}, {}
    for number, line in enumerate(lines):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            broken[number] = f"not valid JSON ({getattr(error, 'msg', error)})"
            continue
        if isinstance(record, dict):
            records[number] = record
        else:
            broken[number] = "not a JSON object"
    return records, broken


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


def _is_null(value: Any) -> bool:
    """None, NaN, or pandas' NA."""
    return (
        value is None or (isinstance(value, float) and math.isnan(value)) or repr(value) == "<NA>"
    )


def to_array(values: list[Any]) -> pa.Array:
    """Python values as a column; as text if they are of mixed types."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError, UnicodeEncodeError):
        # A text that was cut inside an emoji ends in half a surrogate pair, which UTF-8 lacks.
        texts = [None if _is_null(v) else str(v).encode("utf-8", "replace") for v in values]
        return pa.array(texts, pa.string())

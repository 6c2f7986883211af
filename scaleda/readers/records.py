"""Rows that stand inside JSON objects, as in the pages of an API."""

import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, takewhile
from typing import Any

import ijson

from scaleda.errors import ScaledaError, examples
from scaleda.readers import streams
from scaleda.readers.chunk import FileRange, match_name

_HEAD_BYTES, _CHUNK_ROWS = 1 << 16, 20_000
_LONGEST_PATH = 1024  # ijson spells out each path, which endless nesting would make quadratic


def batches(file_range: FileRange) -> Iterator[list[Any]]:
    """The members of the lists at the dialect's path `records`, some at a time."""
    prefix = _prefix(file_range)
    with streams.open_text(file_range.location, file_range.dialect.encoding) as file:
        rows = ijson.items(_Reader(file), prefix, multiple_values=True, use_float=True)
        while some := list(islice(rows, _CHUNK_ROWS)):
            yield some


def refuse_nested(file_range: FileRange, name: str) -> None:
    """Refuse a file whose first rows have the column `name` only inside a list of objects."""
    with streams.open_text(file_range.location, file_range.dialect.encoding) as file:
        head = io.BytesIO(file.read(_HEAD_BYTES))
    keys: dict[str, set[str]] = {}  # of the objects, by the path of the list that they are in
    with suppress(ijson.JSONError):  # the head may end anywhere
        events = ijson.parse(head, buf_size=_LONGEST_PATH, multiple_values=True)
        for prefix, event, key in takewhile(lambda each: len(each[0]) < _LONGEST_PATH, events):
            if event == "map_key":
                path, _, inner = f".{prefix}.".rpartition(".item.")
                keys.setdefault(_path(path), set()).add(f"{inner.lstrip('.')}{key}")
    own = keys.pop("", set())
    nested = {key for path, held in keys.items() for k in held for key in (k, f"{path}.{k}")}
    if match_name(name, nested) and not match_name(name, own):
        raise ScaledaError(
            f"{file_range.location} has its rows inside JSON objects, with lists of objects at "
            f"{examples(keys, 10)}. Name one with --records, and the columns as they are within it."
        )


def _prefix(file_range: FileRange) -> str:
    """ijson's name for the rows, which has a step `item` for every list on the way."""
    found = set()
    with streams.open_text(file_range.location, file_range.dialect.encoding) as file:
        for prefix, event, _ in ijson.parse(_Reader(file), multiple_values=True):
            if event == "start_array" and _path(prefix) == file_range.dialect.records:
                return f"{prefix}.item"
            if event == "start_map" and prefix.endswith(".item"):
                found.add(_path(prefix))
    advice = (
        f"It has lists of objects at {examples(sorted(found), 10)}" if found else "Leave it out"
    )
    raise ScaledaError(
        f"{file_range.location} has no list at --records {file_range.dialect.records}. {advice}."
    )


def _path(prefix: str) -> str:
    return ".".join(step for step in prefix.split(".") if step not in ("", "item"))


class _Reader:
    """Only `read`, since Arrow's streams refuse the empty buffer with which ijson probes them."""

    def __init__(self, file: Any) -> None:
        self.read = file.read

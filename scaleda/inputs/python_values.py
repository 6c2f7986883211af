"""Python values of mixed types, as JSON and pandas may hold them, as one Arrow column."""

import math
from typing import Any

import pyarrow as pa

# The text of a column in which some values are objects. It may be kept, but is no one's words.
OBJECTS = pa.opaque(pa.string(), "objects", "scaleda")


def as_arrow(values: list[Any]) -> pa.Array:
    """Python values as a column; as text if they are of mixed types."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError, UnicodeEncodeError):
        if any(isinstance(value, list) for value in values):
            return pa.array(map(_as_parts, values), pa.list_(pa.string()))
        texts = pa.array(map(_as_utf8, values), pa.string())
        return OBJECTS.wrap_array(texts) if any(isinstance(v, dict) for v in values) else texts


def as_stored(column: pa.Array) -> pa.Array:
    """A column that is only carried along, in a type that every program reads."""
    return column.storage if column.type == OBJECTS else column


def _as_parts(value: Any) -> list[bytes | None] | None:
    """A lone tag is a list of one. A chat export's message has objects with a `text` as parts."""
    if _is_null(value):
        return None
    parts = value if isinstance(value, list) else [value]
    return [_as_utf8(part.get("text", part) if isinstance(part, dict) else part) for part in parts]


def _as_utf8(value: Any) -> bytes | None:
    """A text that was cut inside an emoji ends in half a surrogate pair, which UTF-8 lacks."""
    return None if _is_null(value) else str(value).encode("utf-8", "replace")


def _is_null(value: Any) -> bool:
    """None, NaN, or pandas' NA."""
    return (
        value is None or (isinstance(value, float) and math.isnan(value)) or repr(value) == "<NA>"
    )

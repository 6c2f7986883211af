"""The original types of ids and labels, which are stored as text and restored in the scores."""

import json

import pyarrow as pa

from scaleda.inputs import cells


def types_of(rows: pa.Table) -> dict[str, str]:
    """The types that the ids and labels of these validated rows had in the user's table."""
    types: dict[str, str] = json.loads(rows.schema.metadata[b"types"])
    return types


def merge_types(parts: list[dict[str, str]]) -> dict[str, str]:
    """The type that holds every part's values unchanged, column by column."""
    merged = {}
    for name in sorted({name for part in parts for name in part}):
        kinds = {part[name] for part in parts if name in part}
        if len(kinds) > 1 and all(kind.startswith("int") for kind in kinds):
            kinds = {"int64"}
        as_text = cells.TAGS * any(map(cells.is_tags, kinds)) + "string"
        merged[name] = kinds.pop() if len(kinds) == 1 else as_text
    return merged

"""What Hugging Face's `datasets` adds to Arrow and Parquet: class names, and a folder's layout."""

import json
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from scaleda.errors import ScaledaError
from scaleda.readers.chunk import match_name
from scaleda.storage.location import Location

_UNLABELLED = -1


def class_names(schema: pa.Schema, column: str | None) -> dict[str, str]:
    """The name of each code, if the column is a `ClassLabel`."""
    facts = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = facts.get("info", {}).get("features", {})
    feature = features.get(match_name(column or "", features))
    names = feature.get("names") if isinstance(feature, dict) else None
    return {str(code): name for code, name in enumerate(names or ())}


def without_unlabelled(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """A `ClassLabel` column with nulls for its unknown labels."""
    return pc.if_else(pc.equal(values, _UNLABELLED), None, values)


def side_files(folder: Location, names: Iterable[str]) -> set[str]:
    """The files of a result of `save_to_disk` that hold no rows of their own."""
    names = set(names)
    if "dataset_dict.json" in names:
        splits = sorted({name.partition("/")[0] for name in names if "/" in name})
        raise ScaledaError(f"{folder} has the splits {', '.join(splits)}. Name the folder of one.")
    if not {"state.json", "dataset_info.json"} <= names:
        return set()
    return {name for name in names if not name.startswith("data")} | {"dataset_info.json"}

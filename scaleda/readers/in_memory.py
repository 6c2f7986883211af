"""Tables that are already in memory: pandas, Polars, Arrow, or a dict of columns."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from scaleda.errors import ScaledaError
from scaleda.inputs.columns import Columns
from scaleda.inputs.python_values import as_arrow
from scaleda.readers import require
from scaleda.readers.chunk import Chunk, match_name
from scaleda.readers.columnar import leaf_names, select


def as_table(data: Any, labels: Any, name: str | None = None) -> tuple[Any, dict[str, str]]:
    """Bare texts or a matrix, and `labels`, as a table with the columns that they imply."""
    implied = {}
    if hasattr(data, "tocsr"):  # a sparse matrix
        data = data.astype(np.float32).toarray()
    if hasattr(data, "with_format"):  # a Hugging Face dataset, which may be a view of some rows
        data = data.with_format("arrow")[:].replace_schema_metadata(
            data.features.arrow_schema.metadata
        )
    if isinstance(data, np.ndarray) and data.ndim == 2 and any(map(_is_text, data[:100, :1].flat)):
        data = {f"x{number}": column for number, column in enumerate(data.T)}
    elif isinstance(data, list) and data and isinstance(data[0], Mapping):
        data = {
            key: [row.get(key) for row in data]
            for key in {key: None for row in data for key in row}
        }
    elif (
        isinstance(data, list | tuple)
        or getattr(data, "ndim", 0) == 1
        or isinstance(data, np.ndarray)
    ):
        part = "text" if any(map(_is_text, data)) else "vector"
        data, implied = {name or part: data}, {part: name or part}
    if labels is not None:
        data, implied = with_columns(data, y=labels), implied | {"label": "y"}
    return data, implied


def with_columns(table: Any, **more: Any) -> dict[Any, Any]:
    """A table as a dict of its columns, with `more` of them."""
    if _has_items(table):
        return {**table, **more}
    arrow = _to_arrow(table)
    return dict(zip(arrow.column_names, arrow.columns, strict=True)) | more


def _is_text(value: Any) -> bool:
    """Whether a row is a text, or a list of its tokens."""
    return isinstance(value[0] if isinstance(value, list | tuple) and value else value, str)


def column_names(table: Any) -> list[str]:
    """The column names of a pandas, Polars or Arrow table, or of a dict of columns."""
    if _has_items(table):
        return [str(name) for name in table]
    return leaf_names(_to_arrow(table).schema)


def as_chunk(table: Any, columns: Columns) -> Chunk:
    """The named columns of a table in memory, as one Arrow chunk."""
    wanted = columns.required + columns.labels
    if _has_items(table):  # only the columns that matter: the others may hold anything
        roots = wanted + [name.partition(".")[0] for name in wanted]
        names = column_names(table)
        used = {match_name(name, names) for name in roots}
        arrays = {str(name): _column(table[name]) for name in table if str(name) in used}
        lengths = {name: len(array) for name, array in arrays.items()}
        if len(set(lengths.values())) > 1:
            raise ScaledaError(f"The columns differ in length: {lengths}.")
        arrow = pa.table(arrays)
        if list(arrays) == wanted:
            return Chunk(arrow, np.arange(len(arrow)))
        require(wanted, names + leaf_names(arrow.schema), "The table")
    else:
        arrow = _to_arrow(table)
        require(wanted, leaf_names(arrow.schema), "The table")
    return Chunk(select(arrow, wanted), np.arange(len(arrow)))


def convert_like(table: Any, result: pa.Table, keep_index: bool = False) -> Any:
    """`result` as the kind of table that `table` is, with its pandas index if asked."""
    if type(table).__module__.partition(".")[0] == "polars":
        return sys.modules["polars"].DataFrame(result)
    if not hasattr(table, "iloc"):
        return result
    return result.to_pandas().set_axis(table.index) if keep_index else result.to_pandas()


def _has_items(table: Any) -> bool:
    return isinstance(table, Mapping) or (hasattr(table, "iloc") and hasattr(table, "columns"))


def _to_arrow(table: Any) -> pa.Table:
    try:
        return pa.table(table)
    except (TypeError, ValueError):
        raise ScaledaError(
            f"Expected a pandas, Polars or Arrow table, or a dict, not {type(table).__name__}."
        ) from None


def _column(values: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, np.ndarray) and values.ndim == 2:
        if values.dtype.kind == "c" or not values.shape[1]:
            raise ScaledaError("A matrix needs at least one column, and real numbers.")
        return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, UnicodeEncodeError):
        return as_arrow(list(values))

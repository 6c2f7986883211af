"""Tables that are already in memory: pandas, Polars, Arrow, or a dict of columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from scaleda.data.columns import Columns
from scaleda.data.readers import require
from scaleda.data.readers.chunk import Chunk, match_name
from scaleda.data.readers.columnar import leaf_names, select
from scaleda.data.readers.jsonl import to_array
from scaleda.errors import ScaledaError


def column_names(table: Any) -> list[str]:
    if _has_items(table):
        return [str(name) for name in table]
    return leaf_names(_to_arrow(table).schema)


def as_chunk(table: Any, columns: Columns) -> Chunk:
    wanted = columns.required + columns.labels
    if _has_items(table):  # only the columns that matter: the others may hold anything
        roots = wanted + [name.partition(".")[0] for name in wanted]
        names = column_names(table)
        used = {match_name(name, names) for name in roots}
        arrow = pa.table({str(name): _column(table[name]) for name in table if str(name) in used})
        require(wanted, names + leaf_names(arrow.schema), "The table")
    else:
        arrow = _to_arrow(table)
        require(wanted, leaf_names(arrow.schema), "The table")
    return Chunk(select(arrow, wanted), np.arange(len(arrow)))


def like(table: Any, result: pa.Table) -> Any:
    """`result` as the kind of table that `table` is."""
    library = type(table).__module__.partition(".")[0]
    if library == "polars":
        return type(table)(result)
    return result.to_pandas() if library == "pandas" else result


def _has_items(table: Any) -> bool:
    return isinstance(table, Mapping) or (hasattr(table, "iloc") and hasattr(table, "columns"))


def _to_arrow(table: Any) -> pa.Table:
    try:
        return pa.table(table)
    except (TypeError, ValueError):
        raise ScaledaError(
            f"Expected a pandas, Polars or Arrow table, or a dict of columns, not {type(table).__name__}."
        ) from None


def _column(values: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, np.ndarray) and values.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, UnicodeEncodeError):
        return to_array([None if value != value else value for value in values])  # NaN is null

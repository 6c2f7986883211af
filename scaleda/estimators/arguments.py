"""From scikit-learn's way of giving rows, labels and weights to a table with named columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.dataset.validation import decode_column
from scaleda.errors import ScaledaError, examples
from scaleda.inputs import KINDS
from scaleda.inputs.cells import as_labels, as_numbers, is_list, is_text
from scaleda.inputs.columns import Columns, with_role_names
from scaleda.inputs.python_values import as_arrow
from scaleda.readers.in_memory import as_chunk, as_table, column_names, with_columns

Roles = dict[str, Any]
GIVEN_APART = "({})"  # the name of a column whose values were an argument of their own


def with_arrays(table: Any, roles: Roles) -> tuple[Any, Roles]:
    """The table with a column for any `group` or `sample_weight` that is given as its values."""
    roles = with_role_names(roles)
    arrays = {role: roles[role] for role in ("group", "weight") if role in roles}
    arrays = {role: v for role, v in arrays.items() if not isinstance(v, str | None)}
    if not arrays:
        return table, roles
    values = {role: np.asarray(v) if role == "weight" else v for role, v in arrays.items()}
    if any(np.ndim(v) != 1 for v in values.values()):
        raise ScaledaError("`group` and `sample_weight` take a column's name, or one value a row.")
    names = {role: GIVEN_APART.format(role) for role in arrays}
    return with_columns(table, **{names[role]: v for role, v in values.items()}), roles | names


def training_table(data: Any, y: Any, given: Roles, class_weight: Any) -> tuple[Any, Columns]:
    """The rows of `fit`, and the role of each of their columns."""
    table, implied = as_table(data, _as_labels(y))
    table, roles = with_arrays(table, implied | given)
    columns = Columns.from_arguments(roles)
    if not columns.inputs.keys() - {"feature"}:
        columns = columns.replace(
            **_inputs(table, columns, is_bare=y is not None or not columns.labels)
        )
    if y is not None and columns.group and _differ_in_groups(table, columns.group):
        columns = columns.replace(label=None, item_label=columns.label)
    if isinstance(class_weight, Mapping):
        weights = _class_weights(table, columns, class_weight)
        return with_columns(table, weight=weights), columns.replace(weight="weight")
    return table, columns


def _as_labels(y: Any) -> Any:
    """A table or matrix of one column is that column."""
    return np.asarray(y)[:, 0] if getattr(y, "shape", ())[1:] == (1,) else y


def _column(table: Any, name: str) -> pa.Array:
    return decode_column(as_chunk(table, Columns(keep=(name,))).table[name])


def _inputs(table: Any, columns: Columns, is_bare: bool) -> Roles:
    """The input that the unnamed columns make, if all are texts or all are numbers.

    A table that holds its own labels may hold ids too, so it must have only one such column.
    """
    names = [n for n in column_names(table) if n not in (*columns.required, *columns.labels)]
    if names and (is_bare or len(names) == 1):
        types = [_column(table, name).type for name in names]
        if all(map(is_text, types)):
            return {"text": names}
        if all(pa.types.is_primitive(t) and not pa.types.is_temporal(t) for t in types):
            return {"vector": names}
    kinds = ", ".join(f"`{kind}`" for kind in KINDS if kind != "feature")
    raise ScaledaError(
        f"Name the items with one of {kinds}, and any categories or numbers beside them with "
        f"`features`. The table has {examples(names, 20)}."
    )


def _differ_in_groups(table: Any, group: str) -> bool:
    """Whether some group has two classes in `y`, which are then its items' own."""
    labels = _column(table, "y")
    if is_list(labels.type) or len(labels) != len(groups := _column(table, group)):
        return False
    pairs = pa.table({"group": as_labels(groups, group), "y": as_labels(labels, "y")}).drop_null()
    return len(pairs.group_by(["group", "y"]).aggregate([])) > len(pc.unique(pairs["group"]))


def _class_weights(table: Any, columns: Columns, by_class: Mapping[Any, float]) -> Any:
    if not columns.labels or is_list((labels := _column(table, columns.labels[-1])).type):
        raise ScaledaError("`class_weight` needs one class for each row, as `y` or as a column.")
    classes, labels = as_labels(as_arrow(list(by_class)), "class_weight"), as_labels(labels, "y")
    if absent := set(classes.to_pylist()) - set(pc.unique(labels).to_pylist()):
        raise ScaledaError(f"`class_weight` names {examples(sorted(absent))}, which no row has.")
    factors = pa.array(by_class.values(), pa.float64()).take(pc.index_in(labels, classes))
    own = as_labels(_column(table, columns.weight), "weight") if columns.weight else None
    return factors.fill_null(1).to_numpy() * (1 if own is None else as_numbers(own.fill_null("1")))

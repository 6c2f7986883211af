"""Input of categories and numbers beside an item, such as a channel, a speaker or a price."""

import pyarrow as pa

from scaleda.inputs import cells
from scaleda.inputs.base import Converted, InputKind, NamedColumn, ReadContext


class FeatureInput(InputKind):
    """Stores each column as text, as `feature_0` and so on. A model has its own coding of those."""

    noun = "features"

    def convert(self, columns: list[NamedColumn], context: ReadContext) -> Converted:
        texts = (cells.as_labels(cells.as_text(values, name), name) for name, values in columns)
        return {f"feature_{i}": text for i, text in enumerate(texts)}, {}


def feature_columns(rows: pa.Table) -> list[str]:
    """The names of the stored columns, in the order in which the user named them."""
    return [name for name in rows.column_names if name.startswith("feature_")]


KIND = FeatureInput()

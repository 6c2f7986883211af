"""Input of one or more columns of text."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import contiguous
from scaleda.inputs import cells
from scaleda.inputs.base import Converted, InputKind, NamedColumn, ReadContext

_PREVIEW_CHARACTERS = 200


class TextInput(InputKind):
    """Stores each column unchanged, as `text_0`, `text_1` and so on."""

    noun, embedder_backend = "short texts", "sentences"

    def convert(self, columns: list[NamedColumn], context: ReadContext) -> Converted:
        texts = [cells.as_text(_joined(values), name) for name, values in columns]
        stored, limit = (
            {f"text_{i}": text for i, text in enumerate(texts)},
            context.limits.row_bytes,
        )
        if sum(text.get_total_buffer_size() for text in texts) <= limit:
            return stored, {}
        sizes = sum(pc.binary_length(text).fill_null(0).to_numpy() for text in texts)
        reason = f"the text has more bytes than {context.limits.describe('row_bytes')}"
        return stored, {reason: np.greater(sizes, limit)}

    def content(self, rows: pa.Table) -> pa.Array:
        """A row's text columns as one text, with a line for each that is not empty."""
        text, *others = (rows[n].cast(pa.large_string()).fill_null("") for n in text_columns(rows))
        for other in others:
            has_both = pc.and_(pc.not_equal(text, ""), pc.not_equal(other, ""))
            separator = pc.if_else(has_both, "\n", "").cast(pa.large_string())
            text = pc.binary_join_element_wise(text, other, separator)
        return contiguous(text)

    def preview(self, rows: pa.Table, row: int) -> dict[str, str]:
        texts = [rows[name][row].as_py() for name in text_columns(rows)]
        text = " ".join(" ".join(filter(None, texts)).split())[:_PREVIEW_CHARACTERS]
        return {"text": text} if text else {}


def _joined(values: pa.Array) -> pa.Array:
    """Lists of tokens as texts."""
    if not (cells.is_list(values.type) and cells.is_text(values.type.value_type)):
        return values
    lists = values.cast(pa.large_list(pa.large_string()))
    tokens = pa.LargeListArray.from_arrays(lists.offsets, lists.values.fill_null(""))
    return pc.binary_join(tokens, pa.scalar(" ", pa.large_string()))


def text_columns(rows: pa.Table) -> list[str]:
    """The names of the stored text columns, in the order in which the user named them."""
    return [name for name in rows.column_names if name.startswith("text_")]


KIND = TextInput()

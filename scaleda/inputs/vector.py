"""Input of a column of vectors, such as embeddings that the user has computed."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import Array, to_mask
from scaleda.arrays.ragged import offsets_from_lengths
from scaleda.errors import ScaledaError
from scaleda.inputs.base import Converted, InputKind, NamedColumn, ReadContext, RowErrors
from scaleda.inputs.cells import NUMBER_PATTERN, as_text, find_blanks, is_list, is_text
from scaleda.inputs.python_values import OBJECTS

_DECIMAL_COMMAS = r"^[^\s;,]+(?:,\d[^\s;,]*)?(?:[\s;]+[^\s;,]+(?:,\d[^\s;,]*)?)+$"  # 0,5; 0,25


class VectorInput(InputKind):
    """Stores lists of numbers as the column `vector`. The commonest length is the right one.

    A blank cell is stored as zeros.
    """

    noun, stores_vectors = "vectors", True

    def parse(self, values: pa.Array, column: str) -> pa.Array:
        """Lists of float32, from lists of numbers or from text such as `[0.1, 0.2]`."""
        if is_list(values.type) and not is_text(inner := values.type.value_type):
            if pa.types.is_nested(inner) or inner == OBJECTS:
                raise ScaledaError(f"Column {column!r} holds lists of more than numbers.")
            return values.cast(pa.large_list(pa.float32()), safe=False)
        if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
            offsets = offsets_from_lengths(to_mask(values.is_valid()))
            return self.parse(pa.LargeListArray.from_arrays(offsets, values.drop_null()), column)
        if pa.types.is_boolean(values.type):
            return self.parse(values.cast(pa.int8()), column)
        if not is_list(values.type):
            text = pc.utf8_trim(as_text(values, column).fill_null(""), "[](){} \t\r\n")
            has_decimal_commas = pc.match_substring_regex(text, _DECIMAL_COMMAS)
            text = pc.if_else(has_decimal_commas, pc.replace_substring(text, ",", "."), text)
            text = pc.if_else(pc.equal(text, ""), None, text)
            values = pc.split_pattern_regex(text, r"\s*[,;]\s*|\s+")
        parts = values.flatten()
        numbers = pc.if_else(pc.match_substring_regex(parts, NUMBER_PATTERN), parts, None)
        offsets = offsets_from_lengths(pc.list_value_length(values).fill_null(0))
        return pa.LargeListArray.from_arrays(offsets, numbers.cast(pa.float32()))

    def vector_length(self, values: pa.Array, column: str) -> int:
        lengths = pc.list_value_length(self.parse(values, column))
        commonest = pc.mode(lengths.filter(pc.greater(lengths, 0)))
        return int(commonest[0]["mode"].as_py()) if len(commonest) else 0

    def convert(self, columns: list[NamedColumn], context: ReadContext) -> Converted:
        length = context.vector_length // len(columns)
        parts = [self._convert(*column, length, context) for column in columns]
        vectors = np.hstack([part for part, _ in parts]) if len(parts) > 1 else parts[0][0]
        errors = {reason: mask for _, own in parts for reason, mask in own.items()}
        stored = pa.FixedSizeListArray.from_arrays(vectors.ravel(), context.vector_length)
        return {"vector": stored}, errors

    def _convert(
        self, column: str, values: pa.Array, length: int, context: ReadContext
    ) -> tuple[Array, RowErrors]:
        lists = self.parse(values, column)
        fits = to_mask(pc.equal(pc.list_value_length(lists), length))
        numbers = (lists if fits.all() else lists.filter(fits)).flatten()
        vectors = fitting = numbers.to_numpy(zero_copy_only=False).reshape(fits.sum(), length)
        if not fits.all():
            vectors = np.zeros((len(lists), length), np.float32)
            vectors[fits] = fitting
        is_blank = find_blanks(lists) & context.is_for_scoring
        wanted = f"a vector of {length} numbers" if length > 1 else "a number"
        errors: dict[str, Any] = {
            f"{column!r} is not {wanted}": ~(fits | is_blank),
            f"{column!r} holds NaN, infinity or what is not a number": ~np.isfinite(vectors).all(1),
        }
        return vectors, errors


KIND = VectorInput()

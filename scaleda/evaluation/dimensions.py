"""The columns that shares are broken down by: plain values, tags, ranges of numbers or periods."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import Array, to_mask
from scaleda.inputs.cells import as_labels, as_numbers, as_text, is_list, is_text
from scaleda.inputs.date_formats import ISO
from scaleda.inputs.dates import as_dates, date_format

Period = Literal["day", "week", "month"]
BLANK = "(blank)"  # how a value that is missing is shown to people
_MONTH = r"^(\d{4}[-/.]\d\d)$"
_FEW_NUMBERS, _RANGES = 30, 10


@dataclass(frozen=True)
class Dimension:
    """A column whose values divide the rows. Dates may fall into periods, and numbers in ranges."""

    column: str
    period: Period | None = None
    step: float | None = None  # the width of a range
    last: float = np.inf  # the number of the last range, which holds its upper end too
    date_format: str = ISO

    @classmethod
    def of_values(cls, column: str, batches: Iterable[pa.Array]) -> "Dimension":
        """A column by its values, or by about ten ranges if it holds many fractional numbers."""
        few, low, high, has_fractions = np.zeros(0), np.inf, -np.inf, False
        for values in batches:
            if is_list(values.type):
                return cls(column)
            numbers = as_numbers(pc.unique(as_labels(values, column)).drop_null())
            if np.isnan(numbers).any():
                return cls(column)
            few = np.union1d(few, numbers)[: _FEW_NUMBERS + 1]
            low, high = numbers.min(initial=low), numbers.max(initial=high)
            has_fractions |= bool((numbers % 1).any())
        if not (has_fractions and len(few) > _FEW_NUMBERS):
            return cls(column)
        step = _round_step(high - low, _RANGES)
        return cls(column, step=step, last=np.ceil(round(high / step, 9)) - 1)

    def keys(self, values: pa.Array) -> pa.Array:
        """Each row's value as text, or its list of tags; null if it has none.

        A period is its month or its first day, and a range is its number of steps from 0.
        """
        if self.period:
            days = pc.floor_temporal(
                read_dates(values, self.column, self.date_format), unit=self.period
            )
            texts = days.cast(pa.string())
            return pc.utf8_slice_codeunits(texts, 0, 7) if self.period == "month" else texts
        labels = as_labels(values, self.column)
        if self.step:
            steps = np.floor((as_numbers(labels) / self.step).round(9))
            return as_labels(pa.array(np.minimum(steps, self.last)), self.column)
        return labels

    def ranks(self, keys: pa.Array) -> Array:
        """The place of each key in the order that people expect: 2 before 10, and blanks last."""
        numbers = pa.array(as_numbers(keys), from_pandas=True)
        are_numbers = numbers.null_count == keys.null_count
        by_text = pc.rank(keys, tiebreaker="dense").to_numpy().astype(np.int64)
        by_number = pc.rank(numbers, tiebreaker="dense").to_numpy().astype(np.int64)
        return np.asarray(by_text + are_numbers * len(keys) * by_number)

    def shown(self, keys: pa.Array) -> pa.Array:
        """The keys as a result has them, in which a range reads `0.5 to 1`."""
        if not (step := self.step):
            return keys
        starts = (None if key is None else int(key) * step for key in keys.to_pylist())
        return pa.array([x if x is None else f"{x:.12g} to {x + step:.12g}" for x in starts])


def _round_step(width: float, steps: int) -> float:
    """The least of 1, 2 or 5 times a power of ten that covers `width` in so many steps."""
    choices = 10 ** np.floor(np.log10(width / steps)) * np.array([1, 2, 5, 10])
    return float(choices[np.argmax(choices >= width / steps)])


def read_dates(values: pa.Array, column: str, form: str) -> pa.Array:
    """Each value's date, or null. A month such as 2026-01 counts as its first day."""
    return as_dates(_with_days(values), column, form)


def how_dated(
    column: str, batches: Iterable[pa.Array], given: str | None
) -> tuple[Period, str] | None:
    """Whether a column holds days or only months, and their format; None if it holds no dates."""
    filled = (values for values in batches if values.null_count < len(values))
    if (
        (first := next(filled, None)) is None
        or pa.types.is_nested(first.type)
        or pa.types.is_binary(first.type)
    ):
        return None
    form = given or date_format(map(_with_days, chain([first], filled)), column)
    texts = as_labels(as_text(first, column), column).drop_null()
    if (
        not form
        or read_dates(texts, column, ISO if pa.types.is_temporal(first.type) else form).null_count
        > len(texts) / 2
    ):
        return None
    return "month" if to_mask(pc.match_substring_regex(texts, _MONTH)).mean() > 0.5 else "day", form


def _with_days(values: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(values, _MONTH, r"\1-01") if is_text(values.type) else values

"""The date, the time or the position of each row, from a column of those or of text."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import Array, to_mask
from scaleda.inputs.cells import as_labels, as_numbers, as_text
from scaleda.inputs.date_formats import ISO, as_iso, find_format

_DAY = 86_400
_DATE_AND_TIME = (
    r"^\s*(?P<date>\d{4}[-/.]\d\d[-/.]\d\d)"
    r"(?:[Tt ]+(?P<hour>\d\d?):?(?P<minute>\d\d):?(?P<second>\d\d(?:[.,]\d+)?)?[\d:.,]*"
    r"\s*(?P<half>(?i:[ap]m)?)"
    r"\s*(?i:utc|gmt|z)?\s*(?:(?P<sign>[-+])(?P<zone_hours>\d\d?):?(?P<zone_minutes>\d\d)?)?"
    r"(?P<zone_name>.*))?"
)


def as_dates(values: pa.Array, column: str, form: str = ISO) -> pa.Array:
    """Each value's date in this `form`, or else null. A time with a zone counts in UTC."""
    if pa.types.is_timestamp(values.type):
        return values.cast(pa.timestamp(values.type.unit)).cast(pa.date32())
    texts = as_text(values, column).dictionary_encode()  # often far fewer dates than rows
    days = (
        _seconds(as_iso(texts.dictionary, ISO if pa.types.is_date(values.type) else form)) // _DAY
    )
    return pa.array(days, from_pandas=True).cast(pa.int32()).cast(pa.date32()).take(texts.indices)


def date_format(batches: Iterable[pa.Array], column: str) -> str | None:
    """The `form` in which a column holds dates, if it does."""
    return find_format((as_labels(as_text(values, column), column) for values in batches), column)


def as_positions(values: pa.Array, column: str, form: str | None = None) -> Array:
    """A number to sort by for each number, date or time, such as 00:12:30; NaN for any other."""
    if pa.types.is_temporal(values.type):
        values = values.view(pa.int32() if values.type.bit_width == 32 else pa.int64())
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        return np.asarray(values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    texts = as_labels(as_text(values, column), column)
    if not np.isnan(numbers := as_numbers(texts)).any():
        return numbers
    times = pc.replace_substring_regex(texts, r"^(\d\d?:\d\d)", r"1970-01-01 \1")
    times = as_iso(times, form or date_format([times], column) or ISO)
    return np.where(np.isnan(numbers), _seconds(times), numbers)


def _seconds(texts: pa.Array) -> Array:
    """Since 1970. A zone that has only a name such as CST is ambiguous, so it gives NaN."""
    parts = pc.extract_regex(texts, _DATE_AND_TIME)

    def text(name: str) -> pa.Array:
        return pc.struct_field(parts, name).fill_null("")

    def number(name: str) -> Array:
        digits = pc.utf8_lpad(pc.replace_substring(text(name), ",", "."), 1, "0")
        return np.asarray(digits.cast(pa.float64()))

    written = pc.replace_substring_regex(pc.struct_field(parts, "date"), "[/.]", "-")
    days = pc.strptime(written, "%Y-%m-%d", "s", error_is_null=True).cast(pa.date32())
    half, sign = np.strings.lower(np.asarray(text("half"), str)), np.asarray(text("sign"), str)
    hour = np.where(half == "", number("hour"), number("hour") % 12 + 12 * (half == "pm"))
    zone = np.where(sign == "-", -1, 1) * (60 * number("zone_hours") + number("zone_minutes"))
    time = np.minimum(3600 * hour + 60 * number("minute") + number("second"), _DAY - 1e-3)
    is_named = to_mask(pc.match_substring_regex(text("zone_name"), r"\pL"))
    exists = to_mask(pc.equal(days.cast(written.type), written))  # strptime takes February 30
    seconds = np.asarray(days.cast(pa.int32()).fill_null(0), float) * _DAY + time - 60 * zone
    return np.where(exists & ~(is_named & (sign == "")), seconds, np.nan)

"""The date of each row, from a column of dates, times or text."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import Array, to_mask
from scaleda.inputs.cells import as_text

_DATE_AND_TIME = (
    r"^\s*(?P<date>\d{4}[-/.]\d\d[-/.]\d\d)"
    r"(?:[Tt ]+(?P<hour>\d\d?):?(?P<minute>\d\d)[\d:.,]*\s*(?P<half>(?i:[ap]m)?)"
    r"\s*(?i:utc|gmt|z)?\s*(?:(?P<sign>[-+])(?P<zone_hours>\d\d?):?(?P<zone_minutes>\d\d)?)?"
    r"(?P<zone_name>.*))?"
)


def as_dates(values: pa.Array, column: str) -> pa.Array:
    """Each value's date, or null if it has none. A time with a zone counts in UTC.

    A zone that is given only by a name such as CST is ambiguous, so it gives null too.
    """
    if pa.types.is_timestamp(values.type):
        return values.cast(pa.timestamp(values.type.unit)).cast(pa.date32())
    parts = pc.extract_regex(as_text(values, column), _DATE_AND_TIME)

    def text(name: str) -> Array:
        return np.asarray(pc.struct_field(parts, name).fill_null(""), str)

    def number(name: str) -> Array:
        return np.asarray(
            pc.utf8_lpad(pc.struct_field(parts, name).fill_null(""), 1, "0").cast("int64")
        )

    written = pc.replace_substring_regex(pc.struct_field(parts, "date"), "[/.]", "-")
    days = pc.strptime(written, "%Y-%m-%d", "s", error_is_null=True).cast(pa.date32())
    half, sign = np.strings.lower(text("half")), text("sign")
    hour = np.where(half == "", number("hour"), number("hour") % 12 + 12 * (half == "pm"))
    zone = np.where(sign == "-", -1, 1) * (60 * number("zone_hours") + number("zone_minutes"))
    shift = (60 * hour + number("minute") - zone) // (24 * 60) * (sign != "")
    is_named = to_mask(pc.match_substring_regex(pc.struct_field(parts, "zone_name"), r"\pL"))
    exists = to_mask(pc.equal(days.cast(written.type), written))  # strptime takes February 30
    dates = pc.add(days.cast(pa.int32()), shift.astype(np.int32)).cast(pa.date32())
    return pc.if_else(exists & ~(is_named & (sign == "")), dates, None)

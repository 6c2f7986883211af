"""Dates as people write them, such as 31/01/2025 or 1738324800, rewritten as 2025-01-31."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.strings import replace_all
from scaleda.errors import ScaledaError
from scaleda.inputs.cells import as_numbers

ISO, NUMBER = "%Y/%m/%d", "%s"  # in a format, a slash stands for any separator but a dot
_FORMATS = """
    %Y/%m/%d %d/%m/%Y %m/%d/%Y %d/%m/%y %m/%d/%y %d.%m.%Y %d.%m.%y %Y.%m.%d %Y%m%d
    %d/%b/%Y %d/%B/%Y %d/%b/%y %b/%d/%Y %B/%d/%Y %s
""".split()
_SEPARATORS = r"[-/, ]+"
_TIDYING = (
    (r"^\s*(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+", ""),
    (r"^(\pL{3}\s+\d\d?) (\d\d:.*) (\d{4})\s*$", r"\1 \3 \2"),  # Twitter's has its year last
    (r"^(\d{4}-\d\d-\d\d)[Tt ]+(\d\d)(\d\d)", r"\1 \2:\3"),
    (r"^(\d\d?\.) (\d\d?\.) ", r"\1\2"),
)
_ZEROS = (
    (r"^(\s*\d{4}[-/.])(\d[-/.])", r"\10\2"),
    (r"^(\s*\d{4}[-/.]\d\d[-/.])(\d(?:\D|$))", r"\10\2"),
)
_DAY_AND_TIME = r"^\s*(?P<day>.*?)(?:(?:[Tt, ]+|,? at )(?P<time>\d\d?:\d\d.*))?\s*$"
# A number is a spreadsheet's day, or Unix time: its range, its seconds, and its value in 1970.
_COUNTS = ((20_000, 80_000, 86_400, 25_569), (1e8, 5e9, 1, 0), (1e11, 5e12, 1e-3, 0))
_YEARS = range(1900, 2200)


def find_format(batches: Iterable[pa.Array], column: str) -> str | None:
    """The one format of a column of texts, which is read only until that is certain.

    It is None if most values are no dates. If day and month cannot be told apart, it is refused.
    """
    read, values, example = dict.fromkeys(_FORMATS, 0), 0, None
    for texts in batches:
        days = _split(texts.drop_null())[0].dictionary_encode()
        counts = np.bincount(days.indices, minlength=len(days.dictionary))
        some = np.argsort(-counts, kind="stable")[:1000]
        found = {form: _days(days.dictionary.take(some), form) for form in read}
        read = {
            form: n + counts[some] @ np.asarray(found[form].is_valid()) for form, n in read.items()
        }
        best, values = max(read.values()), values + counts[some].sum()
        first, *rivals = (form for form in read if read[form] == best)
        if values and 2 * best < values:
            return None
        if values and not (rivals := [f for f in rivals if {f[1], first[1]} == {"d", "m"}]):
            return first
        if any(found[form] != found[first] for form in rivals):
            example = example or texts.drop_null()[0].as_py()
    if example:
        raise ScaledaError(
            f"In {column!r}, dates such as {example!r} may have the day or the month first. "
            f"Give --date-format {first} or --date-format {rivals[0]}."
        )
    return first if values else None


def as_iso(texts: pa.Array, form: str) -> pa.Array:
    """The texts with their days as 2025-01-31, before any time; null if they lack that `form`.

    `form` is a pattern of `strptime`, in which the time of day may be left out.
    """
    if form == ISO:  # whose digits may lack their zeros
        return replace_all(texts, _ZEROS)
    days, times = _split(texts)
    pattern = re.sub(_SEPARATORS, "/", re.split(r"[T, ]*%[HIT]", re.sub("^%[aA],? ", "", form))[0])
    encoded = days.dictionary_encode()
    written = pc.binary_join_element_wise(
        _days(encoded.dictionary, pattern).take(encoded.indices), times, " "
    )
    if form in _FORMATS or written.null_count < len(written):
        return written
    encoded = texts.dictionary_encode()  # the user's own pattern, with a time of some other form
    return _days(encoded.dictionary, form, "%Y-%m-%d %H:%M:%S%z").take(encoded.indices)


def _split(texts: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Each text's day, with slashes for separators, and its time."""
    parts = pc.extract_regex(replace_all(texts.cast(pa.string()), _TIDYING), _DAY_AND_TIME)
    days = pc.replace_substring_regex(pc.struct_field(parts, "day"), _SEPARATORS, "/")
    return days, pc.struct_field(parts, "time")


def _days(texts: pa.Array, form: str, written: str = "%Y-%m-%d") -> pa.Array:
    def read(text: str) -> str | None:
        with suppress(ValueError, re.error):
            found = datetime.strptime(text, form)
            is_whole = form != "%Y%m%d" or len(text) == 8
            return found.strftime(written) if found.year in _YEARS and is_whole else None
        return None

    if form != NUMBER:
        return pa.array(map(read, texts.to_pylist()), pa.string())
    numbers = as_numbers(texts)
    fits = [(low <= numbers) & (numbers < high) for low, high, _, _ in _COUNTS]
    seconds = np.select(fits, [(numbers - start) * unit for _, _, unit, start in _COUNTS], np.nan)
    return (
        pa.array(seconds.round(), from_pandas=True)
        .cast(pa.int64())
        .cast(pa.timestamp("s"))
        .cast(pa.string())
    )

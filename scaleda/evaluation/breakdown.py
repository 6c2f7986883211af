"""Finding the columns that `--by`, `--period` and `--date-column` mean in some scored rows."""

import logging
import re
from collections.abc import Iterator, Sequence
from typing import get_args

import pyarrow as pa

from scaleda.errors import ScaledaError, examples, suggest
from scaleda.evaluation.dimensions import Dimension, Period, how_dated
from scaleda.inference.scored_rows import OWN_COLUMNS, ScoredRows
from scaleda.inputs.date_formats import NUMBER
from scaleda.readers.chunk import match_name

log = logging.getLogger(__name__)
NIGHT = "night"  # the column that nightly scores get from their folder's name
_TIME = re.compile(
    r"(?i)date|time|day|created|sent|posted|when|_at$|^ts$"
)  # and not an id or price


def dimensions(
    parts: Sequence[ScoredRows],
    by: Sequence[str],
    period: Period | None,
    date_column: str | None,
    date_format: str | None = None,
) -> list[Dimension]:
    """The period, if there is one, and then each column of `by` that does not give its dates."""
    if period not in (None, *get_args(Period)):
        raise ScaledaError(f"The period is day, week or month, not {period!r}.")
    if date_column and not period:
        raise ScaledaError("Give --period day, week or month with --date-column.")
    columns = list(dict.fromkeys(find_column(parts, name) for name in by))
    found = []
    if period:
        dated = (
            find_column(parts, date_column)
            if date_column
            else _dated_column(parts, columns, date_format)
        )
        found = [
            Dimension(dated, period, date_format=_checked_format(parts, dated, period, date_format))
        ]
        columns = [name for name in columns if name != dated]
    return found + [Dimension.of_values(name, column_values(parts, name)) for name in columns]


def find_column(parts: Sequence[ScoredRows], name: str) -> str:
    """The column that a user's name means. A kept `label`, for one, is stored as `input_label`."""
    known = _columns(parts)
    if not (column := match_name(f"input_{name}", known) or match_name(name, known)):
        kept = [column for column in known if column not in OWN_COLUMNS - {"group_id"}]
        raise ScaledaError(
            f"The scores have no column {name!r}. {suggest(name, kept)} To carry a column of the "
            f"input into the scores, score it with --keep {name}."
        )
    if lacking := [part.name for part in parts if column not in part.columns]:
        log.warning("%r was not kept in %s, where it counts as blank.", name, examples(lacking))
    return column


def column_values(parts: Sequence[ScoredRows], column: str) -> Iterator[pa.Array]:
    """One column of all the rows, a batch at a time."""
    return (batch[column] for part in parts for batch in part.batches([column]))


def _columns(parts: Sequence[ScoredRows]) -> list[str]:
    return list(dict.fromkeys(column for part in parts for column in part.columns))


def _dated_column(parts: Sequence[ScoredRows], by: list[str], given: str | None) -> str:
    """The column of dates in `by`, or else the night, or else the one kept column of dates."""
    known = _columns(parts)
    for columns in (by, {NIGHT} & set(known), [c for c in known if c not in OWN_COLUMNS]):
        forms = {name: found[1] for name in columns if (found := dating(parts, name, given))}
        dated = [name for name in forms if forms[name] != NUMBER or _TIME.search(name)]
        if len(dated) > 1:
            raise ScaledaError(f"{examples(dated)} hold dates. Choose one with --date-column.")
        if dated:
            return dated[0]
    raise ScaledaError(
        "--period needs dates such as 2026-01-31, and no kept column holds any. Keep a column of "
        "dates with --keep, or give the folder of `scaleda nightly`."
    )


def dating(
    parts: Sequence[ScoredRows], column: str, given: str | None
) -> tuple[Period, str] | None:
    """The finest period of a column of dates, and its format; None for any other column."""
    is_folder = any(column in part.constants for part in parts)
    return how_dated(column, column_values(parts, column), None if is_folder else given)


def _checked_format(
    parts: Sequence[ScoredRows], column: str, period: Period, given: str | None
) -> str:
    if not (found := dating(parts, column, given)):
        raise ScaledaError(
            f"Column {column!r} does not hold dates such as {given or '2026-01-31'}. "
            "If they have another form, give it with --date-format."
        )
    if found[0] == "month" != period:
        raise ScaledaError(f"Column {column!r} holds only months. Give --period month.")
    return found[1]

"""Finding the columns that `--by`, `--period` and `--date-column` mean in some scored rows."""

import logging
from collections.abc import Iterator, Sequence
from typing import get_args

import pyarrow as pa

from scaleda.errors import ScaledaError, examples, suggest
from scaleda.evaluation.dimensions import Dimension, Period, finest_period
from scaleda.inference.scored_rows import OWN_COLUMNS, ScoredRows
from scaleda.readers.chunk import match_name

log = logging.getLogger(__name__)
NIGHT = "night"  # the column that nightly scores get from their folder's name


def dimensions(
    parts: Sequence[ScoredRows], by: Sequence[str], period: Period | None, date_column: str | None
) -> list[Dimension]:
    """The period, if there is one, and then each column of `by` that does not give its dates."""
    if period not in (None, *get_args(Period)):
        raise ScaledaError(f"The period is day, week or month, not {period!r}.")
    if date_column and not period:
        raise ScaledaError("Give --period day, week or month with --date-column.")
    columns = list(dict.fromkeys(find_column(parts, name) for name in by))
    found = []
    if period:
        dated = find_column(parts, date_column) if date_column else _dated_column(parts, columns)
        _check_dates(parts, dated, period)
        found, columns = [Dimension(dated, period)], [name for name in columns if name != dated]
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


def _dated_column(parts: Sequence[ScoredRows], by: list[str]) -> str:
    """The column of dates in `by`, or else the night, or else the one kept column of dates."""
    known = _columns(parts)
    for columns in (by, {NIGHT} & set(known), [c for c in known if c not in OWN_COLUMNS]):
        dated = [name for name in columns if finest_period(name, column_values(parts, name))]
        if len(dated) > 1:
            raise ScaledaError(f"{examples(dated)} hold dates. Choose one with --date-column.")
        if dated:
            return dated[0]
    raise ScaledaError(
        "--period needs dates such as 2026-01-31, and no kept column holds any. Keep a column of "
        "dates with --keep, or give the folder of `scaleda nightly`."
    )


def _check_dates(parts: Sequence[ScoredRows], column: str, period: Period) -> None:
    finest = finest_period(column, column_values(parts, column))
    if not finest:
        raise ScaledaError(
            f"Column {column!r} does not hold dates such as 2026-01-31 or 2026-01-31T23:30+01:00."
        )
    if finest == "month" != period:
        raise ScaledaError(f"Column {column!r} holds only months. Give --period month.")

"""Shares over time or by a column, cut down to what a page can show, and what stands out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import Array, to_mask
from scaleda.evaluation.breakdown import column_values, dating, dimensions, find_column
from scaleda.evaluation.dimensions import BLANK, Dimension, Period, read_dates
from scaleda.evaluation.shares import Shares
from scaleda.inference.scored_rows import ScoredRows
from scaleda.inputs.date_formats import NUMBER
from scaleda.report.options import ReportOptions

_VALUES = 12  # of a column, which are drawn
_ENOUGH_ROWS, _ENOUGH_GROUPS = 50, 10  # in a period
_SPARSE_SHARE = 0.1  # of all rows, which may be left out for lacking either
_DAYS_BY_DAY, _DAYS_BY_WEEK = 60, 365


@dataclass(frozen=True)
class Breakdown:
    """The shares of K topics in the C periods or values of one column that are worth drawing."""

    title: str  # the column
    period: Period | None
    labels: list[str]
    rows: Array  # (C,)
    shares: Array  # (C, K)
    low: Array
    high: Array
    contrast: Array  # (K,) how far intervals lie apart; 0 if chance may explain all
    hidden: int  # periods or values that are not drawn

    @classmethod
    def of(cls, dimension: Dimension, counted: Shares, overall: Shares) -> Self:
        """Over time a topic is compared with its overall share, and else one value with another."""
        (cells,) = counted.cells
        chosen = np.flatnonzero(to_mask(cells.is_valid()) | (not dimension.period))
        if len(chosen) > _VALUES:
            rows, groups = counted.rows[chosen], counted.groups[chosen]
            leads = (counted.low[chosen] - overall.high).max(1)
            chosen = chosen[are_dense(rows, groups) if dimension.period else _telling(rows, leads)]
        low, high = counted.low[chosen], counted.high[chosen]
        below = overall.high[0] if dimension.period else high.min(0)
        return cls(
            title=dimension.column.removeprefix("input_"),
            period=dimension.period,
            labels=cells.take(chosen).fill_null(BLANK).to_pylist(),
            rows=counted.rows[chosen],
            shares=counted.shares[chosen],
            low=low,
            high=high,
            contrast=(low.max(0, initial=0) - below).clip(0),
            hidden=len(cells) - len(chosen),
        )

    def peak(self, topic: int) -> int:
        """The cell in which a topic is most surely large."""
        return int(self.low[:, topic].argmax())

    def trough(self, topic: int) -> int:
        """The cell in which a topic is most surely small."""
        return int(self.high[:, topic].argmin())


def _telling(rows: Array, leads: Array) -> Array:
    """The commonest values, but up to half are those in which a topic most surely `leads`."""
    striking = np.argsort(-leads, kind="stable")[: min(_VALUES // 2, (leads > 0).sum())]
    order = np.lexsort((-rows, ~np.isin(np.arange(len(rows)), striking)))
    return np.sort(order[:_VALUES])


def are_dense(rows: Array, groups: Array) -> Array:
    """Periods of few rows or groups would fill a chart with noise, so the sparsest are left out."""
    least = np.quantile([rows, groups], _SPARSE_SHARE, 1, weights=rows, method="inverted_cdf")
    return (rows >= min(_ENOUGH_ROWS, least[0])) & (groups >= min(_ENOUGH_GROUPS, least[1]))


def report_dimensions(parts: Sequence[ScoredRows], options: ReportOptions) -> list[Dimension]:
    """As for `scaleda shares`, except that a column of dates gets a period if none is given."""
    period, asked, given = options.period, options.date_column, options.date_format
    for name in () if period else [asked] if asked else options.by:
        found = dating(parts, column := find_column(parts, name), given)
        if not period and (asked or (found and found[1] != NUMBER)):
            has_days = found and found[0] == "day"
            asked, period = (
                name,
                _period_for_span(parts, column, found[1]) if found and has_days else "month",
            )
    return dimensions(parts, options.by, period, asked, given)


def _period_for_span(parts: Sequence[ScoredRows], column: str, form: str) -> Period:
    dated = (
        read_dates(values, column, form).drop_null() for values in column_values(parts, column)
    )
    days = np.concatenate([np.unique(dates.cast(pa.int32())) for dates in dated])
    span = np.ptp(days) if len(days) else 0
    return "day" if span <= _DAYS_BY_DAY else "week" if span <= _DAYS_BY_WEEK else "month"

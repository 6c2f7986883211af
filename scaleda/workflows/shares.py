"""Topic shares by kept columns and by period, from scores on disk or in memory."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.errors import ScaledaError
from scaleda.evaluation.breakdown import column_values, dimensions, find_column
from scaleda.evaluation.dimensions import Dimension, Period
from scaleda.evaluation.shares import Shares, count_shares
from scaleda.inference.export import export
from scaleda.inference.scored_rows import ScoredRows
from scaleda.inference.tables import unused_name
from scaleda.inputs.cells import as_labels, is_list, restore_type, type_name
from scaleda.storage.location import Location
from scaleda.workflows.scored_topics import ScoredTopics, read_scores

log = logging.getLogger(__name__)


def shares(
    scores: Any,
    by: str | Sequence[str] = (),
    *,
    period: Period | None = None,
    date_column: str | None = None,
    date_format: str | None = None,
    group: str | None = None,
    topic: str | Sequence[str] = (),
    of: Literal["topic", "label"] = "topic",
    names: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Each topic's share of the rows, for each period and each value of some columns.

    >>> shares(model.assign(df, keep=["party", "sent"]), by="party", period="month")

    Args:
        scores: A folder of scores or of nights, the result of `assign`, or one of its tables.
        by: Kept columns. A row counts under each of its tags, and fractions fall into ranges.
        period: "day", "week" or "month".
        date_column: The kept column of dates, if it is neither the night nor the only one.
        date_format: A pattern such as "%d/%m/%Y", if day and month cannot be told apart.
        topic: The ids or names of the only topics to list.
        group: A kept column, such as the author of documents, whose values are the intervals'
            units in place of the scores' own groups.
        of: "label" counts the predicted classes or tags in place of the topics.
        names: For tables in memory, the name of each of the model's topics, by its id.

    Returns:
        The period and the columns of `by`; `topic` and `name`; the `share`, and its 95% interval
        from `low` to `high`; the topic's `count` of rows, and the `rows` and `groups` in all.
    """
    if of not in ("topic", "label"):
        raise ScaledaError(f"Shares are of topic or of label, not of {of!r}.")
    if isinstance(scores, str | os.PathLike):
        folders, parts = read_scores(os.fspath(scores))
    else:
        tables = (scores.items, scores.groups) if _is_assignment(scores) else (scores,)
        folders, parts = [], [ScoredRows.of_tables(*tables)]
    if of == "label" and not all(part.has_classes for part in parts):
        raise ScaledaError(
            "--of label counts predicted classes or tags, and these scores have none. For the "
            "topics in each range of a predicted number, give --by label."
        )
    cut = dimensions(parts, [by] if isinstance(by, str) else by, period, date_column, date_format)
    unit = find_column(parts, group) if group else "group_id"
    if folders and of == "topic":
        topics = ScoredTopics.of_folders(folders)
    else:
        known = dict(names or {}) if of == "topic" else {}
        found = {id: id for id in _distinct(parts, of) if id not in known}
        topics = ScoredTopics.same_in_all(known | found, len(parts))
    wanted = [topics.find(each) for each in ([topic] if isinstance(topic, str) else topic)]
    counted = count_shares(list(zip(parts, topics.numbers, strict=True)), cut, of, unit)
    _note_gaps(counted, cut)
    if wanted:
        counted = replace(
            counted, is_known=counted.is_known & np.isin(np.arange(len(topics.ids)), wanted)
        )
    return _frame(counted, topics, of, cut, parts)


def write_shares(frame: pd.DataFrame, file: Location) -> None:
    """Write the result of `shares` as CSV or xlsx, in which no text becomes a formula."""
    export([pa.Table.from_pandas(frame, preserve_index=False)], file, by_name=False)


def _is_assignment(scores: Any) -> bool:
    return hasattr(scores, "groups") and not hasattr(scores, "columns")


def _distinct(parts: list[ScoredRows], column: str) -> list[str]:
    """The classes, tags or topics that occur."""
    found = set[str]()
    for values in column_values(parts, column):
        labels = as_labels(values.flatten() if is_list(values.type) else values, column)
        found |= set(pc.unique(labels).drop_null().to_pylist())
    return sorted(found)


def _note_gaps(counted: Shares, cut: list[Dimension]) -> None:
    if not len(counted.rows):
        raise ScaledaError("No row has a word that the model knows, so there is nothing to count.")
    if counted.no_evidence:
        log.info("%s rows had no evidence, and are left out.", f"{counted.no_evidence:,}")
    if cut and cut[0].period and counted.cells[0].null_count:
        log.warning(
            "Some rows have no date in %r, so their %s is blank.", cut[0].column, cut[0].period
        )


def _frame(
    counted: Shares, topics: ScoredTopics, of: str, cut: list[Dimension], parts: list[ScoredRows]
) -> pd.DataFrame:
    """One row for each cell and topic. Every cell lists the topics in one order, largest first."""
    order = np.argsort(-counted.counts.sum(0), kind="stable")
    cell, rank = np.nonzero(counted.is_known[:, order])
    topic = order[rank]
    figures = {
        of: pa.array(topics.ids).take(topic),
        "name": pa.array(topics.names).take(topic),
        "share": counted.shares[cell, topic],
        "low": counted.low[cell, topic],
        "high": counted.high[cell, topic],
        "count": counted.counts[cell, topic],
        "rows": counted.rows[cell],
        "groups": counted.groups[cell],
    }
    keys: dict[str, pa.Array] = {}
    for dimension, values in zip(cut, counted.cells, strict=True):
        title = unused_name(dimension.period or dimension.column, {*figures, *keys})
        keys[title] = _in_own_type(values, dimension, parts).take(cell)
    return pa.table(keys | figures).to_pandas(integer_object_nulls=True)


def _in_own_type(values: pa.Array, dimension: Dimension, parts: list[ScoredRows]) -> pa.Array:
    """A column's values as numbers or booleans again, if that is what every part holds."""
    if dimension.period or dimension.step:
        return values
    firsts = (next(column_values([part], dimension.column)) for part in parts if part.rows)
    first, *others = {type_name(batch) for batch in firsts}
    return values if others else restore_type(values, first)

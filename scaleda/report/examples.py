"""Choosing the few rows that a report quotes, from batches that stream by."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from scaleda.arrays.dense import Array
from scaleda.dataset.validation import KEEP, content_columns
from scaleda.inputs.columns import Columns
from scaleda.inputs.text import KIND as TEXT

_FACTS, _FACT_LENGTH, _TEXT_LENGTH = 4, 200, 3000
_REPEAT = 0.1  # comes off a row's score for each better row of its group


@dataclass(frozen=True)
class Quote:
    """A row as it is shown to people."""

    id: str
    facts: tuple[str, ...]  # its id, its group, and the values of some kept columns
    text: str | None = None
    thumbnail: str | None = None  # a JPEG, in base 64


class BestRows:
    """The `most` rows with the highest scores in each bucket, preferably of different groups."""

    def __init__(self, columns: Columns, most: int) -> None:
        self._columns, self._most = columns, most
        self._rows, self._ranked = pa.table({}), pd.DataFrame({"bucket": []})

    def add(self, rows: pa.Table, buckets: Array, scores: Array) -> None:
        """Consider some stored rows."""
        kept = [name for name in rows.column_names if name.startswith(KEEP)][:_FACTS]
        ranked = pd.DataFrame({"bucket": buckets, "score": scores, "group": rows["key"].to_numpy()})
        rows = rows.select(["item_id", "group_id", *content_columns(rows), *kept])
        if len(self._rows):
            rows = pa.concat_tables([self._rows, rows])
            ranked = pd.concat([self._ranked, ranked], ignore_index=True)
        ranked = ranked.sort_values("score", ascending=False, kind="stable")
        costs = _REPEAT * ranked.groupby(["bucket", "group"]).cumcount() - ranked["score"]
        ranked = ranked.iloc[costs.to_numpy().argsort(kind="stable")]
        self._ranked = ranked.groupby("bucket").head(self._most)
        self._rows = rows.take(self._ranked.index.to_numpy())

    def quotes(self, bucket: object) -> list[Quote]:
        """The rows of one bucket, the best first."""
        return [self._quote(int(row)) for row in np.flatnonzero(self._ranked["bucket"] == bucket)]

    def _quote(self, row: int) -> Quote:
        rows, group = self._rows, ["group_id"] if self._columns.group else []
        shown = ["item_id", *group] + [name for name in rows.column_names if name.startswith(KEEP)]
        facts = dict.fromkeys(_as_fact(rows[name][row].as_py()) for name in shown)
        preview = self._columns.preview(rows, row)
        if "text" in preview:
            whole = " ".join(TEXT.content(rows[row : row + 1])[0].as_py().split())
            preview["text"] = whole[:_TEXT_LENGTH] + "…" * (len(whole) > _TEXT_LENGTH)
        return Quote(rows["item_id"][row].as_py(), tuple(filter(None, facts)), **preview)


def _as_fact(value: object) -> str:
    parts = value if isinstance(value, list) else [value]
    return ", ".join(str(part) for part in parts if part is not None)[:_FACT_LENGTH]

"""Printing the result of `scaleda shares`."""

import pandas as pd
import pyarrow as pa

from scaleda.cli import show
from scaleda.cli.console import printable, say
from scaleda.evaluation.dimensions import BLANK

_SIDE_BY_SIDE, _MOST_LINES = 3, 2000


def show_shares(shares: pd.DataFrame, is_json: bool) -> None:
    """Print a few cells side by side, and more of them one below the other."""
    if is_json:
        show.as_json(pa.Table.from_pandas(shares).to_pylist())
        return
    *keys, topic = shares.columns[: shares.columns.get_loc("name")]
    names = [topic, "name"] if shares[topic].ne(shares["name"]).any() else [topic]
    lines = shares.head(_MOST_LINES)
    lines = lines[keys].astype(object).fillna(BLANK).astype(str).join(lines.drop(columns=keys))
    lines["share"] = [
        f"{share:5.1%} ({100 * low:.1f} to {100 * high:.1f})"
        for share, low, high in lines[["share", "low", "high"]].to_numpy()
    ]
    for column in ("count", "rows", "groups"):
        lines[column] = lines[column].map("{:,}".format)
    if keys and len(lines[keys].drop_duplicates()) <= _SIDE_BY_SIDE:
        _side_by_side(lines, keys, names)
    else:
        columns = [*keys, *names, "share", "count", "rows", "groups"]
        show.table([*map(printable, columns)], lines[columns].to_numpy().tolist())
    say("In brackets are 95% intervals, for which each group counts as one unit.")
    if len(shares) > len(lines):
        say(f"These are {len(lines):,} of {len(shares):,} lines. For all, give --out or --json.")


def _side_by_side(lines: pd.DataFrame, keys: list[str], names: list[str]) -> None:
    cells = dict(list(lines.groupby(keys, sort=False)))
    columns = [cell.set_index(names[0])["share"] for cell in cells.values()]
    topics = lines[names].drop_duplicates().to_numpy().tolist()
    show.table(
        [*names, *(printable(", ".join(key)) for key in cells)],
        ([*topic, *(column.get(topic[0], "") for column in columns)] for topic in topics),
    )
    for key, cell in cells.items():
        say(f"{', '.join(key)}: {cell['rows'].iloc[0]} rows in {cell['groups'].iloc[0]} groups.")

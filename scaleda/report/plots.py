"""Matplotlib plots of shares and of answers. Each draws on the given axes, or on new ones."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from scaleda.errors import ScaledaError
from scaleda.evaluation.answers import Answers
from scaleda.evaluation.dimensions import BLANK
from scaleda.report.breakdowns import are_dense
from scaleda.report.mistakes import confusions
from scaleda.tasks.classes import Classes
from scaleda.tasks.metrics import PairCounts

_MOST_VALUES, _LEAST_ANSWERS = 8, 10


def shares(found: pd.DataFrame, top: int, ax: Axes | None) -> Axes:
    """Bars with intervals for the `top` topics, for each of a column's commonest values."""
    found, key = _largest(found, top), found.columns[0]
    values = found[key].astype(object).fillna(BLANK) if key != "topic" else np.zeros(len(found))
    parts = sorted(found.groupby(values), key=lambda part: -part[1]["rows"].iloc[0])
    title = key + f": the {_MOST_VALUES} commonest of {len(parts):,}" * (len(parts) > _MOST_VALUES)
    parts, names = parts[:_MOST_VALUES], found["name"][: found["topic"].nunique()]
    ax, height = _axes(ax, (7, 1 + len(names) * (0.2 + 0.12 * len(parts)))), 0.8 / len(parts)
    for number, (_, own) in enumerate(parts):
        errors = np.array([own["share"] - own["low"], own["high"] - own["share"]]).clip(0)
        places = np.arange(len(own)) - 0.4 + (number + 0.5) * height
        ax.barh(places, own["share"], height, xerr=errors, error_kw={"linewidth": 0.8})
    ax.set_yticks(range(len(names)), _plain(names))
    ax.set(xlabel="Share of the rows, with its 95% interval", ylim=(len(names) - 0.5, -0.5))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    if key != "topic":
        bars = [each for each in ax.containers if hasattr(each, "patches")][-len(parts) :]
        ax.legend(bars, _plain(value for value, _ in parts), title=_plain([title])[0])
    return ax


def shares_over_time(found: pd.DataFrame, top: int, ax: Axes | None) -> Axes:
    """A line with a band of its intervals for each `top` topic, without the sparsest periods."""
    period, ax, lines = found.columns[0], _axes(ax, (9, 4)), {}
    found = _largest(found, top).dropna(subset=period)
    found = found[are_dense(found["rows"].to_numpy(), found["groups"].to_numpy())]
    for _, own in found.groupby("topic", sort=False):
        dates = pd.to_datetime(own[period])
        (line,) = ax.plot(dates, own["share"])
        ax.fill_between(dates, own["low"], own["high"], color=line.get_color(), alpha=0.12)
        lines[line] = own["name"].iloc[0]
    ax.set(ylabel=f"Share of each {period}'s rows", ylim=(0, None))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.tick_params("x", labelrotation=30)
    ax.legend(list(lines), _plain(lines.values()), loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def confusion(answers: list[Answers], ax: Axes | None) -> Axes:
    """How often each class got each answer, shaded by the share of that class."""
    pairs = sum((Classes(()).count(a.truths, a.labels)[0] for a in answers), PairCounts())
    matrix = confusions(pairs)
    labels, totals = matrix["labels"], matrix["totals"]
    counts = np.array([[pairs[truth, answer] for answer in labels] for truth in labels])
    shades = counts / np.array([max(1, totals[label]) for label in labels])[:, None]
    ax = _axes(ax, (3.5 + 0.28 * len(labels),) * 2)
    ax.imshow(shades, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(counts):
        colour = "white" if shades[row, column] > 0.5 else "black"
        ax.text(column, row, counts[row, column], ha="center", va="center", color=colour, size=8)
    ax.set_xticks(range(len(labels)), _plain(labels), rotation=60, ha="right")
    ax.set_yticks(range(len(labels)), _plain(labels))
    title = f"The {len(labels)} most confused of {len(totals):,} classes"
    ax.set(xlabel="Answer", ylabel="Label", title=title * (len(labels) < len(totals)))
    return ax


def precision(answers: list[Answers], ax: Axes | None) -> Axes:
    """For each share of the answers, the surest first, how many of them match their label."""
    if any(each.confidences.null_count for each in answers):
        raise ScaledaError("These answers have no confidence. Calibrate the model first.")
    confidences = np.concatenate([each.confidences for each in answers])
    order = np.argsort(-confidences, kind="stable")
    is_right, counts = (
        np.concatenate([a.is_right for a in answers])[order],
        np.arange(len(order)) + 1,
    )
    ax, shown = _axes(ax, (6, 4)), counts >= min(_LEAST_ANSWERS, len(order))
    for sums, label, style in (
        (is_right.cumsum(), "Measured", "-"),
        (confidences[order].cumsum(), "As the confidence says", "--"),
    ):
        ax.plot(counts[shown] / len(order), (sums / counts)[shown], style, label=label)
    ax.set(xlabel=f"Coverage of the {answers[0].level}", ylabel="Precision", xlim=(0, 1))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    ax.legend()
    return ax


def _largest(found: pd.DataFrame, top: int) -> pd.DataFrame:
    return found[found["topic"].isin(found["topic"].unique()[:top])]


def _axes(ax: Axes | None, size: tuple[float, ...]) -> Axes:
    return ax or pyplot.subplots(figsize=size, layout="constrained")[1]


def _plain(texts: Iterable[object]) -> list[str]:
    """Between two dollar signs, Matplotlib would read a user's text as a formula."""
    return [str(text).replace("$", r"\$") for text in texts]

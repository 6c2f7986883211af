"""Positions and colours for the report's SVG drawings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import MaxNLocator
from sklearn.manifold import TSNE

from scaleda.arrays.dense import Array, unit_rows
from scaleda.report.breakdowns import Breakdown

MAP = 520  # a map's width and height
_MARGIN = 36
_PLOT = (46, 306), (186, 12)  # the pixels of a plot's lowest and highest x, and y
_TIMELINE = 1000, 100  # a timeline's width and height, which the page stretches
_TICKS, _TICK_SLACK = (0, 0.5, 1), 0.18  # where a timeline names a period, if one is that near
_LETTER, _LINE, _LONGEST_LABEL = 6.2, 13, 24


def colour(number: int) -> str:
    """A colour for each number. Hues lie a golden angle apart, so that neighbours differ."""
    lightness, chroma = (58, 68, 50)[number // 3 % 3], (0.14, 0.12, 0.13)[number % 3]
    return f"oklch({lightness}% {chroma} {(258 + 137.508 * number) % 360:.0f})"


def lay_out(features: Array) -> Array:
    """(N, 2) by t-SNE of the rows' directions, or on a circle if they are too few or all alike."""
    points = unit_rows(features)
    angles = 2 * np.pi * np.arange(len(points)) / max(1, len(points))
    places = np.column_stack([np.cos(angles), np.sin(angles)])
    if len(points) > 5 and points.std(0).max() > 1e-6:
        perplexity = min(30, max(2, len(points) / 6))
        places = TSNE(perplexity=perplexity, max_iter=400, random_state=0).fit_transform(points)
    spread = (places - places.min(0)) / np.maximum(np.ptp(places, axis=0), 1e-9)
    scaled: Array = (_MARGIN + spread * (MAP - 2 * _MARGIN)).round(1)
    return scaled


@dataclass(frozen=True)
class Label:
    """A text on a map, and the position of its middle."""

    text: str
    x: float
    y: float


def place_labels(texts: Sequence[str], places: Array) -> list[Label]:
    """Put each text at or near its place. One that would cover an earlier one is left out."""
    placed: list[Label] = []
    for whole, (x, y) in zip(texts, places.tolist(), strict=True):
        text = whole if len(whole) <= _LONGEST_LABEL else whole[: _LONGEST_LABEL - 1] + "…"
        half = len(text) * _LETTER / 2
        tries = (Label(text, min(max(x, half), MAP - half), y + dy) for dy in (4, -9, 17))
        free = (label for label in tries if not any(_overlap(label, other) for other in placed))
        placed += list(free)[:1]
    return placed


def _overlap(a: Label, b: Label) -> bool:
    return abs(a.y - b.y) < _LINE and abs(a.x - b.x) < (len(a.text + b.text) + 1) * _LETTER / 2


@dataclass(frozen=True)
class Plot:
    """The points and the axes' ticks of a chart, in pixels."""

    points: list[tuple[float, float]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]

    @classmethod
    def of(cls, x: Sequence[float], y: Sequence[float], span: Sequence[float] = ()) -> "Plot":
        """Lay out points. Both axes cover any `span`, so that the diagonal is where x equals y."""
        (xs, x_ticks), (ys, y_ticks) = (
            _axis(np.array(values, float), np.array(span or values, float), pixels)
            for values, pixels in zip((x, y), _PLOT, strict=True)
        )
        return cls(list(zip(xs, ys, strict=True)), x_ticks, y_ticks)


def _round_numbers(low: float, high: float) -> Array:
    """Ticks from at most `low` to at least `high`, in about five steps."""
    locator = MaxNLocator(5, steps=[1, 2, 5, 10])
    return np.asarray(locator.tick_values(*locator.nonsingular(low, high)))


def _axis(
    values: Array, span: Array, pixels: tuple[int, int]
) -> tuple[list[float], list[tuple[float, str]]]:
    ticks = _round_numbers(span.min(), span.max())
    places, marks = (
        np.interp(v, ticks[[0, -1]], pixels).round(1).tolist() for v in (values, ticks)
    )
    return places, [(mark, f"{tick:.6g}") for mark, tick in zip(marks, ticks, strict=True)]


@dataclass(frozen=True)
class Timeline:
    """A topic's share over time, as the points of SVG polygons."""

    top: float  # the share at the top edge
    line: str
    band: str  # around its intervals
    peak: tuple[float, float]  # as shares of the width and of the height
    ticks: list[tuple[float, str]]  # some periods, each at its share of the width

    @classmethod
    def of(cls, breakdown: Breakdown, topic: int, overall: float) -> "Timeline":
        """Lay out the periods by their dates, under a round number above the largest share."""
        shares, low, high = (
            each[:, topic] for each in (breakdown.shares, breakdown.low, breakdown.high)
        )
        most = min(1, 1.1 * max(shares.max(), overall, 0.001))
        top, days = _round_numbers(0, most)[-1], np.array(breakdown.labels, "M8[D]").astype(int)
        xs = (days - days[0]) / max(1, np.ptp(days))

        def points(xs: Array, ys: Array) -> str:
            places = np.column_stack([xs, 1 - np.minimum(ys / top, 1)]) * _TIMELINE
            return " ".join(places.round().astype(int).astype(str).ravel())

        band, peak = points(np.r_[xs, xs[::-1]], np.r_[low, high[::-1]]), breakdown.peak(topic)
        near = abs(xs - np.array(_TICKS)[:, None])
        ticks = [(xs[c], breakdown.labels[c]) for c in near.argmin(1)[near.min(1) < _TICK_SLACK]]
        return cls(top, points(xs, shares), band, (xs[peak], shares[peak] / top), ticks)

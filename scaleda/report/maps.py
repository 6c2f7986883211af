"""The maps of topics and of groups, as in figure 2 of the TAM paper."""

from collections import Counter
from typing import Any

import numpy as np

from scaleda.arrays.dense import Array
from scaleda.artifact.saved_model import SavedModel
from scaleda.report import charts
from scaleda.report.sample import Point

_MAPPED_TOPICS, _NAMED_CLUSTERS = 500, 24


def maps(model: SavedModel, points: list[Point], sizes: Array) -> dict[str, Any]:
    """Places and labels for topics of these `sizes`, and for some groups."""
    roots = np.sqrt([point.shares for point in points])  # so that distance is Hellinger's
    largest = np.argsort(-sizes)[:_MAPPED_TOPICS]
    topics, groups = charts.lay_out((roots - roots.mean(0)).T[largest]), charts.lay_out(roots)
    names, kinds = [topic.name for topic in model.topics], roots.argmax(1)
    by_label = model.manifest.stats.task == "multiclass" and all(p.truth for p in points)
    if by_label:
        places = {name: k for k, name in enumerate(model.manifest.stats.classes)}
        kinds = np.array([places.setdefault(point.truth, len(places)) for point in points])
    legend = list(places) if by_label else names
    common = [kind for kind, _ in Counter(kinds.tolist()).most_common(_NAMED_CLUSTERS)]
    return {
        "topics": [
            (k, *place, min(34, 2 + 60 * sizes[k] ** 0.5))
            for k, place in zip(largest, topics, strict=True)
        ],
        "topic_labels": charts.place_labels([names[k] for k in largest], topics),
        "groups": list(zip(points, kinds.tolist(), groups.tolist(), strict=True)),
        "group_labels": charts.place_labels(
            [legend[kind] for kind in common],
            np.array([_medoid(groups[kinds == k]) for k in common]),
        ),
        "legend": legend,
        "by_label": by_label,
    }


def _medoid(places: Array) -> Array:
    """The member that is nearest to the others. A mean may fall between two clusters."""
    medoid: Array = places[
        np.sqrt(np.linalg.norm(places[:, None] - places, axis=2)).sum(1).argmin()
    ]
    return medoid

"""The report: one HTML file with no script and nothing to fetch. The template escapes all text."""

from collections import Counter
from dataclasses import replace
from typing import Any

import jinja2
import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import Array
from scaleda.artifact.saved_model import SavedModel
from scaleda.evaluation.counts import TITLES, figures
from scaleda.inputs.cells import as_numbers
from scaleda.report import charts
from scaleda.report.charts import Plot
from scaleda.report.sample import Point, ReportSample
from scaleda.tasks.base import PairCounts
from scaleda.tasks.classes import Classes

MARK = b'<meta name="generator" content="scaleda">'
_MAPPED_TOPICS, _NAMED_CLUSTERS, _MATRIX_LABELS, _MISTAKES = 500, 24, 25, 12


def page(model: SavedModel, sample: ReportSample, title: str, scope: str, seen: float) -> str:
    """The HTML of a report.

    `scope` names the sample's groups, and the model trained on the share `seen` of them.
    """
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("scaleda.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    counts, is_test = sample.counts, scope != "training" or not model.manifest.stats.task
    if not is_test:  # answers on training rows say nothing of the model
        counts = replace(
            counts, group_labels=None, group_topics=Counter(), item_topics=Counter(), confidences={}
        )
    measured = figures(model, counts)
    has_classes = isinstance(model.task, Classes)
    levels = {
        "groups": has_classes and counts.group_labels,
        "items": model.network.named and counts.item_topics,
    }
    return templates.get_template("report.html").render(
        title=title,
        scope=scope,
        is_test=is_test,
        seen=seen,
        model=model,
        figures=measured,
        titles=TITLES,
        colour=charts.colour,
        size=charts.MAP,
        order=sorted(range(len(model.topics)), key=lambda k: -model.topics[k].size),
        maps=_maps(model, sample.points) if sample.points else None,
        confusions={name: _confusions(pairs) for name, pairs in levels.items() if pairs},
        numbers=_numbers(sample.points) if "r2" in measured["groups"] else None,
        reliability={name: _reliability(measured[name]) for name in counts.confidences},
        curves=_curves(model),
        passages=sample.passages,
    )


def _maps(model: SavedModel, points: list[Point]) -> dict[str, Any]:
    """Figure 2 of the TAM paper. Roots make the distance between shares Hellinger's."""
    roots = np.sqrt([point.shares for point in points])
    sizes = np.array([topic.size for topic in model.topics])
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


def _confusions(pairs: PairCounts) -> dict[str, Any]:
    totals = Counter[str]()
    for (truth, _), count in pairs.items():
        totals[truth] += count
    wrong = [(pair, count) for pair, count in pairs.most_common() if pair[0] != pair[1]]
    labels = sorted(label for label, _ in totals.most_common(_MATRIX_LABELS))
    return {"labels": labels, "totals": totals, "pairs": pairs, "mistakes": wrong[:_MISTAKES]}


def _numbers(points: list[Point]) -> Plot | None:
    known = [point for point in points if point.truth]
    truths = as_numbers(pa.array([point.truth for point in known], pa.string())).tolist()
    answers = [point.answer for point in known]
    return Plot.of(truths, answers, truths + answers) if known else None


def _reliability(level: dict[str, Any]) -> tuple[Plot, list[dict[str, float]]]:
    bins = level["reliability"]
    return Plot.of([b["confidence"] for b in bins], [b["accuracy"] for b in bins], (0, 1)), bins


def _curves(model: SavedModel) -> dict[str, Plot]:
    history = model.manifest.history
    epochs = range(1, len(history) + 1)
    return {
        name.replace("_", " "): Plot.of(epochs, [epoch[name] for epoch in history])
        for name in history[0]
        if name != "validation_score"
    }

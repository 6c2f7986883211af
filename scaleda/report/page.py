"""The report: one HTML file with nothing to fetch. The templates escape all text."""

import base64
import hashlib
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
import pyarrow as pa

from scaleda.artifact.saved_model import SavedModel
from scaleda.evaluation.counts import TITLES, figures
from scaleda.inputs.cells import as_numbers
from scaleda.report import charts
from scaleda.report.charts import Plot, Timeline
from scaleda.report.contents import Contents
from scaleda.report.figures import key_figures
from scaleda.report.maps import maps
from scaleda.report.mistakes import confusions
from scaleda.report.news import News
from scaleda.report.options import ReportOptions
from scaleda.report.outline import list_topics, neighbours, resized_tree
from scaleda.report.sample import Point, ReportSample
from scaleda.tasks.classes import Classes
from scaleda.tasks.metrics import as_agreement

MARK = b'<meta name="generator" content="scaleda">'
_UNTESTED = dict.fromkeys(
    "sample is_test is_own_data key_figures mistakes matrices numbers maps".split(), ()
)


def page(
    model: SavedModel,
    contents: Contents,
    sample: ReportSample | None,
    options: ReportOptions,
    name: str,
    news: list[News] | None,
) -> str:
    """The HTML of a report on a model of this `name`. Scores give no `sample` to test it on."""
    # The page's policy lets this one script run, by its hash, and no other.
    script = (files("scaleda.report") / "templates/report.js").read_text("utf-8")
    return template("report.html").render(
        title=options.title,
        shows_rows=options.shows_rows,
        name=name,
        model=model,
        contents=contents,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        **_topics(model, contents),
        news=news,
        curves=_curves(model),
        titles=TITLES,
        **(_quality(model, contents, sample) if sample else _UNTESTED),
    )


@cache
def template(name: str) -> jinja2.Template:
    """One of the templates, with the filters that they share."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("scaleda.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"percent": _percent, "thousands": "{:,}".format}
    templates.globals |= {"colour": charts.colour, "timeline": Timeline.of, "size": charts.MAP}
    return templates.get_template(name)


def _percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def _topics(model: SavedModel, contents: Contents) -> dict[str, Any]:
    entries = list_topics(model, contents.overall)
    tree, found = resized_tree(model, entries), [entry for entry in entries if entry.count]
    return {
        "entries": entries,
        "found": found,
        "by_id": {entry.topic.topic: entry for entry in entries},
        "tree": tree if any(branch.children for branch in tree) else (),
        "neighbours": neighbours(tree),
        "breakdowns": [
            (breakdown, sorted(found, key=lambda entry: -breakdown.contrast[entry.number]))
            for breakdown in contents.breakdowns
        ],
    }


def _quality(model: SavedModel, contents: Contents, sample: ReportSample) -> dict[str, Any]:
    counts = sample.counts
    is_test = sample.scope.name != "training" or not model.manifest.stats.task
    if not is_test:  # answers on training rows say nothing of the model
        counts = counts.without_labels()
    measured, held_out = figures(model, counts), None if is_test else model.manifest.validation
    levels = {
        "groups": isinstance(model.task, Classes) and counts.group_labels,
        "items": model.scorer.named and counts.item_topics,
    }
    sizes, keys = (
        contents.overall.shares.sum(0),
        key_figures(model, contents, counts, measured, held_out),
    )
    reliability = {level: _reliability(measured[level]) for level in counts.confidences}
    if sample.is_model_labelled:
        measured = as_agreement(measured)
        keys = [replace(each, metric=each.metric.replace("accuracy", "agreement")) for each in keys]
    return {
        "sample": sample,
        "is_test": is_test,
        "is_own_data": sample.scope.name != "all",
        "figures": measured,
        "key_figures": keys,
        "mistakes": sample.mistakes if is_test else {},
        "matrices": {level: confusions(pairs) for level, pairs in levels.items() if pairs},
        "numbers": _numbers(sample.points) if "r2" in measured["groups"] else None,
        "reliability": reliability,
        "maps": maps(model, sample.points, sizes) if sample.points else None,
    }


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

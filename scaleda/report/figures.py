"""The few figures at the top of a report, each with its meaning and a baseline."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from scaleda.artifact.saved_model import SavedModel
from scaleda.artifact.validation import ValidationFigures
from scaleda.evaluation.coherence import COHERENCE_WORDS
from scaleda.evaluation.counts import EvaluationCounts
from scaleda.report.contents import Contents
from scaleda.tasks import metrics
from scaleda.tasks.metrics import PairCounts
from scaleda.tasks.tags import Tags

_MOST = 4
_WORDING = {  # a title, what it means, and the name of the baseline
    "accuracy": (
        "Right on {units}",
        "The share of them that got their true label.",
        "Commonest label",
    ),
    "agreement": (
        "Agreement on {units}",
        "The share of them that got the label that a language model gave.",
        "Commonest label",
    ),
    "micro_f1": (
        "Right tags",
        "Micro-F1, which falls with each tag that is missed or wrongly given.",
        "Commonest tag",
    ),
    "macro_f1": (
        "All labels alike",
        "Macro-F1, in which a rare label weighs as much as a common one.",
        "Commonest label",
    ),
    "r2": ("Variation explained", "R²: 1 if every number is exactly right.", "Always the mean"),
    "rmse": (
        "Typical error",
        "The root of the mean squared error. Lower is better.",
        "Always the mean",
    ),
    "nmi": (
        "Match with the labels",
        "NMI: 1 if topics and labels divide the {units} in the same way.",
        "Shuffled topics",
    ),
    "npmi": (
        "Coherence",
        "NPMI: how often a topic's top words meet in one text, from never (-1) to always (1).",
        "Shuffled words",
    ),
    "largest": (
        "Largest topic",
        "Its share of the {units}. A topic that takes most of them says little.",
        "An even split",
    ),
    "fit": (
        "Clear choices",
        "The weight that the model gives to the first topic of a row, on average.",
        "An even guess",
    ),
}


@dataclass(frozen=True)
class Figure:
    """A figure of the model, and that of something simple which it should beat."""

    metric: str
    level: str  # "groups", "items" or "rows"
    value: float
    baseline: float

    def wording(self, units: str) -> tuple[str, ...]:
        """The title, the meaning and the baseline's name. `units` names what the level counts."""
        return tuple(text.format(units=units) for text in _WORDING[self.metric])

    def shown(self, value: float) -> str:
        """The figure or its baseline as text."""
        if self.metric in ("accuracy", "agreement", "largest", "fit"):
            return f"{value:.1%}"
        if 0 < value < 0.01:
            return f"{value:.1g}"
        return f"{value:,.3g}" if self.metric == "rmse" and value < 1000 else f"{value:z,.2f}"

    def filled(self, value: float) -> float:
        """How much of its bar the figure or its baseline fills."""
        low = -1 if self.metric == "npmi" else 0
        high = max(self.value, self.baseline) if self.metric == "rmse" else 1
        return max(0, value - low) / ((high - low) or 1)


def key_figures(
    model: SavedModel,
    contents: Contents,
    counts: EvaluationCounts,
    measured: dict[str, Any],
    held_out: ValidationFigures | None,
) -> list[Figure]:
    """The figures of answers first, and then of topics. `held_out` stands in for a test."""
    found = _of_answers("groups", measured["groups"], isinstance(model.task, Tags))
    found += _of_answers("items", measured["items"], are_tags=False)[:1]
    if held_out:
        found = [
            Figure(metric, held_out.level, value, held_out.constant[metric])
            for metric, value in held_out.model.items()
        ]
    pairs = {"items": counts.item_topics, "groups": counts.group_topics}
    if not found and (level := next(filter(pairs.get, pairs), None)):
        found = [Figure("nmi", level, measured[level]["nmi"], _shuffled_nmi(pairs[level]))]
    if counts.words and model.scorer.named < len(model.topics):
        chance = np.mean(counts.words.npmi(_shuffled_words(model)))
        found.append(Figure("npmi", "rows", measured["topics"]["npmi"], float(chance)))
    if contents.overall.rows.any():
        even = 1 / len(model.topics)
        found.append(Figure("largest", "rows", contents.overall.shares.max(), even))
        found.append(Figure("fit", "rows", contents.mean_fit, even))
    return found[:_MOST]


def _of_answers(level: str, figures: dict[str, Any], are_tags: bool) -> list[Figure]:
    """The baselines are the best constant answers for these very rows."""
    if (r2 := figures.get("r2")) is not None and r2 < 1:
        error = Figure("rmse", level, figures["rmse"], figures["rmse"] / math.sqrt(1 - r2))
        return [Figure("r2", level, r2, 0), error]
    sizes = [label["count"] for label in figures.get("per_topic", {}).values() if label["count"]]
    if not sizes:
        return []
    rows, commonest = figures["labelled"], max(sizes)
    first = Figure("accuracy", level, figures["accuracy"], commonest / rows)
    if are_tags:
        first = Figure("micro_f1", level, figures["micro_f1"], 2 * commonest / (rows + sum(sizes)))
    constant = 2 * commonest / (rows + commonest) / len(sizes)
    return [first, Figure("macro_f1", level, figures["macro_f1"], constant)]


def _shuffled_nmi(pairs: PairCounts) -> float:
    totals = Counter[str](), Counter[str]()
    for pair, count in sorted(pairs.items()):
        for own, name in zip(totals, pair, strict=True):
            own[name] += count
    table = scipy.stats.random_table(*(list(own.values()) for own in totals), seed=0).rvs(
        method="boyett"
    )
    return metrics.nmi(Counter({(str(i), str(j)): table[i, j] for i, j in np.argwhere(table)}))


def _shuffled_words(model: SavedModel) -> list[list[str]]:
    """The topics' top words, dealt out anew."""
    words = [word for topic in model.topics for word in topic.words[:COHERENCE_WORDS]]
    dealt = np.random.default_rng(0).permutation(np.array(words, object))
    return [[*dict.fromkeys(hand)] for hand in np.array_split(dealt, len(model.topics))]

"""Evaluation: what each shard counts, and the figures that the counts make."""

from collections import Counter
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from scaleda.arrays.dense import Array, contiguous, to_mask
from scaleda.artifact.saved_model import SavedModel
from scaleda.batching.batch import Batch
from scaleda.batching.source import DataSource, ShardReader
from scaleda.dataset.splits import Split
from scaleda.evaluation import coherence, metrics
from scaleda.evaluation.coherence import Cooccurrence
from scaleda.evaluation.metrics import Pairs, count_pairs
from scaleda.inference.options import ScoreOptions
from scaleda.inference.predictor import Scorer, Scores
from scaleda.inputs.cells import as_numbers, as_tag_lists, as_text

TITLES = {
    "accuracy": "accuracy",
    "micro_f1": "micro-F1",
    "macro_f1": "macro-F1",
    "r2": "predictive R²",
    "rmse": "RMSE",
    "mae": "MAE",
    "ece": "calibration error",
    "nmi": "NMI",
    "npmi": "NPMI",
    "diversity": "diversity",
    "perplexity": "perplexity",
    "completion_perplexity": "completion perplexity",
}
_PERPLEXITIES = {
    "perplexity": (
        "exp of minus the mean over documents of log p(d | t) per word, with t inferred from d "
        "itself and no KL term, on the topic model's vocabulary."
    ),
    "completion_perplexity": (
        "exp of minus the mean log p(word | t) over every second word of the topic model's "
        "vocabulary, with t inferred from the other words of the same document."
    ),
}


@dataclass(frozen=True)
class EvaluationCounts:
    groups: int = 0
    items: int = 0
    cut: int = 0
    group_labels: Pairs = field(default_factory=Counter)  # truth and predicted class
    group_topics: Pairs = field(default_factory=Counter)  # truth and largest topic
    item_topics: Pairs = field(default_factory=Counter)
    tags: Pairs = field(default_factory=Counter)
    errors: Array | None = None
    words: Cooccurrence | None = None
    likelihoods: dict[str, Array] = field(default_factory=dict)
    confidences: dict[str, Array] = field(default_factory=dict)  # by level

    def __add__(self, other: "EvaluationCounts") -> "EvaluationCounts":
        return EvaluationCounts(
            *(_add(getattr(self, f.name), getattr(other, f.name)) for f in fields(self))
        )


def _add(first: Any, second: Any) -> Any:
    if first is None or second is None:
        return second if first is None else first
    if type(first) is dict:
        return {name: _add(first.get(name), second.get(name)) for name in first | second}
    return first + second


@dataclass(frozen=True)
class EvaluateShard:
    model: SavedModel
    source: DataSource
    split: Split

    def __call__(self, number: int, device: str) -> EvaluationCounts:
        self.model.network.to(device)
        runs = ShardReader(self.source, number).runs(self.split)
        scorer = Scorer(self.model, self.source.dataset.manifest.types, ScoreOptions(top=1))
        scored = (piece for run in runs for piece in scorer.run(run))
        return sum(
            (count_batch(self.model, s.rows, s.batch, s.scores) for s in scored), EvaluationCounts()
        )


@torch.no_grad()
def count_batch(
    model: SavedModel, rows: pa.Table, batch: Batch, scores: Scores
) -> EvaluationCounts:
    truths, vocabulary = contiguous(rows["label"].take(batch.offsets[:-1])), model.vocabulary
    topics = [topic.words for topic in model.topics]
    likelihoods = model.network.word_likelihoods(batch)
    counts = EvaluationCounts(
        words=Cooccurrence.count(topics, batch.words, vocabulary.words) if vocabulary else None,
        likelihoods={name: sums.double().cpu().numpy() for name, sums in likelihoods.items()},
    )
    if not batch.continues:
        items = int(np.sum(scores.groups["n_items"].to_numpy()))
        counts += EvaluationCounts(len(batch), items, cut=batch.count_longer(model.max_words))
    if truths.null_count < len(truths) and not batch.continues:
        counts += _of_groups(model, truths, scores.groups)
    if scores.items and rows["item_label"].null_count < len(rows):
        counts += _of_items(model, contiguous(rows["item_label"]), scores.items)
    return counts


def _of_groups(model: SavedModel, truths: pa.Array, groups: pa.Table) -> EvaluationCounts:
    groups, truths = groups.filter(truths.is_valid()), truths.drop_null()
    task, answers = model.manifest.stats.task, contiguous(groups["label"])
    if task == "regression":
        return EvaluationCounts(errors=metrics.error_sums(as_numbers(truths), answers.to_numpy()))
    if task == "multilabel":
        tags, is_right = metrics.count_tags(as_tag_lists(truths), answers)
        return EvaluationCounts(tags=tags, confidences=_confidences("groups", groups, is_right))
    counts = EvaluationCounts(group_topics=count_pairs(truths, groups["topic"]))
    if task is None:
        return counts
    answers = as_text(answers, "label").cast(pa.string())
    confidences = _confidences("groups", groups, to_mask(pc.equal(truths, answers)))
    return counts + EvaluationCounts(
        group_labels=count_pairs(truths, answers), confidences=confidences
    )


def _of_items(model: SavedModel, truths: pa.Array, items: pa.Table) -> EvaluationCounts:
    items, truths = items.filter(truths.is_valid()), truths.drop_null()
    counts = EvaluationCounts(item_topics=count_pairs(truths, items["topic"]))
    if not (model.network.named and counts.item_topics):
        return counts
    is_right = to_mask(pc.equal(truths, contiguous(items["topic"])))
    return counts + EvaluationCounts(confidences=_confidences("items", items, is_right))


def _confidences(level: str, scores: pa.Table, is_right: Array) -> dict[str, Array]:
    return {level: metrics.confidence_sums(scores["confidence"].to_numpy(), is_right)}


def figures(model: SavedModel, counts: EvaluationCounts) -> dict[str, Any]:
    classes, named = model.manifest.stats.classes, model.network.topics[: model.network.named]
    labels = counts.group_labels if classes else counts.group_topics  # seeded names may be labels
    groups = _level(counts.groups, labels, counts.group_topics, classes or named)
    if counts.tags["", "truth"]:
        groups |= metrics.tagging(counts.tags, classes)
    if counts.errors is not None and counts.errors[0]:
        groups |= metrics.regression(counts.errors)
    if model.max_words:
        groups["cut"] = counts.cut
    items = _level(counts.items, counts.item_topics, counts.item_topics, named)
    levels = {"groups": groups, "items": items}
    for name, sums in counts.confidences.items():
        levels[name] |= metrics.reliability(sums)
    return levels | (
        {"topics": _topics(model, counts.words, counts.likelihoods)} if counts.words else {}
    )


def _level(size: int, labels: Pairs, topics: Pairs, classes: tuple[str, ...]) -> dict[str, Any]:
    level: dict[str, Any] = {"count": size, "labelled": topics.total()}
    if topics:
        level["nmi"] = metrics.nmi(topics)
    return level | (metrics.classification(labels, classes) if labels and classes else {})


def _topics(
    model: SavedModel, counts: Cooccurrence, likelihoods: dict[str, Array]
) -> dict[str, Any]:
    words = [topic.words for topic in model.topics]
    npmi = counts.npmi(words)
    perplexities = {
        name: float(np.exp(-total / size)) for name, (total, size) in likelihoods.items() if size
    }
    protocol = coherence.PROTOCOL | {name: _PERPLEXITIES[name] for name in perplexities}
    return {
        "npmi": float(np.mean(npmi)),
        "diversity": coherence.diversity(words),
        **perplexities,
        "npmi_per_topic": dict(zip(model.topic_ids.to_pylist(), npmi, strict=True)),
        "protocol": protocol | {"reference_rows": counts.rows},
    }

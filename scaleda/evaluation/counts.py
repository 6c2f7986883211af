"""The counts that evaluation takes of each shard, and the figures that follow from their sum."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import Array, contiguous
from scaleda.artifact.saved_model import SavedModel
from scaleda.dataset.validation import ONLY_PARENT
from scaleda.evaluation import coherence
from scaleda.evaluation.answers import classes_only, count_passed, judge
from scaleda.evaluation.coherence import Cooccurrence
from scaleda.inference.predictor import ScoredBatch
from scaleda.inference.sources import Source
from scaleda.tasks import metrics
from scaleda.tasks.classes import Classes, count_pairs
from scaleda.tasks.metrics import PairCounts

TITLES = {
    "accuracy": "accuracy",
    "agreement": "agreement",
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
    """All that is counted of some scored groups. The counts of several batches add up with `+`."""

    groups: int = 0
    items: int = 0
    cut: int = 0
    group_labels: Any = None  # as the task counts them
    group_topics: PairCounts = field(default_factory=Counter)  # truth and largest topic
    item_topics: PairCounts = field(default_factory=Counter)
    words: Cooccurrence | None = None
    likelihoods: dict[str, Array] = field(default_factory=dict)
    confidences: dict[str, Array] = field(default_factory=dict)  # by level
    passed: dict[str, PairCounts] = field(default_factory=dict)
    parents: dict[str, PairCounts] = field(default_factory=dict)  # truth and the answer's parent

    def without_labels(self) -> "EvaluationCounts":
        """Only the counts that say something even of rows that the model has learned from."""
        return EvaluationCounts(
            self.groups, self.items, self.cut, words=self.words, likelihoods=self.likelihoods
        )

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


def count_all(model: SavedModel, _: Source, batches: Iterable[ScoredBatch]) -> EvaluationCounts:
    """The sink that compares scored batches with their labels."""
    return sum((count_batch(model, scored) for scored in batches), EvaluationCounts())


def count_batch(model: SavedModel, scored: ScoredBatch) -> EvaluationCounts:
    """Compare a scored batch with whatever labels its rows have."""
    rows, batch, scores = classes_only(model, scored.rows), scored.batch, scored.scores
    truths, vocabulary = contiguous(rows["label"].take(batch.offsets[:-1])), model.vocabulary
    topics = [topic.words for topic in model.topics]
    counts = EvaluationCounts(
        words=Cooccurrence.count(topics, batch.words, vocabulary.words) if vocabulary else None,
        likelihoods=model.scorer.word_likelihoods(batch),
    )
    if not batch.continues:
        items = int(np.sum(scores.groups["n_items"].to_numpy()))
        counts += EvaluationCounts(len(batch), items, cut=batch.count_longer(model.max_words))
    if truths.null_count < len(truths) and not batch.continues:
        counts += _of_groups(model, truths.drop_null(), scores.groups.filter(truths.is_valid()))
    if scores.items:
        counts += EvaluationCounts(
            item_topics=count_pairs(rows["item_label"], scores.items["topic"])
        )
    if model.parents is not None and isinstance(model.task, Classes):
        counts += EvaluationCounts(parents=_parent_pairs(scored))
    for answers in judge(model, scored):
        counts += EvaluationCounts(passed={answers.level: count_passed(answers)})
        if not answers.confidences.null_count:
            sums = metrics.confidence_sums(answers.confidences.to_numpy(), answers.is_right)
            counts += EvaluationCounts(confidences={answers.level: sums})
    return counts


def _parent_pairs(scored: ScoredBatch) -> dict[str, PairCounts]:
    rows, batch, _, scores = scored
    pairs = {}
    if not batch.continues:
        pairs["groups"] = count_pairs(
            rows["label"].take(batch.offsets[:-1]), scores.groups["parent"]
        )
    if scores.items:
        pairs["items"] = count_pairs(rows["item_label"], scores.items["parent"])
    return pairs


def _of_groups(model: SavedModel, truths: pa.Array, groups: pa.Table) -> EvaluationCounts:
    has_classes, has_labels = isinstance(model.task, Classes), model.manifest.stats.task
    return EvaluationCounts(
        group_topics=count_pairs(truths, groups["topic"]) if has_classes else PairCounts(),
        group_labels=model.task.count(truths, contiguous(groups["label"]))[0]
        if has_labels
        else None,
    )


def figures(model: SavedModel, counts: EvaluationCounts) -> dict[str, Any]:
    """The figures of `scaleda evaluate --json`, from the summed counts of all shards."""
    named = Classes(model.scorer.topics[: model.scorer.named])  # seeded names may be labels too
    groups = _level(counts.groups, counts.group_topics)
    items = _level(counts.items, counts.item_topics)
    if counts.group_labels:
        groups |= model.task.figures(counts.group_labels)
    elif named.classes and counts.group_topics:
        groups |= named.figures(counts.group_topics)
    if named.classes and counts.item_topics:
        items |= named.figures(counts.item_topics)
    if model.max_words:
        groups["cut"] = counts.cut
    levels = {"groups": groups, "items": items}
    for name, pairs in counts.parents.items():
        levels[name] |= {"parents": _of_parents(model, pairs)} if pairs else {}
    for name, sums in counts.confidences.items():
        levels[name] |= metrics.reliability(sums)
    if counts.words:
        levels["topics"] = _topics(model, counts.words, counts.likelihoods)
    return levels


def _of_parents(model: SavedModel, pairs: PairCounts) -> dict[str, Any]:
    """The figures of the broader topics. A label may name a topic, or be a broader one itself."""
    parents = {topic.topic: topic.parent or topic.topic for topic in model.topics}
    broader = PairCounts()
    for (truth, answer), count in pairs.items():
        broader[parents.get(truth, truth.removeprefix(ONLY_PARENT)), answer] += count
    return Classes(tuple(dict.fromkeys(parents.values()))).figures(broader)


def _level(size: int, topics: PairCounts) -> dict[str, Any]:
    return {"count": size, "labelled": topics.total()} | (
        {"nmi": metrics.nmi(topics)} if topics else {}
    )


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

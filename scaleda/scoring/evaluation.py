"""Evaluation: what each shard counts, and the figures that the counts make."""

from collections import Counter
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from scaleda.data.batch import Batch
from scaleda.data.cells import as_numbers, as_tag_lists, as_text
from scaleda.data.ragged import Array, single
from scaleda.data.source import ShardSource, Source
from scaleda.data.splits import Part
from scaleda.scoring import coherence, metrics
from scaleda.scoring.coherence import Cooccurrence
from scaleda.scoring.metrics import Pairs, count_pairs
from scaleda.scoring.saved import SavedModel
from scaleda.scoring.scorer import Options, Scorer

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
class Tally:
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

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(_add(getattr(self, f.name), getattr(other, f.name)) for f in fields(self)))


def _add(first: Any, second: Any) -> Any:
    if first is None or second is None:
        return second if first is None else first
    if type(first) is dict:
        return {name: _add(first.get(name), second.get(name)) for name in first | second}
    return first + second


@dataclass(frozen=True)
class EvaluateShard:
    model: SavedModel
    source: Source
    part: Part

    def __call__(self, number: int, device: str) -> Tally:
        self.model.network.to(device)
        batches = ShardSource(self.source, number).whole_groups(self.part)
        return sum((self._tally(rows, batch) for rows, batch in batches), Tally())

    @torch.no_grad()
    def _tally(self, rows: pa.Table, batch: Batch) -> Tally:
        model, vocabulary = self.model, self.model.vocabulary
        scores = Scorer(model, self.source.dataset.manifest.types, Options(top=1))(rows, batch)
        topics = [topic.words for topic in model.topics]
        likelihoods = model.network.word_likelihoods(batch)
        return Tally(
            groups=len(batch),
            items=int(np.sum(scores.groups["n_items"].to_numpy())),
            cut=batch.count_longer(model.max_words),
            item_topics=count_pairs(rows["item_label"], scores.items["topic"])
            if scores.items
            else Counter(),
            words=Cooccurrence.count(topics, batch.words, vocabulary.words) if vocabulary else None,
            likelihoods={name: sums.double().cpu().numpy() for name, sums in likelihoods.items()},
            **self._labels(single(rows["label"].take(batch.offsets[:-1])), scores.groups),
        )

    def _labels(self, truths: pa.Array, groups: pa.Table) -> dict[str, Any]:
        task, answers = self.model.manifest.shape.task, single(groups["label"])
        if task == "regression":
            return {"errors": metrics.error_sums(as_numbers(truths), answers.to_numpy())}
        if task == "multilabel":
            return {"tags": metrics.count_tags(as_tag_lists(truths), answers)}
        return {
            "group_labels": count_pairs(truths, as_text(answers, "label")),
            "group_topics": count_pairs(truths, groups["topic"]),
        }


def figures(model: SavedModel, tally: Tally) -> dict[str, Any]:
    classes, named = model.manifest.shape.classes, model.network.topics[: model.network.named]
    labels = tally.group_labels if classes else tally.group_topics  # seeded names may be labels
    groups = _level(tally.groups, labels, tally.group_topics, classes or named)
    if tally.tags["", "truth"]:
        groups |= metrics.tagging(tally.tags, classes)
    if tally.errors is not None and tally.errors[0]:
        groups |= metrics.regression(tally.errors)
    if model.max_words:
        groups["cut"] = tally.cut
    items = _level(tally.items, tally.item_topics, tally.item_topics, named)
    return {"groups": groups, "items": items} | (
        {"topics": _topics(model, tally.words, tally.likelihoods)} if tally.words else {}
    )


def _level(count: int, labels: Pairs, topics: Pairs, classes: tuple[str, ...]) -> dict[str, Any]:
    level: dict[str, Any] = {"count": count, "labelled": topics.total()}
    if topics:
        level["nmi"] = metrics.nmi(topics)
    return level | (metrics.classification(labels, classes) if labels and classes else {})


def _topics(
    model: SavedModel, counts: Cooccurrence, likelihoods: dict[str, Array]
) -> dict[str, Any]:
    words = [topic.words for topic in model.topics]
    npmi = counts.npmi(words)
    perplexities = {
        name: float(np.exp(-total / count)) for name, (total, count) in likelihoods.items() if count
    }
    protocol = coherence.PROTOCOL | {name: _PERPLEXITIES[name] for name in perplexities}
    return {
        "npmi": float(np.mean(npmi)),
        "diversity": coherence.diversity(words),
        **perplexities,
        "npmi_per_topic": dict(zip(model.network.topics, npmi, strict=True)),
        "protocol": protocol | {"reference_rows": counts.rows},
    }

"""Evaluation: what each shard counts, and the figures that the counts make."""

from collections import Counter
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pyarrow as pa

from scaleda.data.batch import Batch
from scaleda.data.cells import as_text
from scaleda.data.ragged import single
from scaleda.data.source import ShardSource, Source
from scaleda.data.splits import Part
from scaleda.errors import ScaledaError
from scaleda.scoring import coherence
from scaleda.scoring.coherence import Cooccurrence
from scaleda.scoring.metrics import Pairs, classification, count_pairs, nmi
from scaleda.scoring.saved import SavedModel
from scaleda.scoring.scorer import Scorer


@dataclass(frozen=True)
class Tally:
    groups: int = 0
    items: int = 0
    group_labels: Pairs = field(default_factory=Counter)  # truth and predicted label
    group_topics: Pairs = field(default_factory=Counter)  # truth and largest topic
    item_topics: Pairs = field(default_factory=Counter)
    words: Cooccurrence | None = None

    def __add__(self, other: "Tally") -> "Tally":
        pairs = ((getattr(self, part.name), getattr(other, part.name)) for part in fields(self))
        return Tally(*(a + b if a and b else a or b for a, b in pairs))


@dataclass(frozen=True)
class EvaluateShard:
    model: SavedModel
    source: Source
    part: Part

    def __call__(self, number: int, device: str) -> Tally:
        self.model.network.to(device)
        batches = ShardSource(self.source, number).whole_groups(self.part)
        return sum((self._tally(rows, batch) for rows, batch in batches), Tally())

    def _tally(self, rows: pa.Table, batch: Batch) -> Tally:
        if pa.types.is_list(rows["label"].type):
            raise ScaledaError(
                "The input's labels are lists of tags, but the model predicts classes."
            )
        scores = Scorer(self.model, self.source.dataset.manifest.types, top=1)(rows, batch)
        truths, vocabulary = rows["label"].take(batch.offsets[:-1]), self.model.vocabulary
        topics = [topic.words for topic in self.model.topics]
        return Tally(
            groups=len(batch),
            items=int(np.sum(scores.groups["n_items"].to_numpy())),
            group_labels=count_pairs(truths, as_text(single(scores.groups["label"]), "label")),
            group_topics=count_pairs(truths, scores.groups["topic"]),
            item_topics=count_pairs(rows["item_label"], scores.items["topic"])
            if scores.items
            else Counter(),
            words=Cooccurrence.count(topics, batch.words, vocabulary.words) if vocabulary else None,
        )


def figures(model: SavedModel, tally: Tally) -> dict[str, Any]:
    classes = model.manifest.shape.classes
    labels = tally.group_labels
    if not classes:  # seeded topics have names, which may be the labels' own
        classes, labels = tuple(model.manifest.settings.get("seed_words", ())), tally.group_topics
    result = {
        "groups": _level(tally.groups, labels, tally.group_topics, classes),
        "items": _level(tally.items, tally.item_topics, tally.item_topics, classes),
    }
    if tally.words:
        words = [topic.words for topic in model.topics]
        npmi = tally.words.npmi(words)
        result["topics"] = {
            "npmi": float(np.mean(npmi)),
            "diversity": coherence.diversity(words),
            "npmi_per_topic": dict(zip(model.network.topics, npmi, strict=True)),
            "protocol": coherence.PROTOCOL | {"reference_rows": tally.words.rows},
        }
    return result


def _level(count: int, labels: Pairs, topics: Pairs, classes: tuple[str, ...]) -> dict[str, Any]:
    level: dict[str, Any] = {"count": count, "labelled": topics.total()}
    if topics:
        level["nmi"] = nmi(topics)
    return level | (classification(labels, classes) if labels and classes else {})

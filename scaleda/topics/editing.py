"""Merging and dropping topics, and the bookkeeping that every edit needs."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from typing import Any, TypeVar

import numpy as np

from scaleda.arrays.dense import Array
from scaleda.artifact.row_sample import RowSample
from scaleda.artifact.saved_model import SavedModel
from scaleda.artifact.topic import LabelShare, Topic
from scaleda.errors import ScaledaError, examples
from scaleda.models.edited.edits import Edit, Merge
from scaleda.models.novelty import OTHER
from scaleda.topics.phrases import PHRASES

_Value = TypeVar("_Value")


def merge_topics(model: SavedModel, ids: Sequence[str]) -> SavedModel:
    """The model with these topics as one, which has the id of the first or of the labelled one."""
    positions = sorted(
        dict.fromkeys(map(model.position, ids)), key=lambda k: k >= model.scorer.named
    )
    if len(positions) < 2:
        raise ScaledaError("Name two or more different topics to merge.")
    check_discovered(model, positions[1:], "merged with another such topic")
    return _joined(model, positions)


def drop_topics(model: SavedModel, ids: Sequence[str]) -> SavedModel:
    """The model in which the items of these topics have the topic `other`. No other one grows."""
    removed = sorted(set(map(model.position, ids)))
    if not removed:
        raise ScaledaError("Name one or more topics to drop.")
    check_discovered(model, removed, "dropped")
    other = [k for k, topic in enumerate(model.topics) if topic.topic == OTHER]
    if set(other) & set(removed):
        raise ScaledaError("The topic other holds the rows of dropped topics, so it must stay.")
    dropped = _joined(model, other + removed)
    if other:
        return dropped
    topics, first = list(dropped.topics), model.topics[removed[0]]
    sources = topics[removed[0]].sources | {first.key: 1.0}
    kept = topics[removed[0]].model_dump(
        include={"size", "words", "typical", "labels", "mean_label"}
    )
    topics[removed[0]] = Topic(topic=OTHER, name=OTHER, is_renamed=True, sources=sources, **kept)
    return replace(dropped, topics=tuple(_redirected(t, {first.topic: None}) for t in topics))


def _joined(model: SavedModel, positions: list[int]) -> SavedModel:
    """The model in which the topic at the first position has taken in those at the others."""
    into, *removed = positions
    parts = [model.topics[k] for k in positions]
    sizes = np.array([part.size for part in parts]) + 1e-9
    shares = sizes / sizes.sum()
    edit = Merge(before=len(model.topics), removed=removed, into=into, shares=shares.tolist())
    topics = list(model.topics)
    topics[into] = _merged(parts, shares)
    gone = dict.fromkeys((part.topic for part in parts[1:]), parts[0].topic)
    sample = model.sample
    if sample:
        merged = np.where(np.isin(sample.topics, removed), into, sample.topics)
        sample = replace(sample, topics=edit.kept.searchsorted(merged))
    return with_edit(model, edit, [_redirected(topics[k], gone) for k in edit.kept], sample)


def check_discovered(model: SavedModel, positions: Iterable[int], done: str) -> None:
    """Refuse to edit away a topic that is a label, or that the user seeded."""
    if named := [model.topics[k].topic for k in positions if k < model.scorer.named]:
        raise ScaledaError(
            f"A topic that comes from labels or seed words cannot be {done}: {examples(named)}. "
            "Change the labels or the seed words, and train again."
        )


def with_edit(
    model: SavedModel, edit: Edit, topics: Sequence[Topic], sample: RowSample | None
) -> SavedModel:
    """The model after `edit`, with the `topics` and the `sample` that it then has."""
    if len(topics) < 2:
        raise ScaledaError("A model needs two or more topics, and this would leave fewer.")
    ids = {topic.topic for topic in topics}
    gone = dict.fromkeys({topic.topic for topic in model.topics} - ids)
    return model.changed(
        edits=(*model.edits, edit),
        topics=tuple(_redirected(topic, gone) for topic in topics),
        centres=None if model.centres is None else edit.origins @ model.centres,
        sample=sample,
    )


def _redirected(topic: Topic, successors: dict[str, Any]) -> Topic:
    """The topic as a duplicate of the successor of the one that it repeated, if there is one."""
    original = successors.get(topic.duplicate_of or "", topic.duplicate_of)
    return topic.model_copy(update={"duplicate_of": None if original == topic.topic else original})


def _merged(parts: Sequence[Topic], shares: Array) -> Topic:
    """One topic with the id of the first part, and the first name that the user gave to any."""
    largest = sorted(parts, key=lambda part: -part.size)
    largest = [part for part in largest if not part.is_dead] or largest
    phrases = _in_turn([part.name.split(", ") for part in largest])
    named = next((part for part in parts if part.has_users_name), None)
    written = next((part for part in largest if part.named_by), None)
    words, labels, sources = Counter[str](), Counter[str](), Counter[str]()
    for part, share in zip(parts, shares.tolist(), strict=True):
        words.update({word: share**0.5 / (4 + rank) for rank, word in enumerate(part.words)})
        labels.update({each.label: share * each.share for each in part.labels})
        sources.update(part.sources | ({} if part is parts[0] else {part.key: 1.0}))
    means = np.ma.masked_invalid(np.array([part.mean_label for part in parts], float))
    most_labels = max(len(part.labels) for part in parts) if parts[0].lineage else 0
    return Topic(
        topic=parts[0].topic,
        lineage=parts[0].lineage,
        name=named.name if named else ", ".join(phrases[:PHRASES]),
        is_renamed=bool(named and named.is_renamed),
        named_by=written.named_by if written and not named else None,
        size=sum(part.size for part in parts),
        words=[word for word, _ in words.most_common(max(len(part.words) for part in parts))],
        typical=_in_turn([part.typical for part in largest])[: len(largest[0].typical)],
        labels=[LabelShare(label=name, share=s) for name, s in labels.most_common(most_labels)],
        mean_label=np.ma.average(means, weights=shares) if means.count() else None,
        is_dead=all(part.is_dead for part in parts),
        duplicate_of=largest[0].duplicate_of if parts[0].lineage else None,
        sources=sources,
    )


def _in_turn(lists: Sequence[Sequence[_Value]]) -> list[_Value]:
    """The first value of each list, then the second of each, and so on, without repeats."""
    return [value for value in dict.fromkeys(chain(*zip_longest(*lists))) if value is not None]

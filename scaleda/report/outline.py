"""The topics that a report lists, by their size in its rows and as a tree."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from scaleda.artifact.saved_model import SavedModel
from scaleda.artifact.topic import Topic
from scaleda.evaluation.shares import Shares
from scaleda.topics.tree import Branch, topic_tree

MOST_TOPICS = 1000


@dataclass(frozen=True)
class Entry:
    """A topic, its place in the model, and its share of the report's rows with the interval."""

    topic: Topic
    number: int
    count: int
    share: float
    low: float
    high: float


def list_topics(model: SavedModel, overall: Shares) -> list[Entry]:
    """The largest topics, in order of size."""
    columns = (each.sum(0) for each in (overall.counts, overall.shares, overall.low, overall.high))
    figures = list(zip(*(column.tolist() for column in columns), strict=True))
    entries = [Entry(topic, k, *figures[k]) for k, topic in enumerate(model.topics)]
    return sorted(entries, key=lambda entry: (-entry.count, -entry.topic.size))[:MOST_TOPICS]


def resized_tree(model: SavedModel, entries: list[Entry]) -> tuple[Branch, ...]:
    """The tree of the listed topics, with the report's sizes in place of the training data's."""
    if len(numbers := sorted(entry.number for entry in entries)) < len(model.topics):
        topics = tuple(model.topics[k] for k in numbers)
        centres = None if model.centres is None else model.centres[numbers]
        model = replace(model, topics=topics, centres=centres, sample=None)
    return _resized(topic_tree(model), {entry.topic.topic: entry.share for entry in entries})


def _resized(branches: Sequence[Branch], sizes: dict[str, float]) -> tuple[Branch, ...]:
    resized = []
    for branch in branches:
        children = _resized(branch.children, sizes)
        size = (
            sum(child.size for child in children) if branch.topic is None else sizes[branch.topic]
        )
        resized.append(replace(branch, size=size, children=children))
    return tuple(sorted(resized, key=lambda branch: -branch.size))


def neighbours(branches: Sequence[Branch]) -> dict[str, list[str]]:
    """By a topic's id, the ids of the others on its branch."""
    found = dict[str, list[str]]()
    for branch in branches:
        leaves = [child.topic for child in branch.children if child.topic is not None]
        found |= {leaf: [other for other in leaves if other != leaf] for leaf in leaves}
        found |= neighbours(branch.children)
    return found

"""Arranging a model's topics under broader ones, in a few levels that can be read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from scaleda.arrays.dense import Array
from scaleda.artifact.saved_model import SavedModel
from scaleda.artifact.topic import Topic
from scaleda.topics.similarity import topic_similarities

_FEW = 7  # so many topics can be read at a glance, and need no level between them and their parent
_LEVELS = 3  # with the topics themselves
_UNRELATED = 0.99  # a cosine distance at which topics share no branch, however many that leaves
_NAMED_CHILDREN = 3


@dataclass(frozen=True)
class Branch:
    """A topic, or a broader subject with the topics or branches under it, the largest first."""

    name: str
    size: float  # its share of the training items
    topic: str | None = None  # the id of a topic; None for a broader subject
    children: tuple["Branch", ...] = ()

    def public(self) -> dict[str, Any]:
        """The branch as `scaleda topics --tree --json` shows it."""
        return vars(self) | {"children": [child.public() for child in self.children]}


def topic_tree(model: SavedModel) -> tuple[Branch, ...]:
    """The top level of the tree, the largest first. Every topic is a leaf exactly once.

    A topic that is like no other stands at the top level itself. The parents of a taxonomy are
    taken as they are.
    """
    if model.parents is not None:
        return _by_parent(model.topics)
    distances = 1 - topic_similarities(model)
    return _branches(model.topics, distances, np.arange(len(model.topics)), _LEVELS)


def _by_parent(topics: Sequence[Topic]) -> tuple[Branch, ...]:
    families: dict[str, list[Branch]] = {}
    for topic in sorted(topics, key=lambda topic: -topic.size):
        leaf = Branch(topic.name, topic.size, topic.topic)
        families.setdefault(topic.parent or topic.topic, []).append(leaf)
    branches = (
        leaves[0]
        if [leaf.topic for leaf in leaves] == [parent]
        else Branch(parent, sum(leaf.size for leaf in leaves), None, tuple(leaves))
        for parent, leaves in families.items()
    )
    return tuple(sorted(branches, key=lambda branch: -branch.size))


def _branches(
    topics: Sequence[Topic], distances: Array, members: Array, levels: int
) -> tuple[Branch, ...]:
    is_last = levels == 1 or len(members) <= (2 if levels == _LEVELS else _FEW)
    clusters = np.arange(len(members)) if is_last else _cluster(distances[members][:, members])
    if len(set(clusters)) == 1:
        clusters = np.arange(len(members))
    branches = []
    for inside in (members[clusters == cluster] for cluster in np.unique(clusters)):
        if len(inside) == 1:
            topic = topics[inside[0]]
            branches.append(Branch(topic.name, topic.size, topic.topic))
            continue
        largest = sorted((topics[k] for k in inside), key=lambda topic: -topic.size)
        children = _branches(topics, distances, inside, levels - 1)
        branches.append(Branch(_name(largest), sum(t.size for t in largest), None, children))
    return tuple(sorted(branches, key=lambda branch: -branch.size))


def _cluster(distances: Array) -> Array:
    """Each topic's cluster, by average linkage. There are more clusters than topics in each."""
    merges = linkage(squareform(distances.clip(0), checks=False), "average")
    wanted = min(math.ceil(1.5 * math.sqrt(len(distances))), len(distances) - 1)
    height = min(merges[len(distances) - wanted - 1, 2], _UNRELATED)
    return np.asarray(fcluster(merges, height, "distance"))


def _name(largest: Sequence[Topic]) -> str:
    """The first phrase of the name of each of the largest topics."""
    phrases = dict.fromkeys(topic.name.partition(", ")[0] for topic in largest)
    return " / ".join(list(phrases)[:_NAMED_CHILDREN])

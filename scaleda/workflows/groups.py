"""`scaleda groups`: the groups that write most about a topic, or that are most like another."""

from typing import Any

import numpy as np

from scaleda.errors import ScaledaError
from scaleda.evaluation.group_mixes import GroupMixes
from scaleda.workflows.scored_topics import ScoredTopics, read_scores


def find_groups(
    scores: str, topic: str | None, like: str | None, count: int
) -> list[dict[str, Any]]:
    """At most `count` groups in a folder of scores or of nights, the best first."""
    if (topic is None) == (like is None):
        raise ScaledaError("Give either --topic TOPIC or --like GROUP.")
    folders, parts = read_scores(scores)
    topics = ScoredTopics.of_folders(folders)
    mixes = GroupMixes.of(list(zip(parts, topics.numbers, strict=True)), len(topics.ids))
    if topic is not None:
        figure, values = "share_at_least", mixes.least_shares(topics.find(topic))
    else:
        figure, values = "similarity", mixes.similarities(own := mixes.position(str(like)))
        values[own] = 0
    found = []
    for group in np.argsort(-values, kind="stable")[
        : min(count, np.count_nonzero(values))
    ].tolist():
        counts, rows = mixes.counts[[group]].toarray()[0], int(mixes.rows[group])
        shown = counts.argmax() if topic is None else topics.find(topic)
        found.append(
            {
                "group_id": mixes.ids[group].as_py(),
                figure: round(float(values[group]), 4),
                "rows": rows,
                "topic": topics.ids[shown],
                "name": topics.names[shown],
                "count": int(counts[shown]),
                "share": round(float(counts[shown] / rows), 4),
            }
        )
    return found

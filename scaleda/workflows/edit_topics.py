"""`scaleda topics merge`, `split` and `drop`: a new model from an old one, with no training."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from scaleda.artifact.saved_model import SavedModel
from scaleda.artifact.topic import TopicChange
from scaleda.errors import ScaledaError
from scaleda.topics.editing import drop_topics, merge_topics
from scaleda.topics.splitting import split_topics
from scaleda.workflows.examples import Rows, sample_to_split
from scaleda.workflows.models import LoadedModel

Action = Literal["merge", "split", "drop"]


def edit_topics(
    loaded: LoadedModel, action: Action, ids: Sequence[str], rows: Rows = None
) -> SavedModel:
    """The edited model, whose manifest lists what changed. A split prefers these `rows`."""
    old = loaded.model
    if not ids:
        raise ScaledaError(f"Name the topics to {action}, by ids such as {old.topics[-1].topic}.")
    old.scorer.move_to("cpu")
    if action == "split":
        first = max(old.manifest.next_topic, _issued(loaded))
        new = split_topics(old, ids, first, sample_to_split(old, rows))
    else:
        new = (merge_topics if action == "merge" else drop_topics)(old, ids)
    before = {topic.topic: topic for topic in old.topics}
    after = {topic.topic: topic for topic in new.topics}
    changes = tuple(
        TopicChange(
            topic=key,
            name=topic.name,
            size_before=before[key].size if key in before else None,
            size=after[key].size if key in after else None,
        )
        for key, topic in (before | after).items()
    )
    facts = {"parent": loaded.name, "changes": changes}
    return replace(new, manifest=new.manifest.model_copy(update=facts))


def _issued(loaded: LoadedModel) -> int:
    """The first topic number that no version of a registered model has used."""
    if not loaded.registered:
        return 0
    from scaleda.integrations.mlflow.topic_tags import next_topic

    return next_topic(loaded.registered.name)

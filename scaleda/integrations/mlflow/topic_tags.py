"""What holds for a topic in every version of a registered model, as tags of that model."""

import json

from scaleda.artifact.topic import Description
from scaleda.integrations.mlflow import store
from scaleda.integrations.mlflow.tags import get_tag, set_tag, tags_under
from scaleda.integrations.mlflow.versions import NEXT_TOPIC, find_model
from scaleda.records import fingerprint

_NAME, _DESCRIPTION = "scaleda.topic.", "scaleda.description."


def _read(name: str, prefix: str) -> dict[str, str]:
    with store.connect() as client:
        return tags_under(prefix, client.get_registered_model(name).tags)


def _write(name: str, key: str, value: str) -> None:
    with store.connect() as client:
        set_tag(client, name, None, key, value)


def topic_names(name: str) -> dict[str, str]:
    """The names that users gave to topics, by `Topic.key`."""
    return dict(map(json.loads, _read(name, _NAME).values()))


def name_topic(name: str, key: str, title: str) -> None:
    """Store a topic's name. MLflow limits the characters of a tag's key, so that is a hash."""
    _write(name, _NAME + fingerprint(key), json.dumps([key, title], ensure_ascii=False))


def descriptions(name: str) -> dict[str, Description]:
    """What language models wrote of topics, by `Topic.subject`."""
    return {key: Description.model_validate_json(v) for key, v in _read(name, _DESCRIPTION).items()}


def describe_topic(name: str, subject: str, description: Description) -> None:
    """Store a topic's description."""
    _write(name, _DESCRIPTION + subject, description.model_dump_json())


def next_topic(name: str) -> int:
    """A topic number that no version of this model has used, not even one that was rolled back."""
    with store.connect() as client:
        found = find_model(client, name)
        return int(get_tag(found.tags, NEXT_TOPIC) or 0) if found else 0

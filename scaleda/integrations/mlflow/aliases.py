"""A registered model's champion, its earlier champions, and the names of its topics.

Aliases alone decide what is served, so one that is moved by hand in MLflow's UI counts equally.
"""

import json
from typing import Any

import mlflow

from scaleda.artifact.topic import Description
from scaleda.errors import ScaledaError
from scaleda.integrations.mlflow import store
from scaleda.integrations.mlflow.versions import CHALLENGER, CHAMPION, NEXT_TOPIC, Version
from scaleda.records import fingerprint

_CHAMPIONS, _NAME, _DESCRIPTION = "scaleda.champions", "scaleda.topic.", "scaleda.description."
_LONGEST_HISTORY = 100


def _state(client: mlflow.MlflowClient, name: str) -> tuple[dict[str, str], list[str]]:
    """The aliases, and the champions that scaleda has seen, ending with the present one."""
    model = client.get_registered_model(name)
    aliases = {alias: str(number) for alias, number in model.aliases.items()}
    history = model.tags.get(_CHAMPIONS, "").split()
    if CHAMPION in aliases and history[-1:] != [aliases[CHAMPION]]:
        history.append(aliases[CHAMPION])
    return aliases, history


def _write(client: mlflow.MlflowClient, name: str, history: list[str]) -> None:
    client.set_registered_model_tag(name, _CHAMPIONS, " ".join(history[-_LONGEST_HISTORY:]))


def record_champion(name: str) -> None:
    """Remember the present champion, so that a rollback can return to it."""
    with store.connect() as client:
        _write(client, name, _state(client, name)[1])


def champion(name: str) -> Version | None:
    """The version that has the alias `@champion`, if any has."""
    with store.connect() as client:
        number = _state(client, name)[0].get(CHAMPION)
    return Version(name, number, CHAMPION) if number else None


def set_champion(version: Version, instead_of: Version | None) -> None:
    """Move `@champion` to `version`, unless someone has moved it away from `instead_of`."""
    with store.connect() as client:
        aliases, history = _state(client, version.name)
        if aliases.get(CHAMPION) != (instead_of.number if instead_of else None):
            raise ScaledaError(
                f"The champion of {version.name} changed during the comparison. Run it again."
            )
        _write(client, version.name, history)
        client.set_registered_model_alias(version.name, CHAMPION, version.number)
        _write(client, version.name, [*history, version.number])
        if aliases.get(CHALLENGER) == version.number:
            client.delete_registered_model_alias(version.name, CHALLENGER)


def roll_back(name: str) -> tuple[Version, Version]:
    """Return to the champion before the present one. Gives both, the present one first."""
    with store.connect() as client:
        *earlier, present = _state(client, name)[1] or [""]
        living = {str(v.version) for v in client.search_model_versions(f"name = '{name}'")}
        earlier = [number for number in earlier if number in living and number != present]
        if not earlier:
            raise ScaledaError(
                f"{name} has no earlier champion. Choose one with: "
                f"scaleda promote {name} --version V --force"
            )
        client.set_registered_model_alias(name, CHAMPION, earlier[-1])
        _write(client, name, earlier)
    return Version(name, present), Version(name, earlier[-1], CHAMPION)


def record(version: Version, comparison: dict[str, Any]) -> None:
    """Keep the figures of a promotion as tags of the challenger's version."""
    with store.connect() as client:
        for key, value in comparison.items():
            text = value if isinstance(value, str) else json.dumps(value)
            client.set_model_version_tag(version.name, version.number, f"promotion.{key}", text)


def topic_names(name: str) -> dict[str, str]:
    """The names that users gave to topics, by `Topic.key`, so that they hold for every version."""
    with store.connect() as client:
        tags = client.get_registered_model(name).tags
    return dict(json.loads(value) for key, value in tags.items() if key.startswith(_NAME))


def name_topic(name: str, key: str, title: str) -> None:
    """Store a topic's name as a tag. MLflow limits the characters of a tag's key, so that is a
    hash.
    """
    with store.connect() as client:
        client.set_registered_model_tag(name, _NAME + fingerprint(key), json.dumps([key, title]))


def descriptions(name: str) -> dict[str, Description]:
    """What language models wrote of topics, by `Topic.subject`, for every version that has it."""
    with store.connect() as client:
        tags = client.get_registered_model(name).tags
    return {
        key.removeprefix(_DESCRIPTION): Description.model_validate_json(value)
        for key, value in tags.items()
        if key.startswith(_DESCRIPTION)
    }


def describe_topic(name: str, subject: str, description: Description) -> None:
    """Store a topic's description as a tag."""
    with store.connect() as client:
        client.set_registered_model_tag(name, _DESCRIPTION + subject, description.model_dump_json())


def next_topic(name: str) -> int:
    """A topic number that no version of this model has used, not even one that was rolled back."""
    with store.connect() as client:
        found = client.search_registered_models(f"name = '{name}'")
    return int(found[0].tags.get(NEXT_TOPIC, 0)) if found else 0

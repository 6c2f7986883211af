"""A registered model's champion, and its earlier champions.

Aliases alone decide what is served, so one that is moved by hand in MLflow's UI counts equally.
"""

import mlflow

from scaleda.errors import ScaledaError
from scaleda.integrations.mlflow import store
from scaleda.integrations.mlflow.versions import CHALLENGER, CHAMPION, Version, list_versions

_CHAMPIONS = "scaleda.champions"
_LONGEST_HISTORY = 100


def _state(client: mlflow.MlflowClient, name: str) -> tuple[dict[str, str], list[str]]:
    """The aliases, and the champions that scaleda has seen, ending with the present one."""
    model = client.get_registered_model(name)
    aliases = {alias: str(number) for alias, number in model.aliases.items()}
    history = model.tags.get(store.tag_key(_CHAMPIONS), "").split()
    if CHAMPION in aliases and history[-1:] != [aliases[CHAMPION]]:
        history.append(aliases[CHAMPION])
    return aliases, history


def _write(client: mlflow.MlflowClient, name: str, history: list[str]) -> None:
    client.set_registered_model_tag(
        name, store.tag_key(_CHAMPIONS), " ".join(history[-_LONGEST_HISTORY:])
    )


def record_champion(name: str) -> None:
    """Remember the present champion, so that a rollback can return to it."""
    with store.connect() as client:
        _write(client, name, _state(client, name)[1])


def champion(name: str) -> Version | None:
    """The version that has the alias `@champion`, if any has."""
    with store.connect() as client:
        number = _state(client, name)[0].get(CHAMPION)
    return Version(name, number, CHAMPION) if number else None


def promoted_already(name: str) -> Version | None:
    """The champion, if it has replaced another and there is no challenger left."""
    with store.connect() as client:
        aliases, history = _state(client, name)
    is_done = CHAMPION in aliases and CHALLENGER not in aliases and len(history) > 1
    return Version(name, aliases[CHAMPION], CHAMPION) if is_done else None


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
        living = {str(v.version) for v in list_versions(client, name)}
        earlier = [number for number in earlier if number in living and number != present]
        if not earlier:
            raise ScaledaError(
                f"{name} has no earlier champion. Choose one with: "
                f"scaleda promote {name} --version V --force"
            )
        client.set_registered_model_alias(name, CHAMPION, earlier[-1])
        _write(client, name, earlier)
    return Version(name, present), Version(name, earlier[-1], CHAMPION)

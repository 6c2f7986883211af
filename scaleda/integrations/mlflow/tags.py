"""Tags as the registry takes them, within `store.connect`.

Unity Catalog refuses dots in a key, values of over 256 characters, and spaces around a value. A
longer value goes on in further tags, with a mark on both sides of each cut.
"""

import mlflow

from scaleda.integrations.mlflow.store import is_unity_catalog

_PIECE, _CUT, _MORE = 250, "...", "_more"


def _key(key: str) -> str:
    return key.replace(".", "_") if is_unity_catalog() else key


def set_tag(
    client: mlflow.MlflowClient, name: str, version: str | None, key: str, value: str
) -> None:
    """Set a tag of a version or, if that is None, of the registered model."""
    key, value = _key(key), value.strip()
    if is_unity_catalog() and len(value) > _PIECE + 2 * len(_CUT):
        set_tag(client, name, version, key + _MORE, _CUT + value[_PIECE:])
        value = value[:_PIECE] + _CUT
    if version is None:
        client.set_registered_model_tag(name, key, value)
    else:
        client.set_model_version_tag(name, version, key, value)


def get_tag(tags: dict[str, str], key: str) -> str:
    """The whole value of a tag; empty if there is none."""
    value = tags.get(key := _key(key), "")
    if value.endswith(_CUT) and key + _MORE in tags:
        return value.removesuffix(_CUT) + get_tag(tags, key + _MORE).removeprefix(_CUT)
    return value


def tags_under(prefix: str, tags: dict[str, str]) -> dict[str, str]:
    """The tags whose keys start with `prefix`, by the rest of their keys."""
    keys = (key for key in tags if key.startswith(_key(prefix)) and not key.endswith(_MORE))
    return {key[len(prefix) :]: get_tag(tags, key) for key in keys}

"""A command's MODEL: a folder, or a version in the registry."""

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING

from scaleda.artifact.saved_model import SavedModel
from scaleda.errors import ScaledaError, suggest
from scaleda.storage import home
from scaleda.storage.lease import Lease
from scaleda.storage.location import Location

if TYPE_CHECKING:
    from scaleda.integrations.mlflow.versions import Version

_NAMES = "names.json"  # the one file of a model's folder that changes


@dataclass(frozen=True)
class LoadedModel:
    """A model, and where it was loaded from."""

    model: SavedModel
    name: str  # the folder, or models:/NAME/VERSION even if an alias was given
    registered: "Version | None" = None

    @property
    def version(self) -> str | None:
        """Its number in the registry, if it came from there."""
        return self.registered.number if self.registered else None


def open_model(reference: str, trust_code: bool = False) -> LoadedModel:
    """Load a folder or a `models:/` reference, with the names that users gave to its topics."""
    if not reference.startswith("models:"):
        folder = Location.of(home.input_path(reference))
        return LoadedModel(SavedModel.load(folder, trust_code).renamed(_names(folder)), str(folder))
    from scaleda.integrations.mlflow import aliases, versions

    version = versions.resolve(reference)
    with versions.fetch(version) as folder:
        model = SavedModel.load(folder, trust_code)
    return LoadedModel(model.renamed(aliases.topic_names(version.name)), version.uri, version)


def rename_topic(reference: str, topic: str, name: str, trust_code: bool = False) -> None:
    """Give a topic a name, which is stored in the model's folder or in the registry."""
    loaded = open_model(reference, trust_code)
    keys = {known.topic: known.key for known in loaded.model.topics}
    if topic not in keys:
        raise ScaledaError(f"{loaded.name} has no topic {topic!r}. {suggest(topic, keys)}")
    if not name.strip():
        raise ScaledaError("A topic's name cannot be blank.")
    if loaded.registered:
        from scaleda.integrations.mlflow import aliases

        aliases.name_topic(loaded.registered.name, keys[topic], name.strip())
    else:
        folder = Location.of(home.input_path(reference))
        with Lease(folder):
            names = _names(folder) | {keys[topic]: name.strip()}
            (folder / _NAMES).write(json.dumps(names, indent=1, ensure_ascii=False).encode())


def _names(folder: Location) -> dict[str, str]:
    try:
        return dict(json.loads((folder / _NAMES).read())) if (folder / _NAMES).exists() else {}
    except (ValueError, TypeError) as error:
        raise ScaledaError(f"{folder / _NAMES} is damaged: {error}") from None

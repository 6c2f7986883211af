"""A command's MODEL: a folder, or a version in the registry."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pydantic import TypeAdapter

from scaleda.artifact.saved_model import SavedModel
from scaleda.artifact.topic import Description, Topic
from scaleda.errors import ScaledaError
from scaleda.storage import home
from scaleda.storage.json_file import JsonFile
from scaleda.storage.lease import Lease
from scaleda.storage.location import Location

if TYPE_CHECKING:
    from scaleda.integrations.mlflow.versions import Version


_NAMES = JsonFile("names.json", TypeAdapter(dict[str, str]))
_DESCRIPTIONS = JsonFile("descriptions.json", TypeAdapter(dict[str, Description]))


@dataclass(frozen=True)
class LoadedModel:
    """A model, and where it was loaded from."""

    model: SavedModel
    name: str  # the folder, or models:/NAME/VERSION even if an alias was given
    registered: "Version | None" = None
    folder: Location | None = None

    @property
    def version(self) -> str | None:
        """Its number in the registry, if it came from there."""
        return self.registered.number if self.registered else None


def open_model(reference: str, trust_code: bool = False) -> LoadedModel:
    """Load a folder or a `models:/` reference, with the names that its topics were given since."""
    if not reference.startswith("models:"):
        folder = Location.of(home.input_path(reference))
        model = SavedModel.load(folder, trust_code).renamed(_NAMES.read(folder))
        return LoadedModel(model.described(_DESCRIPTIONS.read(folder)), str(folder), None, folder)
    from scaleda.integrations.mlflow import topic_tags, versions

    version = versions.resolve(reference)
    with versions.fetch(version) as folder:
        model = SavedModel.load(folder, trust_code).renamed(topic_tags.topic_names(version.name))
    return LoadedModel(model.described(topic_tags.descriptions(version.name)), version.uri, version)


def rename_topic(reference: str, topic: str, name: str, trust_code: bool = False) -> None:
    """Give a topic a name, which is stored in the model's folder or in the registry."""
    loaded = open_model(reference, trust_code)
    key, name = checked_name(loaded.model, topic, name)
    if loaded.registered:
        from scaleda.integrations.mlflow import topic_tags

        topic_tags.name_topic(loaded.registered.name, key, name)
    elif loaded.folder:
        with Lease(loaded.folder):
            _NAMES.update(loaded.folder, {key: name})


def checked_name(model: SavedModel, topic: str, name: str) -> tuple[str, str]:
    """The key of the topic with this id, and its new name. A blank name is refused."""
    key = model.topics[model.position(topic)].key
    if not name.strip():
        raise ScaledaError("A topic's name cannot be blank.")
    return key, name.strip()


def store_description(loaded: LoadedModel, topic: Topic, description: Description) -> None:
    """Keep what a language model wrote of a topic, in the model's folder or in the registry."""
    if loaded.registered:
        from scaleda.integrations.mlflow import topic_tags

        topic_tags.describe_topic(loaded.registered.name, topic.subject, description)
    elif loaded.folder:
        with Lease(loaded.folder):
            _DESCRIPTIONS.update(loaded.folder, {topic.subject: description})


def check_name(name: str) -> None:
    """Refuse a name that could not stand in `models:/NAME@ALIAS`."""
    if not name.strip() or set(name) & set("/:@'\""):
        raise ScaledaError("A registered model needs a name without / : @ or quotes.")

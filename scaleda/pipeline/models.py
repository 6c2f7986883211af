"""A command's MODEL: a folder, or a version in the registry."""

from dataclasses import dataclass

from scaleda.data import home
from scaleda.data.storage import Location
from scaleda.scoring.saved import SavedModel


@dataclass(frozen=True)
class Opened:
    model: SavedModel
    name: str  # the folder, or models:/NAME/VERSION even if an alias was given
    version: str | None = None


def open_model(reference: str, trust_code: bool = False) -> Opened:
    if not reference.startswith("models:"):
        folder = Location.of(home.source(reference))
        return Opened(SavedModel.load(folder, trust_code), str(folder))
    from scaleda.registry import versions

    version = versions.resolve(reference)
    with versions.fetch(version) as folder:
        return Opened(SavedModel.load(folder, trust_code), version.uri, version.number)

"""Recognising a training that has already registered its model, so that a retry adds no version."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from scaleda.artifact.manifest import ModelManifest
from scaleda.artifact.saved_model import SavedModel
from scaleda.storage.location import Location
from scaleda.storage.manifest import damaged_files
from scaleda.storage.output import OutputFolder
from scaleda.workflows.models import LoadedModel, open_model

if TYPE_CHECKING:
    from scaleda.integrations.mlflow.versions import Version


@dataclass(frozen=True)
class Origin:
    """What a version is made from: a hash of the data and settings, and any parent or teacher."""

    recipe: str
    source: LoadedModel | None

    @property
    def tags(self) -> dict[str, str]:
        """What the registry keeps of it."""
        source = self.source.model.fingerprint if self.source else "none"
        return {"recipe": self.recipe, "source": source}

    def version_in(self, name: str) -> "Version | None":
        """The version that has this origin. After a promotion, the source's alias may name it."""
        from scaleda.integrations.mlflow.versions import latest_origins

        origins = latest_origins(name)
        same_recipe = [v.uri for v, tags in origins.items() if tags.get("recipe") == self.recipe]
        given = self.source.registered if self.source else None
        if given and given.alias and given.uri in same_recipe:
            return given
        return next(
            (version for version, tags in origins.items() if self.tags.items() <= tags.items()),
            None,
        )


def restore(version: "Version", out: Location | None, request: str, trust_code: bool) -> SavedModel:
    """A version's model, which is also saved in `out` unless that holds it."""
    model = open_model(version.uri, trust_code).model
    stored = ModelManifest.read(out).checksums if out and ModelManifest.is_at(out) else None
    if out and (stored != model.manifest.checksums or damaged_files(out)):
        with OutputFolder.claim(out, ModelManifest, request, overwrite=False) as output:
            model.save(output)
    return model

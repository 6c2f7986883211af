"""A registry that keeps the documented rules of Databricks' Unity Catalog, on top of SQLite."""

import re

from mlflow.entities.model_registry.model_version_search import ModelVersionSearch
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.entities import PagedList
from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore


def _require(is_met, rule):
    if not is_met:
        raise MlflowException(rule, error_code=1000)


def _check_tags(new, present=()):
    for tag in new:
        _require(not set(tag.key) & set(".,-=/:"), f"Tag name {tag.key} has reserved characters")
        _require(len(str(tag.value)) <= 256, "The tag's value is too long")
        _require(str(tag.value) == str(tag.value).strip(), "The value has spaces around it")
    _require(len({*present, *(tag.key for tag in new)}) <= 50, "Too many tags")


class UnityCatalog(SqlAlchemyStore):
    def create_registered_model(self, name, *rest):
        _require(name.count(".") == 2, "A model's name is catalog.schema.model")
        return super().create_registered_model(name, *rest)

    def search_registered_models(self, filter_string=None, *rest, **more):
        _require(not filter_string, "Argument 'filter_string' is unsupported")
        return super().search_registered_models(None, *rest, **more)

    def search_model_versions(self, filter_string=None, max_results=None, order_by=None, *rest):
        _require(re.fullmatch(r"name ?= ?'[^']+'", filter_string), "Only name = '...' is a filter")
        _require(not order_by, "Argument 'order_by' is unsupported")
        page = super().search_model_versions(filter_string, 1, None, *rest)  # of any length
        bare = [ModelVersionSearch(v.name, v.version, 0, run_id=v.run_id) for v in page]
        return PagedList(bare, page.token)

    def create_model_version(self, name, source, run_id=None, tags=None, *rest, **more):
        _check_tags(tags or [])
        return super().create_model_version(name, source, run_id, tags, *rest, **more)

    def set_registered_model_tag(self, name, tag):
        _check_tags([tag], self.get_registered_model(name).tags)
        super().set_registered_model_tag(name, tag)

    def set_model_version_tag(self, name, version, tag):
        _check_tags([tag], self.get_model_version(name, version).tags)
        super().set_model_version_tag(name, version, tag)

    def get_model_version_download_uri(self, name, version):
        return "/storage/that/needs/credentials"

    def lend(self, artifact_uri, **uris):
        """Stands for the repository that reads a version with temporary credentials."""
        _, name, version = artifact_uri.split("/")
        storage = get_artifact_repository(super().get_model_version_download_uri(name, version))
        storage.model_name, storage.model_version = name, version
        return storage


def install(patch, database):
    """Make it the registry, beside the SQLite `database` that tracks runs."""
    registry = UnityCatalog(database)
    patch.setenv("MLFLOW_TRACKING_URI", database)
    patch.setenv("MLFLOW_REGISTRY_URI", "databricks-uc")
    patch.setattr("mlflow.tracking._model_registry.utils._get_store", lambda *uris: registry)
    repository = "mlflow.store.artifact.models_artifact_repo.UnityCatalogModelsArtifactRepository"
    patch.setattr(repository, type("Lender", (), {"__new__": lambda cls, **k: registry.lend(**k)}))

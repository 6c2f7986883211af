"""Commands that are retried, and aliases that people move in MLflow's UI, in any order."""

import json
import threading
import uuid

import pytest

from scaleda.estimators.base import saved_model
from scaleda.integrations.mlflow import store, versions
from scaleda.integrations.mlflow.runs import Run
from tests.integrations import unity_catalog

pytestmark = pytest.mark.engines


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    return f"sqlite:///{tmp_path_factory.mktemp('store')}/mlflow.db"


@pytest.fixture(scope="module")
def server(database, tmp_path_factory):
    """MLflow's own tracking server, in a thread."""
    from mlflow.server import app, handlers
    from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore as RegistryStore
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
    from werkzeug.serving import make_server

    with pytest.MonkeyPatch.context() as patch:
        files = str(tmp_path_factory.mktemp("files"))
        patch.setattr(handlers, "_tracking_store", SqlAlchemyStore(database, files))
        patch.setattr(handlers, "_model_registry_store", RegistryStore(database))
        running = make_server("127.0.0.1", 0, app, threaded=True)
        threading.Thread(target=running.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{running.port}"
        running.shutdown()


@pytest.fixture(scope="module")
def logged(database, tweet_model, tmp_path_factory):
    """Where the files of a registered model lie."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", database)
        patch.setenv("SCALEDA_HOME", str(tmp_path_factory.mktemp("home")))
        versions.register(saved_model(tweet_model), "first", Run("first").id, {})
        with store.connect() as client:
            return client.get_model_version("first", "1")


class Registry:
    """A model with four versions, of which 1 is the champion and 2 the challenger."""

    def __init__(self, cli, logged):
        self.cli, self.name = cli, f"main.text.m{uuid.uuid4().hex}"
        with store.connect() as client:
            client.create_registered_model(self.name)
            for _ in range(4):
                client.create_model_version(
                    self.name,
                    logged.source,
                    logged.run_id,
                    model_id=logged.source.rpartition("/")[2],
                )
        self.in_the_ui(1)
        self.in_the_ui(2, "challenger")
        self.run("rollback", status=2)  # which finds the first champion, as a registration does

    def run(self, command, *more, status=0):
        return self.cli(command, self.name, *more, status=status)

    def in_the_ui(self, number, alias="champion"):
        with store.connect() as client:
            client.set_registered_model_alias(self.name, alias, str(number))

    @property
    def state(self):
        """The champion, and the versions that are tagged as rolled back."""
        with store.connect() as client:
            tagged = [
                n
                for n in (1, 2, 3, 4)
                if "rolled_back" in client.get_model_version(self.name, str(n)).tags
            ]
        return int(versions.resolve(f"models:/{self.name}@champion").number), tagged


@pytest.fixture(params=["database", "server"])
def registry(request, cli, logged, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", request.getfixturevalue(request.param))
    return Registry(cli, logged)


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_withdrawn_version_returns_only_when_it_is_named(by_hand, registry):
    registry.in_the_ui(2)
    if by_hand:
        assert "Already done" in registry.run("promote", "--force").err
        registry.in_the_ui(1)
    else:
        registry.run("rollback")
    assert "--version" in registry.run("promote", "--force", status=2).err
    assert registry.state == (1, [2])
    registry.run("promote", "--version", 2, "--force")
    assert registry.state == (2, [])


@pytest.mark.parametrize("back_to", [1, 2])
def test_a_rollback_after_one_by_hand_never_goes_forward(back_to, registry):
    registry.run("promote", "--version", 3, "--force")
    registry.in_the_ui(back_to)
    assert "Already done" in registry.run("rollback").err
    assert registry.state == (back_to, [3])


def test_a_rollback_is_safe_to_repeat_and_goes_further_on_request(registry):
    for number in (2, 3):
        registry.run("promote", "--version", number, "--force")
    for _ in range(2):
        assert registry.run("rollback").out == f"models:/{registry.name}/2\n"
        assert registry.state == (2, [3])
    for _ in range(2):
        registry.run("rollback", "--to", 1)
        assert registry.state == (1, [2, 3])
    registry.in_the_ui(4, "challenger")
    registry.run("promote", "--force")
    registry.run("rollback")
    assert registry.state == (1, [2, 3, 4])
    registry.in_the_ui(3)
    registry.run("promote", "--version", 3, "--force")
    assert registry.state == (3, [2, 4])
    events = json.loads(registry.run("history", "--json").out)["events"]
    assert [e["version"] for e in events if e["event"] == "rolled back"] == [3, 2, 4]


def test_what_is_missing_gets_a_plain_message(registry, cli):
    for reference, message in {
        f"{registry.name}@best": "has no @best; its aliases are: @challenger, @champion",
        f"{registry.name}/9": "There is no models:/",
        "nothing@champion": "No model is registered as 'nothing'",
    }.items():
        assert message in cli("topics", f"models:/{reference}", status=2).err
    assert "There is no models:/" in registry.run("rollback", "--to", 9, status=2).err


def test_long_values_fit_into_unity_catalogs_tags(cli, logged, database, monkeypatch):
    unity_catalog.install(monkeypatch, database)
    model, name = f"models:/{Registry(cli, logged).name}/1", "Бейсбол ... " * 60 + "и всё"
    for each in (name, name[:300] + "...", "short"):
        cli("topics", "rename", model, "baseball", each)
        assert json.loads(cli("topics", model, "--json").out)[0]["name"] == each

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import scaleda
from scaleda.cli import main
from scaleda.estimators.base import saved_model
from scaleda.integrations.mlflow import store, versions
from tests.corpora import CORPORA, OTHER_COLUMNS, reviews, tweets, with_other_columns
from tests.stored.pin import PINNED, new_rows
from tests.support import ROOT, assert_same_scores, flags, write

pytestmark = pytest.mark.engines
COLUMNS = flags(text="text", group="author", id="id", label="topic")
SWAP = {"space": "cooking", "cooking": "space"}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A store with two versions of `topics`. The second swaps two labels."""
    home = tmp_path_factory.mktemp("registry")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SCALEDA_HOME", str(home))
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        for number, swap in enumerate([{}, SWAP], 1):
            tweets().to_pandas().replace({"topic": swap}).to_parquet(home / f"{number}.parquet")
            with pytest.raises(SystemExit, match="0"):
                main(
                    [
                        "train",
                        "logistic-lda",
                        f"{home}/{number}.parquet",
                        *COLUMNS,
                        "validation=0.2",
                        "--register",
                        "topics",
                    ]
                )
    return home


@pytest.fixture(autouse=True)
def _in_the_store(home, monkeypatch, _own_home):
    monkeypatch.setenv("SCALEDA_HOME", str(home))


def load_pyfunc(uri, **options):
    import mlflow

    with store.connect():
        return mlflow.pyfunc.load_model(uri, **options)


def test_the_first_version_is_champion_and_the_next_challenger():
    assert [versions.resolve(f"models:/topics@{a}").number for a in ("champion", "challenger")] == [
        "1",
        "2",
    ]


def test_a_run_has_settings_curves_and_the_datasets_fingerprint():
    manifest = saved_model("models:/topics/1").manifest
    with store.connect() as client:
        run = client.get_run(client.get_model_version("topics", "1").run_id)
        curve = client.get_metric_history(run.info.run_id, "validation_accuracy")
    assert run.info.status == "FINISHED"
    assert (run.data.params["holdout"], run.data.params["alpha"]) == (
        "True",
        str(manifest.settings["alpha"]),
    )
    assert run.inputs.dataset_inputs[0].dataset.digest == manifest.dataset
    assert [point.value for point in curve] == [
        epoch["validation_accuracy"] for epoch in manifest.history
    ]


def test_a_run_records_its_tuning_and_baselines(cli, tmp_path):
    rows = write(reviews(80), tmp_path / "rows.parquet")
    cli("train", "auto", rows, *flags(text="text", label="tags"), "--register", "tuned")
    model = scaleda.load("models:/tuned/1")
    with store.connect() as client:
        run = client.get_run(client.get_model_version("tuned", "1").run_id)
        files = [file.path for file in client.list_artifacts(run.info.run_id)]
    assert "tuning.json" in files
    assert {key: str(v) for key, v in model.best_params_.items()}.items() <= run.data.params.items()
    assert run.data.metrics["linear_micro_f1"] == model.validation_["linear"]["micro_f1"]
    assert {"candidate_0_score", "candidate_2_score"} <= run.data.metrics.keys()
    served = load_pyfunc("models:/tuned/1").predict(new := reviews(3, seed=1).to_pandas())
    assert list(map(list, served.group_label)) == list(map(list, model.predict(new)))


def test_two_versions_in_one_process_give_their_own_answers():
    rows = pa.table({"text": ["orbit rocket"], "author": ["a"]}).to_pandas()
    uris = ["models:/topics@champion", "models:/topics/2"]
    for models in ([scaleda.load(uri) for uri in uris], [load_pyfunc(uri) for uri in uris]):
        answers = [model.predict(rows) for model in models]
        assert [getattr(answer, "topic", answer)[0] for answer in answers] == ["space", "cooking"]


def test_the_pyfunc_scores_raw_rows_in_order_from_its_own_code(home, tmp_path):
    """In another folder and process, which imports the copy of scaleda that the model carries."""
    rows = tweets(8, seed=1).to_pandas().sample(frac=1, random_state=0)
    rows.loc[rows.index[0], "text"] = None
    rows.to_parquet(tmp_path / "rows.parquet")
    program = """
import sys, mlflow, pandas
model = mlflow.pyfunc.load_model("models:/topics@champion")
assert "/code/scaleda/" in sys.modules["scaleda"].__file__
model.predict(pandas.read_parquet("rows.parquet"), params={"top": 2}).to_parquet("answer.parquet")
assert "torch" not in sys.modules
"""
    environment = os.environ | {"MLFLOW_TRACKING_URI": store.tracking_uri()}
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=environment, check=True)
    answer = pq.read_table(tmp_path / "answer.parquet")
    expected = scaleda.load("models:/topics@champion").assign(pa.table(rows), top=2)
    assert_same_scores(answer, expected.items)
    labels = dict(
        zip(*expected.groups.select(["group_id", "label"]).to_pydict().values(), strict=True)
    )
    assert answer["group_label"].to_pylist() == [labels[author] for author in rows.author]


def test_a_version_asks_only_for_what_scoring_imports():
    import mlflow

    with store.connect():
        listed = Path(mlflow.pyfunc.get_model_dependencies("models:/topics/1")).read_text()
    light = (ROOT / "requirements-score.txt").read_text()
    needed = set(re.findall(r"^[\w-]+", listed, re.MULTILINE)) - {"mlflow", "pandas"}
    assert {"numba"} < needed <= set(re.findall(r"^[\w-]+", light, re.MULTILINE))


def test_the_pyfunc_remembers_from_its_rows_or_from_the_nights(cli, tmp_path):
    rows = pd.DataFrame({"author": ["fan", "founder", None], "text": "great pitch"})
    counts = [{"baseball": 8}, {"startup": 8}, None]
    answer = load_pyfunc("models:/topics/1").predict(rows.assign(group_memory=counts))
    assert answer.topic.tolist()[:2] == ["baseball", "startup"]
    past = {"author": 8 * ["fan", "founder"], "text": 8 * ["investor equity", "umpire inning"]}
    night = write(pa.table(past), tmp_path / "night.parquet")
    cli("nightly", "models:/topics/1", night, "--no-track", "--out", tmp_path / "nights")
    served = load_pyfunc("models:/topics/1", model_config={"memory": str(tmp_path / "nights")})
    assert served.predict(rows).topic.tolist()[:2] == ["startup", "baseball"]


@pytest.mark.parametrize("corpus", ["documents", "pins"])
def test_the_signature_fits_other_kinds_of_item(corpus, cli, tmp_path):
    make, columns = CORPORA[corpus]
    rows = write(make(), tmp_path / "rows.parquet")
    uri = cli(
        "train", "logistic-lda", rows, *flags(**columns), "topics=4", "--register", corpus
    ).out.strip()
    model, new = load_pyfunc(uri), make(8, seed=1).to_pandas()
    answer = model.predict(new)
    assert answer.topic.tolist() == scaleda.load(uri).predict(new).tolist()
    assert list(answer.columns) == model.metadata.signature.outputs.input_names()


def test_a_finished_model_outlives_a_failed_registration(cli, home, monkeypatch):
    command = [
        "train",
        "logistic-lda",
        home / "1.parquet",
        *COLUMNS,
        "epochs=1",
        "--register",
        "retried",
    ]

    def refuse(**arguments):
        raise store.FAILURES[0]("the server went away")

    with monkeypatch.context() as patch:
        patch.setattr("mlflow.pyfunc.log_model", refuse)
        assert "The model is safe at" in cli(*command, status=2).err
    outcome = cli(*command)
    assert "Epoch" not in outcome.err
    assert outcome.out == "models:/retried/1\n"
    with store.connect() as client:
        experiment = client.get_experiment_by_name("scaleda").experiment_id
        assert len(client.search_runs([experiment], "attributes.run_name LIKE 'retried%'")) == 1


def test_a_registered_model_is_evaluated_on_its_holdout(cli, home):
    figures = json.loads(
        cli("evaluate", "models:/topics@champion", home / "1.parquet", "--json").out
    )
    assert figures["scope"] == "holdout"


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("models:/absent@champion", "absent"),
        ("models:/topics@best", "best"),
        ("models:/topics", "@ALIAS"),
    ],
)
def test_a_wrong_reference_is_explained(reference, message, cli):
    assert message in cli("topics", reference, status=2).err


def test_the_users_tracking_uri_holds_from_one_call_to_the_next(home, monkeypatch, tmp_path):
    monkeypatch.setenv("SCALEDA_HOME", str(tmp_path))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{home}/mlflow.db")
    assert [versions.resolve("models:/topics@champion").number for _ in range(2)] == ["1", "1"]


@pytest.mark.parametrize("label", ["tags", "rating"])
def test_tams_pyfunc_gives_tags_and_numbers(label, cli, tmp_path):
    rows, new = write(reviews(60), tmp_path / "rows.parquet"), reviews(5, seed=1).to_pandas()
    columns = flags(text="text", label=label, register=label)
    uri = cli("train", "tam", rows, *columns, "epochs=1", "word_dimensions=8").out.strip()
    answer = load_pyfunc(uri).predict(new[["text"]], params={"explain": True})
    expected = scaleda.load(uri).assign(pa.table(new), explain=True).groups
    assert answer.group_explanation.tolist() == expected["explanation"].to_pylist()
    assert answer.group_label.tolist() == expected["label"].to_pylist()


@pytest.mark.parametrize("authors", [None, [None, None, None], ["a", None, "a"]], ids=str)
def test_served_rows_with_no_group_are_each_scored_alone(authors):
    from mlflow.pyfunc.scoring_server import invocations

    served, texts = (
        load_pyfunc("models:/topics/1"),
        ["great pitch", "investor funding", "umpire bat"],
    )
    rows = {"text": texts} | ({"author": authors} if authors else {})
    request = json.dumps({"dataframe_records": pa.table(rows).to_pylist()})
    reply = invocations(request, "application/json", served, served.metadata.get_input_schema())
    answers = json.loads(reply.response)["predictions"]
    groups = [author or f"alone {n}" for n, author in enumerate(authors or [None] * 3)]
    expected = scaleda.load("models:/topics/1").assign({"text": texts, "author": groups}).items
    shares = [own[0]["share"] for own in expected["topics"].to_pylist()]
    assert [a["topics"][0]["share"] for a in answers] == pytest.approx(shares)
    assert [a["confidence"] for a in answers] == [None] * 3  # only groups had labels
    assert [(a["item_id"], a["group_id"]) for a in answers] == list(
        enumerate(authors or [None] * 3)
    )


def test_a_failure_of_the_report_does_not_block_registration(cli, home, monkeypatch):
    monkeypatch.setattr("scaleda.workflows.train.render", lambda *arguments: 1 / 0)
    choices = *COLUMNS, "epochs=1", "--register", "unreported"
    outcome = cli("train", "logistic-lda", home / "1.parquet", *choices)
    assert (outcome.out, "has no report" in outcome.err) == ("models:/unreported/1\n", True)


def test_loading_a_registered_model_leaves_the_environment_alone():
    before = dict(os.environ)
    assert scaleda.load("models:/topics/1").topics_
    assert dict(os.environ) == before


@pytest.mark.parametrize("form", OTHER_COLUMNS)
def test_the_pyfunc_reads_order_passages_and_other_columns(form):
    rows = with_other_columns(tweets(40)).to_pandas()
    model = scaleda.LogisticLDA(tune=False).fit(rows, **OTHER_COLUMNS[form])
    served, expected = load_pyfunc(model.register(form)).predict(rows), model.assign(rows).rows
    assert list(served) == list(expected)
    assert_same_scores(pa.table(served), pa.table(expected))


def test_a_model_of_an_earlier_release_is_registered_with_its_answers(cli):
    folder, rows = PINNED / "tam_classes/model", new_rows("tam_classes")
    uri = cli("register", folder, "earlier").out.strip()
    assert_same_scores(
        scaleda.load(uri).assign(rows).groups, scaleda.load(folder).assign(rows).groups
    )

"""Scoring in `.venv-score`, which `make test-core` installs without PyTorch, Ray or Spark."""

import json
import subprocess

import pyarrow.parquet as pq
import pytest
import urllib3

import scaleda
from tests.corpora import documents, pins, reviews, tweets
from tests.servers import serving
from tests.support import ROOT, assert_same_scores, read_scores, write

LIGHT = ROOT / ".venv-score/bin"
pytestmark = pytest.mark.skipif(not LIGHT.exists(), reason="run make .venv-score/installed")
PROGRAM = """
import importlib.util, json, sys, pyarrow.parquet, scaleda
assert not any(map(importlib.util.find_spec, ["torch", "ray", "pyspark", "mlflow", "pandas"]))
rows = pyarrow.parquet.read_table(sys.argv[2])
print(json.dumps(scaleda.load(sys.argv[1]).assign(rows).groups["topic"].to_pylist()))
"""


def light(program, *arguments, status=0):
    done = subprocess.run([LIGHT / program, *arguments], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


def student():
    teacher = scaleda.LogisticLDA(epochs=2, folds=0).fit(
        tweets(), text="text", group="author", label="topic"
    )
    return teacher.distill(tweets(), settings={"epochs": 2})


def curated():
    found = scaleda.LogisticLDA(4).fit(documents(), text="text")
    return found.merge_topics("t0", "t1").split_topics("t2")


MODELS = {
    "tags": (lambda: scaleda.LogisticLDA().fit(reviews(), text="text", label="tags"), reviews),
    "distilled": (student, tweets),
    "curated": (curated, documents),
    "lda": (lambda: scaleda.LDA(4, epochs=1, folds=0).fit(documents(), text="text"), documents),
    "vectors": (
        lambda: scaleda.LogisticLDA(epochs=2, folds=0).fit(
            pins(), vector="vector", group="author", label="topic"
        ),
        pins,
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_command_gives_the_answers_of_the_full_install(name, tmp_path):
    train, make = MODELS[name]
    (model := train()).save(tmp_path / "model")
    rows = write(make(12, seed=1), tmp_path / "rows.parquet")
    light("scaleda", "score", tmp_path / "model", rows, "--id", "id", "--out", tmp_path / "out")
    expected = model.assign(pq.read_table(rows), id="id").groups
    assert_same_scores(read_scores(tmp_path / "out", "groups"), expected.sort_by("group_id"))


def test_python_loads_and_assigns(tweet_model, tweet_model_folder, tmp_path):
    rows = write(tweets(12, seed=1), tmp_path / "rows.parquet")
    answers = json.loads(light("python", "-c", PROGRAM, tweet_model_folder, rows).stdout)
    assert answers == tweet_model.assign(pq.read_table(rows)).groups["topic"].to_pylist()


def test_what_needs_more_names_the_missing_package(tmp_path):
    scaleda.GSM(4, epochs=1).fit(documents(), text="text").save(tmp_path / "gsm")
    rows = write(documents(4), tmp_path / "rows.parquet")
    done = light("scaleda", "score", tmp_path / "gsm", rows, "--out", tmp_path / "out", status=2)
    assert "needs the package torch" in done.stderr


def test_it_serves(tweet_model_folder):
    with serving(tweet_model_folder, python=LIGHT / "python") as url:
        answer = urllib3.request("POST", f"{url}/assign", json={"rows": [{"text": "orbit"}]})
    assert answer.json()["groups"][0]["label"] == "space"


def test_a_night_names_what_is_new(tweet_model_folder, tmp_path):
    rows = write(tweets(40, seed=1), tmp_path / "rows.parquet")
    night = "nightly", tweet_model_folder, rows, "--out", tmp_path / "nights", "--no-track"
    assert "no subject is new" in light("scaleda", *night).stderr

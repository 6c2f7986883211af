"""What leaves the machine with a model, and reading rows from where they lie instead."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

import scaleda
from tests.corpora import tweets
from tests.support import flags

SENTENCE, MARK = "the oven of the rocket", "zq9mark"
COLUMNS = {"text": "text", "group": "author", "id": "id"}


def marked():
    rows = tweets().to_pandas()
    return rows.assign(
        text=rows.text + f", {SENTENCE}",
        author=rows.author.astype(str) + MARK,
        id=rows.id.astype(str) + MARK,
    )


def leaks(*folders):
    files = [file for folder in folders for file in folder.rglob("*") if file.is_file()]
    assert files
    secrets = [MARK.encode(), f", {SENTENCE}".encode()]
    return {file.name for file in files if any(each in file.read_bytes() for each in secrets)}


@pytest.mark.engines
@pytest.mark.parametrize(
    "training",
    [["logistic-lda", "topics=4"], ["tam", "--label", "topic", "epochs=1", "folds=0"]],
    ids=["discovered", "tam"],
)
def test_no_row_reaches_the_model_or_mlflow_unless_that_is_asked_for(training, cli, tmp_path):
    marked().to_csv(rows := tmp_path / "rows.csv")
    train = ["train", training[0], rows, *training[1:], *flags(**COLUMNS), "--register", "topics"]
    cli(*train, "--out", tmp_path / "model")
    assert list((tmp_path / "home").rglob("report.html"))
    assert not leaks(tmp_path / "model", tmp_path / "home")
    cli(*train, "typical_items=3")
    assert leaks(tmp_path / "home") >= {"topics.json", "report.html"}


def test_an_estimator_shows_and_splits_by_rows_that_it_does_not_save(tmp_path):
    rows = marked().assign(
        vector=lambda r: list(
            np.eye(4)[pd.factorize(r.topic)[0]]
            + np.random.default_rng(0).normal(0, 0.1, (len(r), 4))
        )
    )
    for content in ({"text": "text"}, {"vector": "vector"}):
        model = scaleda.LogisticLDA(2, epochs=3).fit(rows, **content, group="author", id="id")
        assert all(topic["typical"] for topic in model.topics_)
        largest = max(model.topics_, key=lambda topic: topic["size"])["topic"]
        model.split_topics(largest).save(tmp_path / "model", overwrite=True)
        (tmp_path / "model/pickled").write_bytes(pickle.dumps(model))
        assert not leaks(tmp_path / "model")


def test_topics_are_read_named_and_split_by_the_training_input_or_another(cli, tmp_path):
    def typical(*more):
        said = cli("topics", model, "--json", *more)
        return [item["text"] for t in json.loads(said.out) for item in t["typical"]], said.err

    marked().to_csv(rows := tmp_path / "rows.csv", sep="~")
    model, name = (
        tmp_path / "model",
        ["--endpoint", "http://127.0.0.1:9", "--llm", "a", "--dry-run"],
    )
    train = flags(**COLUMNS, out=model, delimiter="~")
    cli("train", "logistic-lda", rows, *train, "topics=2", "epochs=3", "--no-track")
    texts, _ = typical()
    assert len(texts) == 10
    assert all(text.endswith(SENTENCE) for text in texts)
    assert [item["text"] for t in scaleda.load(model).topics_ for item in t["typical"]] == texts
    assert texts[0] in cli("topics", "name", model, *name).out
    cli("topics", "split", model, "t0", "--out", tmp_path / "split")
    assert not leaks(model, tmp_path / "split")

    given = ["--input", rows.rename(tmp_path / "moved.csv"), "--delimiter", "~"]
    none, said = typical()
    assert (none, "--input" in said) == ([], True)
    assert "--input" in cli("topics", "split", model, "t0", "--out", tmp_path / "no", status=2).err
    assert len(typical(*given)[0]) == 10
    assert SENTENCE in cli("topics", "name", model, *name, *given).out


def test_forget_names_a_model_that_holds_rows(cli, tmp_path):
    model = scaleda.LogisticLDA(2, epochs=1, typical_items=2).fit(tweets(), **COLUMNS)
    model.save(tmp_path / "model")
    tweets().to_pandas().to_csv(rows := tmp_path / "rows.csv")
    cli("nightly", tmp_path / "model", rows, "--out", tmp_path / "out", "--no-track")
    assert "holds some of its training rows" in cli("forget", tmp_path / "out", "a").err

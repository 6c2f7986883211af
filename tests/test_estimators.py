import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import scaleda
from tests.corpora import TOPICS, documents, pins, reviews, tweets
from tests.support import ROOT


def test_a_dataframe_becomes_topics_with_no_engine_imported_and_the_process_left_as_it_was(
    tmp_path,
):
    program = """
import csv, ctypes, os, sys
import sklearn, torch
from unittest import mock
from tests.corpora import tweets
df = tweets().to_pandas()
df[["author", "topic"]].to_csv(sys.argv[1], index=False)
def state():
    of_torch = torch.get_rng_state().tolist(), torch.get_num_threads()
    return dict(os.environ), csv.field_size_limit(), of_torch
before = state()
with mock.patch.object(ctypes.CDLL, "mallopt", create=True) as mallopt:
    import scaleda
    model = scaleda.LogisticLDA().fit(df, text="text", group="author", group_labels=sys.argv[1])
    model.save(sys.argv[2])
    assert (scaleda.load(sys.argv[2]).assign(df).items.topic == df.own_topic).mean() > 0.9
assert not {"ray", "pyspark", "mlflow", "torch._dynamo"} & set(sys.modules)
import scaleda.integrations.mlflow.store, scaleda.integrations.ray.cluster, scaleda.spark
assert state() == before and not mallopt.called
"""
    arguments = tmp_path / "labels.csv", tmp_path / "model"
    subprocess.run([sys.executable, "-c", program, *arguments], cwd=ROOT, check=True)


@pytest.mark.parametrize("convert", [pa.Table.to_pandas, pl.from_arrow, pa.table])
def test_results_come_as_the_kind_of_table_that_was_given(convert, tweet_model):
    rows = tweets(8, seed=1)[::-1]
    result = tweet_model.assign(convert(rows), keep="own_topic")
    assert type(result.items) is type(result.groups) is type(convert(rows))
    assert pa.table(result.items)["item_id"].to_pylist() == rows["id"].to_pylist()
    assert pa.table(result.items)["own_topic"].to_pylist() == rows["own_topic"].to_pylist()
    assert pa.table(result.groups)["group_id"].to_pylist() == [f"g{n}" for n in range(7, -1, -1)]


def test_awkward_columns_are_read(tweet_model):
    frame = pd.DataFrame(
        {
            "text": ["orbit", float("nan"), 42],
            "author": pd.Categorical(["a", "b", "b"]),
            "unused": [object(), 1, "x"],
        },
        index=[5, 5, 9],
    )
    assert tweet_model.assign(frame).items.status.tolist() == ["ok", "no_evidence", "no_evidence"]
    polars = pl.DataFrame({"text": ["orbit"], "author": pl.Series(["a"], dtype=pl.Categorical)})
    assert tweet_model.predict(polars).tolist() == ["space"]
    assert tweet_model.predict(["garlic"], group=None).tolist() == ["cooking"]


def test_scikit_learns_tools_work():
    texts, labels = (documents()[name].to_pylist() for name in ("text", "topic"))
    estimator = scaleda.LogisticLDA(epochs=2, folds=0, alpha=0.5)
    assert clone(estimator).set_params(seed=3).get_params() == estimator.get_params() | {"seed": 3}
    assert cross_val_score(estimator, texts, labels, cv=2, scoring="accuracy").min() > 0.95
    pipeline = make_pipeline(scaleda.LDA(4, epochs=2, folds=0), LogisticRegression()).fit(
        texts, labels
    )
    assert pickle.loads(pickle.dumps(pipeline)).score(texts, labels) > 0.95


def test_a_matrix_with_integer_labels_predicts_integers():
    table = pins(40)
    vectors = np.stack(table["vector"].to_numpy())
    labels = 5 * np.unique(table["own_topic"], return_inverse=True)[1]
    model = scaleda.LogisticLDA().fit(vectors, labels)
    assert np.mean(model.predict(vectors) == labels) > 0.95
    assert model.assign(vectors).groups["label"].type == pa.int64()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: scaleda.LogisticLDA().predict(["a"]), "not trained"),
        (lambda: scaleda.LogisticLDA(epoch=3).fit(["a"]), "Did you mean 'epochs'"),
        (lambda: scaleda.LogisticLDA().fit(tweets(4), txt="text"), "Did you mean 'text'"),
        (lambda: scaleda.LogisticLDA().fit(tweets(4), text="txt"), "no column 'txt'"),
        (lambda: scaleda.LogisticLDA().fit(tweets(4)), "Name the items with"),
        (lambda: scaleda.LogisticLDA().fit(["a", "b"], ["x"]), "differ in length"),
        (lambda: scaleda.LogisticLDA().fit(3, text="text"), "Expected a pandas"),
        (lambda: scaleda.LDA(2).fit(pins(4), vector="vector"), "counts words"),
        (lambda: scaleda.LogisticLDA().fit({"v": [[[1]]]}, vector="v"), "more than numbers"),
        (lambda: scaleda.load("nowhere"), "does not exist"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises(scaleda.ScaledaError, match=message):
        call()


def test_results_keep_the_index_of_a_filtered_and_sorted_frame(tweet_model):
    frame = tweets(12, seed=1, purity=0.5).to_pandas().query("id % 3 > 0").sort_values("text")
    frame["found"] = tweet_model.assign(frame).items["topic"]
    assert frame["found"].tolist() == tweet_model.predict(frame).tolist()
    assert tweet_model.assign(frame).groups.index.tolist() == list(range(12))
    alone = tweet_model.assign(frame.text)
    assert alone.items.index.equals(frame.index)
    assert alone.groups.index.equals(frame.index)
    of_documents = scaleda.LDA(2, epochs=1, folds=0).fit(frame.text)
    assert of_documents.assign(frame, words=True).groups.index.equals(frame.index)


def test_bare_texts_are_each_scored_alone_by_a_grouped_model(tweet_model):
    texts = ["great pitch", "orbit rocket", "umpire inning"]
    alone = tweet_model.transform({"text": texts, "author": [1, 2, 3]})
    np.testing.assert_allclose(tweet_model.transform(texts), alone, atol=1e-6)
    assert tweet_model.evaluate(texts[1:], ["space", "baseball"])["groups"]["accuracy"] == 1
    with pytest.raises(scaleda.ScaledaError, match=r"no column 'author'. Choose from: 'text'\.$"):
        tweet_model.predict({"text": texts})


@pytest.mark.parametrize(
    "estimator",
    [
        scaleda.LogisticLDA(epochs=3, folds=0),
        scaleda.TAM(4, epochs=6, folds=0, task="multiclass", word_dimensions=16),
    ],
    ids=["lda", "tam"],
)
def test_a_classifier_has_sorted_classes_their_probabilities_and_a_score(estimator):
    frame = documents().to_pandas()
    y = frame.topic.map(dict(zip(TOPICS, [10, 2, 33, -1], strict=True)))
    model = clone(estimator).fit(frame.text, y)
    probabilities = model.predict_proba(frame.text)
    assert model.classes_.tolist() == [-1, 2, 10, 33]
    assert model.classes_[probabilities.argmax(1)].tolist() == model.predict(frame.text).tolist()
    assert get_scorer("roc_auc_ovr")(model, frame.text, y) > 0.95
    noisy = y.where(y.index % 5 > 0, 2)
    assert model.score(frame.text, noisy) == np.mean(model.predict(frame.text) == noisy) < 0.9


def test_the_score_suits_tags_numbers_and_topics_without_labels():
    frame = reviews(40).to_pandas()
    for label, metric in (("tags", "micro_f1"), ("rating", "r2")):
        model = scaleda.TAM(4, epochs=2, folds=0, word_dimensions=8).fit(
            frame, text="text", label=label
        )
        expected = pytest.approx(model.evaluate(frame, seen=True)["groups"][metric])
        assert model.score(frame) == expected
        assert model.score(frame, frame[label]) == expected
        assert hasattr(model, "predict_proba") == hasattr(model, "classes_") == (label == "tags")
    frame, model = documents().to_pandas(), scaleda.LDA(4, epochs=2, folds=0)
    assert not hasattr(model, "classes_")
    assert model.fit(frame.text).score(frame.text, frame.topic) > 0.9
    assert model.score(frame.text) == model.evaluate(frame.text)["topics"]["npmi"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
@pytest.mark.parametrize("method", ["assign", "predict", "predict_proba", "transform", "evaluate"])
def test_every_method_that_scores_asks_for_the_gpu(method, tweet_model_folder):
    model = scaleda.load(tweet_model_folder).set_params(gpu=True)
    with pytest.raises(scaleda.ScaledaError, match="finds no CUDA device"):
        getattr(model, method)(tweets(4))

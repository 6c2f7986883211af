import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import scaleda
from tests.corpora import documents, pins, tweets
from tests.support import ROOT


def test_a_dataframe_becomes_topics_with_no_engine_imported():
    program = """
import sys, scaleda
from tests.corpora import tweets
df = tweets().to_pandas()
model = scaleda.LogisticLDA().fit(df, text="text", group="author", label="topic")
assert (model.assign(df).items.topic == df.own_topic).mean() > 0.9
assert not {"ray", "pyspark", "mlflow"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)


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
    estimator = scaleda.LogisticLDA(epochs=2, alpha=0.5)
    assert clone(estimator).set_params(seed=3).get_params() == estimator.get_params() | {"seed": 3}
    assert cross_val_score(estimator, texts, labels, cv=2, scoring="accuracy").min() > 0.95
    pipeline = make_pipeline(scaleda.LDA(4, epochs=2), LogisticRegression()).fit(texts, labels)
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
        (lambda: scaleda.LogisticLDA().fit(tweets(4)), "exactly one of"),
        (lambda: scaleda.LogisticLDA().fit(["a", "b"], ["x"]), "differ in length"),
        (lambda: scaleda.LogisticLDA().fit(3, text="text"), "Expected a pandas"),
        (lambda: scaleda.LDA(2).fit(pins(4), vector="vector"), "counts words"),
        (lambda: scaleda.load("nowhere"), "does not exist"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises(scaleda.ScaledaError, match=message):
        call()

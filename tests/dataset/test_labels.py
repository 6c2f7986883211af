import logging

import numpy as np
import pyarrow as pa
import pytest

import scaleda
from scaleda.dataset.labels import find_respelling, respell
from tests.corpora import documents, tweets

QUICK = {"epochs": 3, "folds": 0}


def test_the_commonest_spelling_wins_unless_another_is_known():
    counts = {"Big  Data": 1, "big data": 5, "N/A": 3, "NaN": 1, "none": 2, "NA": 2, "Null": 1}
    unknown = {"N/A": None, "NaN": None}
    assert find_respelling(counts, []) == {"Big  Data": "big data", "Null": None} | unknown
    both = dict.fromkeys(["Big  Data", "big data"], "BIG DATA")
    assert find_respelling(counts, ["BIG DATA", "null"]) == both | {"Null": "null"} | unknown


def test_tags_are_respelled_and_a_lone_placeholder_is_no_label():
    tags = pa.array([["x"], ["A", "a", "null"], ["null"], [], None])[1:]
    assert respell(tags, {"A": "a", "null": None}).to_pylist() == [["a", "null"], None, [], None]


@pytest.mark.parametrize("role", ["label", "item_label"])
def test_untidy_labels_give_the_model_of_tidy_ones(role, caplog):
    caplog.set_level(logging.INFO)
    tidy = tweets().to_pandas().assign(topic=lambda rows: rows.topic.where(rows.id % 9 > 0))
    topics = tidy.topic.where(tidy.id % 4 > 0, tidy.topic.str.upper() + " ")
    untidy = tidy.assign(
        topic=topics.fillna(tidy.id.map(lambda n: ["n/a", "#N/A", "NULL"][n % 4 % 3]))
    )
    columns = {"text": "text", "group": "author", "id": "id", role: "topic"}
    first, second = (scaleda.LogisticLDA(**QUICK).fit(rows, **columns) for rows in (tidy, untidy))
    assert list(second.classes_) == list(first.classes_)
    np.testing.assert_array_equal(first.transform(tidy), second.transform(tidy))
    if role == "item_label":
        assert f"{tidy.topic.isna().sum()} labels are" in caplog.text
    assert second.evaluate(untidy, seen=True) == first.evaluate(tidy, seen=True)


def test_a_taxonomy_can_name_a_placeholder():
    rows = documents().to_pandas().replace({"topic": {"space": "n/a", "cooking": "Cooking"}})
    taxonomy = ["baseball", "cooking", "n/a", "startup"]
    model = scaleda.LogisticLDA(taxonomy=taxonomy, **QUICK).fit(rows, text="text", label="topic")
    assert list(model.classes_) == taxonomy
    assert (model.predict(rows) == rows.topic.str.lower()).mean() > 0.9

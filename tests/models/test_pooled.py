"""Logistic LDA on whole rows, and with tags and numbers."""

import numpy as np
import pyarrow as pa
import pytest

import scaleda
from scaleda.estimators.base import saved_model
from tests.corpora import TOPICS, WORDS, documents, pins, reviews, sentence, tweets


@pytest.mark.parametrize("settings", [{}, {"ngrams": False}], ids=str)
@pytest.mark.parametrize(("label", "least"), [("tags", 0.95), ("rating", 0.7)])
def test_it_learns_tags_and_numbers_and_keeps_them_on_disk(label, least, settings, tmp_path):
    model = scaleda.LogisticLDA(**settings).fit(reviews(), text="text", label=label)
    new = reviews(60, seed=1)
    assert model.score(new, new[label].to_pylist()) > least
    model.save(tmp_path)
    assert scaleda.load(tmp_path).assign(new).groups == model.assign(new).groups


@pytest.mark.parametrize(("make", "column"), [(tweets, "text"), (pins, "vector")])
def test_groups_can_have_tags(make, column):
    def tagged(seed):
        rows = make(seed=seed).to_pandas()
        return rows.assign(tags=[[topic, "any"] for topic in rows.topic])

    model = scaleda.LogisticLDA().fit(tagged(0), **{column: column}, group="author", label="tags")
    assert model.evaluate(tagged(1))["groups"]["micro_f1"] > 0.9
    items = model.assign(tagged(1)).items
    assert len(items) == len(tagged(1))


def test_a_rows_words_have_topics_and_explain_its_label():
    model = scaleda.LogisticLDA().fit(documents(), text="text", label="topic")
    result = model.assign(
        pa.table({"text": ["today great orbit rocket"]}), words=True, explain=True
    )
    assert saved_model(model).manifest.settings["items"] == "rows"
    topics = {row["item_id"]: row["topic"] for row in result.items.to_pylist()}
    assert topics.keys() == {"today", "great", "orbit", "rocket"}
    assert topics["orbit"] == topics["rocket"] == "space"
    (explanation,) = result.groups["explanation"].to_pylist()
    assert {part["word"] for part in explanation[:2]} == {"orbit", "rocket"}
    for topic in model.topics_:
        assert set(topic["words"][:5]) <= {*WORDS[topic["topic"]], "pitch"}


def unequal(count, every, seed):
    """One row in `every` is rare. Only its first word may show that, and others may have it too."""
    random = np.random.default_rng(seed)
    labels = np.where(np.arange(count) % every, "common", "rare")
    has_sign = random.random(count) < np.where(labels == "rare", 0.9, 0.08)
    marks = [f"{seed}x{n}" for n in range(count)]  # so none is a copy
    texts = np.where(has_sign, "urgent today ", "hello today ") + np.array(marks)
    rows = {"id": np.arange(count), "text": texts}
    return rows | {"label": labels}


def test_balancing_finds_a_class_that_is_otherwise_never_predicted(caplog):
    known, new = unequal(1500, 30, 0), unequal(200, 2, 1)
    columns = {"id": "id", "text": "text", "label": "label"}
    plain = scaleda.LogisticLDA(min_count=2).fit(known, **columns)
    assert "never predicted 'rare'. Label more of those, or set balance_classes" in caplog.text
    caplog.clear()
    balanced = scaleda.LogisticLDA(min_count=2, balance_classes=True).fit(known, **columns)
    assert "never predicted" not in caplog.text
    assert plain.score(new) < 0.6
    assert balanced.score(new) > 0.85


def test_a_retrained_model_starts_from_the_old_ngrams():
    old = scaleda.LogisticLDA().fit(documents(), text="text", label="topic")
    frozen = scaleda.LogisticLDA(learning_rate=0, word_learning_rate=0)
    frozen.fit(documents(seed=1), text="text", label="topic", start_from=old)
    new = [sentence(np.random.default_rng(0), topic, 12) for topic in TOPICS]
    assert frozen.predict(new).tolist() == TOPICS


@pytest.mark.parametrize(
    ("label", "settings", "message"),
    [
        ("tags", {"topics": 9}, "With tags or numbers, logistic LDA has one topic for each"),
        (None, {"topics": 3, "ngrams": True}, "With ngrams=true, items=rows or pooling"),
        ("rating", {"metric": "macro_f1"}, "needs labels that are classes or tags"),
    ],
)
def test_what_it_cannot_do_is_refused(label, settings, message):
    with pytest.raises(scaleda.ScaledaError, match=message):
        scaleda.LogisticLDA(**settings).fit(reviews(40), text="text", label=label)


def test_a_file_that_only_repeats_two_texts_trains():
    model = scaleda.LogisticLDA().fit(
        ["urgent today", "hello today"] * 400, ["rare", "common"] * 400
    )
    assert model.predict(["urgent", "hello"]).tolist() == ["rare", "common"]

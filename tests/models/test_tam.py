import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest
from sklearn.metrics import f1_score, r2_score
from sklearn.preprocessing import MultiLabelBinarizer

import scaleda
from scaleda.estimators.base import saved_model
from scaleda.models.tam import model as tam
from tests.corpora import TOPICS, WORDS, documents, pins, reviews, tweets
from tests.support import ROOT, read_scores, write

SMALL = {"topics": 4, "word_dimensions": 16, "gru_size": 16, "topic_hidden": 32, "folds": 2}


def fit(table, label, **settings):
    return scaleda.TAM(**SMALL | settings).fit(table, text="text", id="id", label=label)


def relabelled(labels):
    table = documents(20)
    return table.append_column("label", pa.array(labels * (20 // len(labels))))


@pytest.fixture(scope="module")
def tagger():
    return fit(reviews(600), "tags", epochs=8)


@pytest.fixture(scope="module")
def rater():
    return fit(reviews(), "rating", epochs=10)


def test_tags_are_learned_with_thresholds_from_validation_groups(tagger):
    new = reviews(60, seed=1)
    pairs = zip(tagger.predict(new), new["tags"].to_pylist(), strict=True)
    assert np.mean([sorted(guess) == truth for guess, truth in pairs]) > 0.9
    rule = saved_model(tagger).manifest.calibration.tags
    assert len(rule.thresholds) == len(TOPICS)
    assert rule.at_least_one


def test_tag_figures_are_scikit_learns(tagger):
    new = reviews(60, seed=1)
    truths = new["tags"].to_pylist()[:40] + [["space", "novel"]] * 10 + [[]] * 5 + [None] * 5
    figures = tagger.evaluate(new.append_column("y", pa.array(truths)), label="y")["groups"]
    binary = MultiLabelBinarizer(classes=[*TOPICS, "novel"]).fit_transform
    known, guessed = binary(truths[:55]), binary(tagger.predict(new)[:55])
    for average in ("micro", "macro"):
        assert figures[f"{average}_f1"] == pytest.approx(f1_score(known, guessed, average=average))
    assert figures["accuracy"] == pytest.approx((known == guessed).all(1).mean())
    assert (figures["labelled"], figures["unseen_labels"]) == (55, ["novel"])


def test_numbers_are_learned_on_their_own_scale(rater):
    new = reviews(60, seed=1)
    groups, figures = rater.assign(new).groups, rater.evaluate(new)["groups"]
    assert figures["r2"] == pytest.approx(r2_score(new["rating"], groups["label"]))
    assert figures["r2"] > 0.9
    assert groups["confidence"].null_count == 60
    assert "labels" not in groups.column_names


def test_the_explanation_mostly_leads_with_the_word_that_decides(rater):
    groups = rater.assign(reviews(40, seed=1), explain=True).groups
    explanations = groups["explanation"].to_pylist()
    assert np.mean([words[0]["word"] in ("superb", "dreadful") for words in explanations]) > 0.5
    for words in explanations:
        weights = [word["weight"] for word in words]
        assert weights == sorted(weights, reverse=True)
        assert sum(weights) <= 1 + 1e-5


def test_attention_has_every_word_under_every_topic(rater):
    rows = pd.DataFrame({"id": [7, 8, 9], "text": ["rocket, superb", "", "oven zzz oven"]})
    table = rater.attention(rows)
    assert table[["group_id", "position", "word"]].to_numpy().tolist() == [
        [7, 0, "rocket"],
        [7, 1, "superb"],
        [9, 0, "oven"],
        [9, 1, "oven"],
    ]
    np.testing.assert_allclose(np.stack(table.attention).reshape(2, 2, 4).sum(1), 1, atol=1e-6)


def test_topics_show_their_commonest_tags_or_mean_number(tagger):
    for topic in tagger.topics_:
        assert topic["words"][0] in WORDS[topic["labels"][0]["label"]]
    table = documents()
    stars = pa.array([TOPICS.index(topic) + 0.5 for topic in table["topic"].to_pylist()])
    topics = fit(table.append_column("stars", stars), "stars", epochs=5).topics_
    ascending = sorted(topics, key=lambda topic: topic["mean_label"])
    assert all(t["words"][0] in words for t, words in zip(ascending, WORDS.values(), strict=True))
    assert 0.5 < ascending[0]["mean_label"] < 1.5 < 2.5 < ascending[-1]["mean_label"] < 3.5


def test_neither_longer_neighbours_nor_pieces_change_a_result(rater, monkeypatch):
    texts = ["superb", "oven " * 400, "", *reviews(10, seed=1)["text"].to_pylist()]
    together = rater.predict(texts)
    np.testing.assert_allclose([rater.predict([text])[0] for text in texts], together, rtol=1e-8)
    monkeypatch.setattr(tam, "PIECE_WORDS", 20)
    np.testing.assert_allclose(rater.predict(texts), together, rtol=1e-8)


def test_a_group_is_read_in_id_order_up_to_max_words_and_cuts_are_counted(cli, tmp_path):
    model = scaleda.TAM(**SMALL, epochs=1, max_words=3)
    model.fit(tweets(), text="text", group="author", id="id", label="topic").save(tmp_path / "m")
    rows = pa.table(
        {"author": list("aaab"), "id": [10, 9, 2, 5], "text": ["oven", "bat comet", "orbit", "bat"]}
    )
    assert model.attention(rows)["word"].to_pylist() == ["orbit", "bat", "comet", "bat"]
    outcome = cli(
        "score", tmp_path / "m", write(rows, tmp_path / "r.parquet"), "--out", tmp_path / "s"
    )
    assert "1 groups were longer" in outcome.err


def test_unlabelled_documents_train_the_topic_model():
    table = documents(240)
    labels = [t if t in TOPICS[:2] else None for t in table["topic"].to_pylist()]
    model = fit(table.append_column("label", pa.array(labels)), "label", epochs=5)
    found = [set(topic["words"][:5]) - {"pitch"} for topic in model.topics_]
    assert all(any(top <= set(WORDS[name]) for top in found) for name in TOPICS[2:])


def test_tags_in_a_csv_cell_train_score_and_explain(cli, tmp_path):
    table = reviews()
    cells = pa.array([" | ".join(tags) for tags in table["tags"].to_pylist()])
    pyarrow.csv.write_csv(table.set_column(2, "tags", cells), path := tmp_path / "rows.csv")
    command = [
        "train",
        "tam",
        path,
        "--text",
        "text",
        "--id",
        "id",
        "--label",
        "tags",
        "--no-track",
    ]
    assert "--label-separator" in cli(*command, status=2).err
    settings = [f"{key}={value}" for key, value in (SMALL | {"epochs": 12}).items()]
    model = cli(*command, "--label-separator", "|", *settings).out.strip()
    assert (
        json.loads(cli("evaluate", model, path, "--seen", "--json").out)["groups"]["micro_f1"]
        > 0.95
    )
    assert "completion perplexity" in cli("evaluate", model, path).out
    assert "commonest labels" in cli("topics", model).out
    cli("score", model, path, "--explain", "--words", "--out", tmp_path / "scores")
    first = read_scores(tmp_path / "scores", "groups").to_pylist()[0]
    assert sorted(first["label"]) == table["tags"][0].as_py()
    assert {word["word"] for word in first["explanation"]} <= set(table["text"][0].as_py().split())


@pytest.mark.parametrize(
    ("labels", "asked", "task", "kind"),
    [
        (["a", "b"], None, "multiclass", pa.string()),
        ([0, 1], None, "multiclass", pa.int64()),
        ([True, False], None, "multiclass", pa.bool_()),
        ([1, 2, 3, 4], "multiclass", "multiclass", pa.int64()),
        ([1, 2, 3, 4], "regression", "regression", pa.float64()),
        (["0,5", "1", " 2,25", ""], None, "regression", pa.float64()),
        ([[1, 2], [], None, [2]], None, "multilabel", pa.list_(pa.int64())),
        (["a", "b"], "multilabel", "multilabel", pa.list_(pa.string())),
    ],
)
def test_the_task_follows_from_the_labels(labels, asked, task, kind):
    model = fit(relabelled(labels), "label", epochs=1, **{"task": asked} if asked else {})
    assert saved_model(model).manifest.stats.task == task
    assert model.assign(documents(3)).groups["label"].type == kind


@pytest.mark.parametrize(
    ("labels", "settings", "message"),
    [
        ([1, 2, 3, 4], {}, "task=multiclass or task=regression"),
        (["0.5", "0.7", "1", "none"], {}, "task=multiclass or task=regression"),
        (["0.5", "none"], {"task": "regression"}, "'none'"),
        (["1,200", "35,000"], {}, "thousands"),
        (["['a']", "['a', 'b']"], {}, "`label_separator`"),
        ([["a"], ["b"]], {"task": "multiclass"}, "lists of tags"),
        (["a"], {}, "only the label 'a'"),
        ([None], {}, "train gsm"),
    ],
)
def test_doubtful_labels_are_refused(labels, settings, message):
    with pytest.raises(scaleda.ScaledaError, match=message):
        fit(relabelled(labels), "label", **settings)


def test_labels_of_another_task_are_refused_in_evaluation(rater):
    with pytest.raises(scaleda.ScaledaError, match="Regression needs numbers"):
        rater.evaluate(documents(8), label="topic")
    with pytest.raises(scaleda.ScaledaError, match="lists of tags"):
        rater.evaluate(reviews(8), label="tags")


@pytest.mark.parametrize("preset", ["tam_paper", "tam_paper_tags"])
def test_the_papers_presets_train(preset, cli, tmp_path):
    rows, config = write(reviews(40), tmp_path / "r.parquet"), ROOT / f"conf/presets/{preset}.yaml"
    columns = ["--text", "text", "--label", "tags", "--no-track"]
    model = cli("train", "tam", rows, *columns, "--config", config, "epochs=1").out.strip()
    assert len(scaleda.load(model).topics_) == 50


def test_what_a_model_cannot_do_is_said(cli, tmp_path):
    with pytest.raises(scaleda.ScaledaError, match="use logistic-lda"):
        scaleda.TAM().fit(pins(), vector="vector", group="author", label="topic")
    rows = write(tweets(3), tmp_path / "rows.parquet")
    scaleda.LDA(2, epochs=1).fit(tweets(3), text="text").save(tmp_path / "lda")
    outcome = cli("score", tmp_path / "lda", rows, "--explain", "--out", tmp_path / "s", status=2)
    assert "cannot explain" in outcome.err

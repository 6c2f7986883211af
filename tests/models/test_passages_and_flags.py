"""Labels that belong to one item of a group, or to one passage of a text."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import scaleda
from scaleda.text.passages import find_passages
from tests.corpora import COMMON, TOPICS, sentence

QUICK = {"folds": 2, "tune": False}


def flagged(groups=150, seed=0):
    """Of each third group, one row is about space."""
    random = np.random.default_rng(seed)
    rows = pd.DataFrame({"group": np.arange(groups).repeat(10)})
    has = (rows.group % 3 == 0) & (rows.index % 10 == rows.group % 10)
    texts = [sentence(random, "space" if own else TOPICS[random.integers(2)], 8) for own in has]
    label = np.where(rows.group % 3 == 0, "flag", "ok")
    return rows.assign(text=texts, has=has, label=label, own=np.where(has, "flag", "ok"))


@pytest.mark.parametrize("labels", [{"label": "label"}, {"item_label": "own"}])
def test_a_group_is_flagged_for_one_item_and_that_item_is_found(labels):
    model = scaleda.LogisticLDA(group_label="any", **QUICK)
    found = (
        model.fit(flagged(), text="text", group="group", **labels)
        .assign(new := flagged(seed=1))
        .rows
    )
    assert (found.group_label == new.label).mean() > 0.95
    assert ((found.topic == "flag") == new.has)[new.label == "flag"].mean() > 0.97


def test_tuning_tries_any_where_it_could_apply():
    model = scaleda.LogisticLDA(folds=2, epochs=6).fit(
        flagged(90), text="text", group="group", label="label"
    )
    assert "any" in [trial.settings.get("group_label") for trial in model._model.manifest.trials]


def test_the_tags_of_groups_go_to_the_items_that_carry_them():
    train, new = (flagged(seed=seed) for seed in (0, 1))
    train["tags"] = [["space"] * (label == "flag") for label in train.label]
    model = scaleda.LogisticLDA(group_label="any", **QUICK).fit(
        train, text="text", group="group", label="tags"
    )
    has_tag = model.assign(new).items.label.map(len) > 0
    assert (has_tag & new.has).sum() > 0.85 * max(has_tag.sum(), new.has.sum())


@pytest.mark.parametrize(
    ("text", "unit", "passages"),
    [
        (
            "Dr. Ng is 😀 here.  He left!\n\nBye",
            "sentences",
            ["Dr. Ng is 😀 here.", "He left!", "Bye"],
        ),
        ("今天下雨。明天晴！", "sentences", ["今天下雨。", "明天晴！"]),
        ("यह वाक्य है। दूसरा है।", "sentences", ["यह वाक्य है।", "दूसरा है।"]),
        ("One.\r\nStill one.\r\n \r\nTwo\r\n", "paragraphs", ["One.\r\nStill one.", "Two"]),
        ("One. Also one.\nTwo", "paragraphs", ["One. Also one.", "Two"]),
        (" ", "sentences", [""]),
    ],
)
def test_passages_and_their_places(text, unit, passages):
    spans, found = find_passages(pa.array([None, text]), unit)
    assert found.to_pylist()[1:] == [text[start:end] for _, start, end in spans[1:]] == passages


def reviews(count, seed):
    random, topics = np.random.default_rng(seed), np.resize(TOPICS, count)
    chat = [" ".join(random.choice(COMMON, 8)).capitalize() for _ in range(2 * count)]
    texts = [f"{chat[n]}. On {sentence(random, t, 9)}. {chat[-n]}." for n, t in enumerate(topics)]
    return pd.DataFrame(
        {"text": texts, "topic": topics, "n": range(count)}, index=range(9, count + 9)
    )


def test_a_label_on_a_text_shows_which_passage_carries_it(cli, tmp_path):
    model = scaleda.LogisticLDA(**QUICK).fit(
        reviews(120, 0), text="text", label="topic", split="sentences"
    )
    found = model.assign(new := reviews(20, 1), explain=True, keep="n")
    assert list(model.predict(new)) == list(found.rows.group_label) == list(new.topic)
    assert list(found.rows.index) == list(found.groups.index) == list(new.index)
    assert (list(found.rows.n), len(model.transform(new))) == (list(new.n), 20)
    items = found.items.set_index("item_id")
    for text, key_items in zip(new.text, found.groups.key_items, strict=True):
        best = items.loc[key_items[0]["item_id"]]
        assert text[best.start : best.end] == text.split(". ")[1] + "."
    model.save(tmp_path / "model")
    new.to_csv(tmp_path / "rows.csv")
    cli("score", tmp_path / "model", tmp_path / "rows.csv", "--out", tmp_path / "out")
    stored = pd.read_parquet(tmp_path / "out/items")
    assert stored[["start", "end", "topic"]].equals(found.items[["start", "end", "topic"]])
    cli(
        "nightly",
        tmp_path / "model",
        tmp_path / "rows.csv",
        "--out",
        tmp_path / "nights",
        "--no-track",
    )
    assert "baseball" in cli("shares", tmp_path / "nights").out


def test_passages_have_topics_without_labels_too():
    model = scaleda.LogisticLDA(5, epochs=5).fit(reviews(120, 0), text="text", split="sentences")
    items = model.assign(new := reviews(40, 1)).items
    assert pd.crosstab(items.topic[1::3].to_numpy(), new.topic.to_numpy()).max(axis=1).sum() >= 30

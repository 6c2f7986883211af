"""Which rows are copies, and what is left of a dataset without them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import scaleda
from scaleda.copies.search import Copies
from scaleda.dataset.label_files import LabelFiles
from scaleda.engine import Engine
from scaleda.estimators.base import saved_model
from tests.corpora import TOPICS, documents, headlines, pins, tweets
from tests.support import make_dataset, rows_of

FOOTER = " ".join(f"legal{letter} note{letter}" for letter in "abcdefghijklmnopqrstuvwxyz")


def kept(frame, folder, shards=None, **columns):
    dataset = make_dataset(pa.table(frame), folder, shards, **columns)
    return Copies.find(dataset, LabelFiles(), Engine()).without()


@pytest.mark.parametrize(
    "pattern",
    [
        "{0}",
        "  {0}!",
        "<p>{0}</p>",
        "RT @user{1}: {0}",
        "{0} (ticket {1})",
        "Look: {0} https://a.io/{1}",
    ],
)
def test_one_of_each_row_is_left(pattern, tmp_path):
    rows = headlines(150)
    again = rows.assign(text=[pattern.format(t.upper(), 7000 + n) for n, t in enumerate(rows.text)])
    dataset = kept(pd.concat([rows, again]), tmp_path, 3, text="text", label="topic")
    assert dataset.manifest.rows == dataset.manifest.groups == len(rows_of(dataset))
    assert 150 <= dataset.manifest.rows <= (153 if pattern.startswith("Look") else 150)
    assert rows_of(dataset)["copies"].to_numpy().sum() == 300


def test_a_shared_footer_and_a_code_that_recurs_make_no_copies(tmp_path):
    signed = [f"{text} {FOOTER}" for text in headlines(150, words=5).text]
    codes = [f"error {40000 + n % 60}" for n in range(180)]
    assert kept({"text": signed + codes}, tmp_path, text="text").manifest.rows == 150 + 60


def test_vectors_are_copies_by_their_content(tmp_path):
    rows = pins(40).to_pandas()
    both = pd.concat([rows, rows.assign(author="x" + rows.author)])
    dataset = kept(both, tmp_path, vector="vector", group="author", label="topic")
    assert (dataset.manifest.rows, dataset.manifest.groups) == (len(rows), 40)


def test_the_words_of_copies_are_not_counted(tmp_path):
    rows, counts = headlines(150), []
    for name, frame in {"clean": rows, "viral": pd.concat([rows, *[rows[:1]] * 50])}.items():
        (tmp_path / name).mkdir()
        counts.append(kept(frame, tmp_path / name, text="text").shard(0).counts().sort_by("word"))
    assert counts[0] == counts[1]


def test_labels_that_differ_stay_in_proportion_and_on_one_side(tmp_path):
    mixed = pd.DataFrame({"text": "yes", "topic": ["a"] * 75 + ["b"] * 25})
    rows = pd.concat([headlines(150), mixed], ignore_index=True).reset_index()
    left = rows_of(kept(rows, tmp_path, text="text", label="topic", id="index")).to_pandas()
    left = left[left.text_0 == "yes"]
    assert left.label.value_counts().to_dict() == {"a": 6, "b": 2}
    assert (left.key.nunique(), left.is_judged.sum()) == (1, 1)


def test_items_that_are_usually_in_many_groups_all_stay(tmp_path):
    """Which songs go together is all that playlists tell."""
    random, songs = np.random.default_rng(0), headlines(150).text.to_numpy()
    lists = np.concatenate([random.choice(songs, 10, replace=False) for _ in range(300)])
    frame = {"text": lists, "list": np.arange(3000) // 10}
    assert kept(frame, tmp_path, text="text", group="list").manifest.rows == 3000


def test_a_very_large_group_may_lose_whole_blocks(monkeypatch):
    monkeypatch.setattr("scaleda.dataset.shard_writer.BLOCK_BYTES", 4000)
    rows = tweets().to_pandas()
    texts = ["orbit comet", *["buy a rocket now"] * 300, "lunar nebula"]
    spam = pd.DataFrame(
        {"author": "bot", "text": texts, "topic": "space", "id": -np.arange(1, 303)}
    )
    model = scaleda.LogisticLDA(folds=0)
    model.fit(pd.concat([rows, spam]), text="text", group="author", id="id", label="topic")
    assert model.score(tweets(seed=1)) > 0.95


def test_a_viral_post_is_counted_but_is_typical_once_and_names_nothing(caplog):
    caplog.set_level("INFO", "scaleda")
    viral = [f"RT @fan{n}: free tickets giveaway for the orbit rocket comet" for n in range(120)]
    topics = scaleda.LogisticLDA(len(TOPICS)).fit(documents()["text"].to_pylist() + viral).topics_
    assert "119 of the 280 rows are copies" in caplog.text
    assert sum("giveaway" in item["text"] for topic in topics for item in topic["typical"]) <= 1
    assert not any("giveaway" in topic["name"] for topic in topics)
    assert max(topic["size"] for topic in topics) > 0.3


@pytest.mark.parametrize("group", [None, "author"])
def test_without_ids_the_order_of_rows_and_files_changes_no_weight(group, cli, tmp_path):
    rows = tweets(60).to_pandas()[["author", "text", "own_topic"]]
    rows.to_csv(tmp_path / "all.csv", index=False)
    for number, part in rows.sample(frac=1, random_state=0).groupby(np.arange(len(rows)) % 2):
        part.to_csv(tmp_path / f"part{number}.csv", index=False)
    flags = ["--group", group, "--item-label"] if group else ["--label"]
    flags = "--text", "text", *flags, "own_topic", "epochs=3", "--no-track"
    first, second = (
        saved_model(cli("train", "logistic-lda", tmp_path / name, *flags).out.strip())
        for name in ("all.csv", "part*.csv")
    )
    np.testing.assert_equal(first.weights.tensors, second.weights.tensors)
    assert first.manifest.calibration == second.manifest.calibration

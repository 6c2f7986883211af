"""Texts, dates and labels as people write them give what the clean ones would."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import scaleda
from scaleda.inputs.dates import as_dates, date_format
from scaleda.tasks.detection import tag_separator
from tests.corpora import TOPICS, WORDS, headlines, sentence, tweets

FRAMES = "Need a {} tutor", "Who can teach me {}", "Looking for {} lessons", "Is {} hard to learn"


def requests(count, topics=TOPICS):
    random, own = np.random.default_rng(0), np.resize(topics, count)
    return pd.DataFrame({"text": [sentence(random, topic, 8) for topic in own], "topic": own})


def purity(found, truth):
    return pd.crosstab(found, np.asarray(truth)).max(axis=1).sum() / len(found)


def with_noise(texts):
    """So that no two are copies."""
    noise = headlines(len(texts), words=3, clarity=0)["text"]
    return [f"{text} {words}" for text, words in zip(texts, np.asarray(noise), strict=True)]


@pytest.mark.parametrize("share", [1, 0.3])
def test_footers_decide_no_topic_and_no_name(share):
    rows, random = requests(400), np.random.default_rng(1)
    footers = [" ".join(f"legal{k}{letter}" for letter in "abcdefghijklmnopqrst") for k in "wxyz"]
    rows.text += np.where(random.random(400) < share, "\n-- " + random.choice(footers, 400), "")
    model = scaleda.LogisticLDA(topics=4).fit(rows, text="text")
    assert purity(model.predict(rows), rows.topic) > 0.97
    assert not any("legal" in str([t["name"], t["words"][:10]]) for t in model.topics_)


def test_one_accounts_posts_name_no_topic_and_are_typical_once():
    rows, random = tweets(200, size=2).to_pandas(), np.random.default_rng(0)
    posts = [f"Zorbix Deals {sentence(random, 'space', 10)}" for _ in range(40)]
    rows = pd.concat([rows, pd.DataFrame({"author": "shop", "text": posts})])
    topics = scaleda.LogisticLDA(topics=4).fit(rows, text="text", group="author").topics_
    assert not any("Zorbix" in topic["name"] for topic in topics)
    assert all(sum("Zorbix" in row["text"] for row in t["typical"]) <= 1 for t in topics)


@pytest.mark.parametrize(
    "names",
    [
        ["C", "C++", "C#", "R", "Go", "IT", "Java"],
        ["sign in", "sign up", "sign out", "check in", "check out"],
    ],
)
def test_a_row_gets_the_topic_that_it_names(names):
    texts = with_noise([frame.format(name) for frame in FRAMES * 8 for name in names])
    model = scaleda.LogisticLDA(taxonomy=names).fit(pd.DataFrame({"text": texts}), text="text")
    items = model.assign(pd.DataFrame({"text": texts})).rows
    assert items.topic.tolist() == names * 32
    assert set(items.status) == {"ok"}


def test_keywords_are_found_in_capitals_and_without_their_accents():
    keywords = {"road": "straße", "broken": "kırık", "return": "devolución"}
    texts = with_noise([*keywords.values(), "STRASSE", "KIRIK", "devolucion"] * 10)
    taxonomy = [{"topic": topic, "keywords": [word]} for topic, word in keywords.items()]
    model = scaleda.LogisticLDA(taxonomy=taxonomy).fit(pd.DataFrame({"text": texts}), text="text")
    items = model.assign(pd.DataFrame({"text": ["Strasse", "KIRIK", "DEVOLUCION"]})).rows
    assert items.topic.tolist() == [*keywords]
    assert set(items.status) == {"ok"}


def test_emoticons_are_evidence():
    rows = pd.DataFrame({"text": [":)", ":-(", "good", "bad"] * 10, "label": ["up", "down"] * 20})
    shares = scaleda.LogisticLDA().fit(rows, text="text", label="label").shares(rows[:2])
    assert dict(zip(shares.topic, shares["count"], strict=True)) == {"up": 1, "down": 1}


def test_the_stop_words_of_every_language_and_the_users_own_name_nothing():
    idle = "der die und nicht ist ein mit auf für von", "и в не на что это как по из за"
    rows, random = requests(300), np.random.default_rng(0)
    rows.text += [f" Acme {' '.join(random.choice(idle[n % 2].split(), 6))}" for n in range(300)]
    model = scaleda.LogisticLDA(topics=4, extra_stop_words=["ACME"]).fit(rows, text="text")
    listed = {word for t in model.topics_ for word in [*t["words"], *t["name"].lower().split(", ")]}
    assert not listed & {"acme", *" ".join(idle).split()}
    assert purity(model.predict(rows), rows.topic) > 0.97


def test_a_tiny_file_gets_a_topic_for_each_plain_subject():
    rows = requests(24, TOPICS[:3])
    found = scaleda.LogisticLDA(topics="auto").fit(rows, text="text").predict(rows)
    assert 3 <= len(set(found)) <= 5
    assert purity(found, rows.topic) == 1


@pytest.mark.parametrize(
    "written",
    [
        "31/01/2025 12:00",
        "01/31/2025 12:00 PM",
        "1/31/25",
        "31.01.2025",
        "31-01-2025",
        "31 Jan 2025",
        "January 31, 2025 at 1:05 PM",
        "2025-1-31",
        "20250131",
        "1738324800",
        1738324800000,
        45688.5,
        "Fri Jan 31 12:00:00 +0000 2025",
        "Sat, 01 Feb 2025 00:30:00 +0100",
    ],
)
def test_usual_dates_are_read(written):
    values = pa.array([written, None])
    assert list(map(str, as_dates(values, "d", date_format([values], "d")).to_pylist())) == [
        "2025-01-31",
        "None",
    ]


def test_one_format_serves_a_whole_column_and_doubt_is_named(cli, tweet_model_folder, tmp_path):
    assert date_format([pa.array(["03/04/2025"]), pa.array(["04/13/2025"])], "d") == "%m/%d/%Y"
    tweets(4)[:4].to_pandas().assign(sent=["03/04/2025 10:00", "05/04/2025 11:00"] * 2).to_csv(
        tmp_path / "r.csv"
    )
    cli("score", tweet_model_folder, tmp_path / "r.csv", "--keep", "sent", "--out", tmp_path / "s")
    command = "shares", tmp_path / "s", "--period", "month", "--json"
    assert "--date-format" in cli(*command, status=2).err
    for form, months in {"%d/%m/%Y": ["04"], "%m/%d/%Y %H:%M": ["03", "05"]}.items():
        found = json.loads(cli(*command, "--date-format", form).out)
        assert sorted({row["month"][5:] for row in found}) == months


def test_auto_reads_typed_lists_as_tags_and_says_so(cli, tmp_path):
    random = np.random.default_rng(0)
    tags = [random.choice(TOPICS, random.integers(1, 3), replace=False) for _ in range(80)]
    texts = [" ".join(sentence(random, tag) for tag in own) for own in tags]
    pd.DataFrame({"text": texts, "tags": map(", ".join, tags)}).to_csv(tmp_path / "r.csv")
    flags = "--text", "text", "--label", "tags", "--no-track", "--out", tmp_path / "model"
    assert (
        "read as lists of tags"
        in cli("train", "auto", tmp_path / "r.csv", *flags, "tune=false").err
    )
    assert sorted(scaleda.load(tmp_path / "model").classes_) == TOPICS


@pytest.mark.parametrize(
    "labels",
    [
        ["Food, Drink", "Home, Garden", "Travel"],
        ["Paris, Texas", "Paris, France", "Nice, France", "Nice, Texas"],
        ["1,5", "2,5", "5,1", "1,2"],
    ],
)
def test_other_labels_with_commas_are_no_tags(labels):
    assert tag_separator(labels) is None


def test_auto_reads_ratings_as_numbers_or_names_the_setting(caplog):
    rows = requests(60)
    rows["stars"] = rows["code"] = rows.topic.map({t: k for k, t in enumerate(WORDS, 1)})
    rated = scaleda.Auto(tune=False).fit(rows, text="text", label="stars").predict(rows)
    assert (rated % 1).any()
    assert np.corrcoef(rated, rows.stars)[0, 1] > 0.9
    assert scaleda.Auto(tune=False).fit(rows, text="text", label="code").classes_.tolist() == [
        1,
        2,
        3,
        4,
    ]
    assert "task=regression" in caplog.text

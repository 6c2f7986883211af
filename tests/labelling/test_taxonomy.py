"""Training from the names of topics, with no label or a few."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import scaleda
from scaleda import ScaledaError
from tests.corpora import TOPICS, WORDS, documents, pins, reviews, tweets
from tests.support import write

PARENTS = {"baseball": "leisure", "cooking": "leisure", "space": "work", "startup": None}
TAXONOMY = pd.DataFrame(
    {"topic": t, "keywords": ", ".join(WORDS[t][:2]), "parent": PARENTS[t]} for t in TOPICS
)
TEXTS = {"text": "text", "id": "id"}


def accuracy(model, rows, truth="topic"):
    return np.mean(model.predict(rows) == rows[truth].to_numpy())


def without_keywords(rows):
    """The rows that no keyword gives away."""
    frame = rows.to_pandas()
    return frame[~frame.text.str.contains("|".join(w for t in TOPICS for w in WORDS[t][:2]))]


@pytest.fixture(scope="module")
def named():
    return scaleda.LogisticLDA(taxonomy=TAXONOMY).fit(tweets(), **TEXTS, group="author")


def test_two_keywords_teach_the_rest_of_each_topics_words(named):
    new = without_keywords(tweets(seed=1)).assign(author=lambda rows: rows.id)
    assert [topic["topic"] for topic in named.topics_] == TOPICS
    assert accuracy(named, new, "own_topic") > 0.9
    names_alone = scaleda.LogisticLDA(taxonomy=TAXONOMY, spread=False)
    assert accuracy(names_alone.fit(tweets(), **TEXTS, group="author"), new, "own_topic") < 0.6


def test_the_sizes_of_named_topics_are_the_datas_own():
    rows = documents(800).to_pandas()
    counts = dict(zip(TOPICS, (200, 80, 35, 18), strict=True))
    rows = pd.concat(rows[rows.topic == topic][:count] for topic, count in counts.items())
    sizes = [t["size"] for t in scaleda.LogisticLDA(taxonomy=TAXONOMY).fit(rows, **TEXTS).topics_]
    np.testing.assert_allclose(sizes, np.array([*counts.values()]) / len(rows), atol=0.04)


def test_scores_carry_the_broader_topic_and_evaluation_has_both_levels(named):
    new = tweets(seed=1).to_pandas()
    scores = named.assign(new.assign(parent="own"), keep=["parent"])
    for table in (scores.items, scores.groups):
        assert list(table.parent) == [PARENTS[topic] or topic for topic in table.topic]
    assert set(scores.items.input_parent) == {"own"}
    swapped = new.assign(own_topic=new.own_topic.replace({"baseball": "cooking"}))
    items = named.evaluate(swapped, item_label="own_topic")["items"]
    assert items["accuracy"] < 0.8 < 0.95 < items["parents"]["accuracy"]
    assert set(items["parents"]["per_topic"]) == {"leisure", "work", "startup"}
    tree = {b["name"]: sorted(c["topic"] for c in b["children"]) for b in named.topic_tree_}
    assert tree == {"leisure": ["baseball", "cooking"], "work": ["space"], "startup": []}


def test_labels_add_to_the_names_and_teach_a_topic_that_has_only_a_code():
    rows = documents().to_pandas().replace({"topic": {"space": "1.2"}})
    taxonomy = TAXONOMY.assign(topic=["baseball", "cooking", "1.2", "startup"])
    taxonomy.loc[2, "keywords"] = None
    model = scaleda.LogisticLDA(taxonomy=taxonomy)
    with pytest.raises(ScaledaError, match=r"The names '1\.2' say nothing"):
        model.fit(rows, **TEXTS)
    assert accuracy(model.fit(rows, **TEXTS, group_labels={"d2": "1.2", "d6": "1.2"}), rows) > 0.95


def test_rows_that_fit_no_name_go_to_other():
    model = scaleda.LogisticLDA(taxonomy=TAXONOMY[:3], other=True).fit(documents(), **TEXTS)
    new = documents(seed=1).to_pandas().replace({"topic": {"startup": "other"}})
    assert accuracy(model, new) > 0.9
    assert list(model.predict(["violin cello sonata oboe"])) == ["other"]


def test_short_texts_that_hold_no_keyword_are_not_taken_for_other():
    model = scaleda.LogisticLDA(taxonomy=TAXONOMY, other=True)
    model.fit(tweets(), **TEXTS, group="author")
    assert accuracy(model, without_keywords(tweets(seed=1)), "own_topic") > 0.85


def test_other_needs_no_training_row_of_its_own():
    rows = documents().to_pandas()
    model = scaleda.LogisticLDA(other=True).fit(rows[rows.topic != "space"], **TEXTS, label="topic")
    new = documents(seed=1).to_pandas().replace({"topic": {"space": "other"}})
    assert accuracy(model, new[new.topic == "other"]) == 1
    assert accuracy(model, new) > 0.9


def test_with_other_seed_words_do_not_take_every_row():
    seeds = {topic: WORDS[topic][:2] for topic in TOPICS[:3]}
    model = scaleda.LogisticLDA(seed_words=seeds, other=True).fit(documents(), **TEXTS)
    assert accuracy(model, documents().to_pandas().replace({"topic": {"startup": "other"}})) > 0.9


def test_further_topics_show_what_the_list_misses_and_can_be_edited_and_distilled():
    model = scaleda.LogisticLDA(4, taxonomy=TAXONOMY[:2]).fit(documents(), **TEXTS)
    found = {t["topic"]: set(t["words"][:3]) for t in model.topics_[2:]}
    subjects = {t: s for t, words in found.items() for s in TOPICS if words <= {*WORDS[s], "pitch"}}
    assert sorted(subjects.values()) == ["space", "startup"]
    new = documents(seed=1).to_pandas()
    assert np.mean(pd.Series(model.predict(new)).replace(subjects) == new.topic) > 0.95
    assert set(model.merge_topics("t2", "t3").predict(new)) == {"baseball", "cooking", "t2"}


def test_retraining_keeps_the_taxonomy(named):
    labels = dict(zip(*tweets().select(["id", "own_topic"])[:12].to_pydict().values(), strict=True))
    later = scaleda.LogisticLDA().fit(
        tweets(), **TEXTS, group="author", item_labels=labels, start_from=named
    )
    assert [topic["parent"] for topic in later.topics_] == list(PARENTS.values())


def test_a_student_keeps_the_parents(named):
    scores = named.distill(tweets()).assign(tweets(seed=1)).items.to_pandas()
    assert list(scores.parent) == [PARENTS[topic] or topic for topic in scores.topic]


def test_names_alone_can_tag_groups():
    model = scaleda.LogisticLDA(taxonomy=TAXONOMY, task="multilabel")
    rows = tweets().to_pandas()
    assert model.fit(rows, **TEXTS, group="author").score(rows, [[t] for t in rows.topic]) > 0.9


def test_a_taxonomy_can_name_tags():
    model = scaleda.LogisticLDA(taxonomy=TAXONOMY)
    rows = reviews().to_pandas()
    model.fit(rows, **TEXTS, group_labels=rows[["id", "tags"]][:12])
    assert model.score(rows, rows.tags) > 0.85


@pytest.mark.parametrize(
    "content",
    [
        b'topic,keywords\nspace,"orbit, rocket"\ncooking,oven|garlic\n',
        "Ours\nTopic; Keywords\n space ;orbit,rocket\n;\ncooking;oven,garlic\n".encode("utf-16"),
    ],
)
def test_a_taxonomy_file_as_people_save_it(content, cli, tmp_path):
    (file := tmp_path / "topics.csv").write_bytes(content)
    rows, out = write(documents(), tmp_path / "rows.parquet"), tmp_path / "model"
    train = "train", "auto", rows, "--text", "text", "--taxonomy", file, "--no-track", "--out", out
    assert "its accuracy is unknown" in cli(*train).err
    stored = json.loads((out / "manifest.json").read_text())["settings"]["taxonomy"]
    keywords = {"space": ["orbit", "rocket"], "cooking": ["oven", "garlic"]}
    assert {entry["topic"]: entry["keywords"] for entry in stored} == keywords
    file.write_text("topic\norbit\noven\n")
    assert "--overwrite" in cli(*train, status=2).err


@pytest.mark.parametrize(
    ("settings", "labels", "message"),
    [
        ({"taxonomy": pa.table({"name": ["a"]})}, None, "has no column 'topic'"),
        ({"taxonomy": ["oven", "orbit", "oven"]}, None, "lists 'oven' more than once"),
        ({"taxonomy": {"topic": [None], "keywords": ["a"]}}, None, "must name a topic in each row"),
        ({"taxonomy": TAXONOMY}, {"d0": "spaec"}, "not in the taxonomy.*Did you mean 'space'"),
        ({"taxonomy": TAXONOMY, "topics": 3}, None, "fewer than the 4"),
        ({"taxonomy": TAXONOMY, "topics": "auto"}, None, "Give a number"),
        ({"taxonomy": TAXONOMY, "items": "words"}, None, "leave out items=words"),
        ({"taxonomy": ["qq", "zz"]}, None, "No row resembles any topic"),
        ({"other": True, "topics": 3}, None, "other=true needs named topics"),
        ({"other": True}, {"d0": ["a", "b"]}, "other=true is for classes"),
        ({"other": True}, {"d0": "a", "d1": "Other"}, "Spell 'Other'"),
        ({"spread": True, "topics": 3}, None, "spread=true needs classes"),
    ],
)
def test_what_cannot_work_is_refused(settings, labels, message):
    with pytest.raises(ScaledaError, match=message):
        scaleda.LogisticLDA(**settings).fit(documents(), **TEXTS, group_labels=labels)


def test_a_taxonomy_needs_texts():
    with pytest.raises(ScaledaError, match="matched with texts"):
        scaleda.LogisticLDA(taxonomy=TAXONOMY).fit(pins(), vector="vector")


def test_a_name_that_nothing_resembles_draws_a_warning(caplog):
    scaleda.LogisticLDA(taxonomy=["oven", "orbit", "qqq"]).fit(documents(), **TEXTS)
    assert "Hardly any row resembles 'qqq'" in caplog.text

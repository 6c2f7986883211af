"""Backing off to a parent, and learning from labels that name only one."""

import json
from string import ascii_lowercase

import numpy as np
import pandas as pd
import pytest

import scaleda

PARENTS = {"apple": "fruit", "pear": "fruit", "cod": "fish", "eel": "fish", "oak": "tree"}
COLUMNS = {"text": "text", "label": "label", "parent": "parent"}


def products(count, seed=0, telling=0.5, words=5, mute=0.0):
    """Each has a word of its parent, and some have one of their class."""
    random = np.random.default_rng(seed)
    labels = random.choice(list(PARENTS), count)

    def word(parent):
        letters = np.random.default_rng([sum(map(ord, parent)), random.integers(words)])
        return "".join(letters.choice(list(ascii_lowercase), 8)) * (random.random() >= mute)

    texts = [
        f"{word(PARENTS[label])} {label * (random.random() < telling)} "
        + " ".join(f"w{n}" for n in random.integers(300, size=4))
        for label in labels
    ]
    return pd.DataFrame({"text": texts, "label": labels, "parent": [*map(PARENTS.get, labels)]})


@pytest.fixture(scope="module")
def model():
    return scaleda.LogisticLDA().fit(products(1500, mute=0.3), **COLUMNS)


@pytest.mark.parametrize("limit", [{"precision": 0.9}, {"min_confidence": 0.8}])
def test_a_row_that_is_sure_only_of_its_parent_says_so(model, limit):
    new = products(1000, seed=1, mute=0.3)
    found = model.assign(new, **limit).groups
    assert (found.parent == found.label.map(PARENTS)).all()
    assert (found.parent_confidence >= found.confidence).all()
    assert abs(found.parent_confidence.mean() - (found.parent == new.parent).mean()) < 0.04
    broad = found.status == "parent_only"
    assert broad.mean() > 0.15
    assert (found.parent == new.parent)[broad].mean() > 0.88
    assert (found.label == new.label)[broad].mean() < 0.7
    assert set(model.assign(new).groups.status) == {"ok"}


def test_a_row_that_is_unsure_of_its_parent_too_stays_low_confidence(model):
    assert model.assign(["w1 w2 w3"], precision=0.9).groups["status"][0].as_py() == "low_confidence"


def test_the_commands_count_and_measure_the_parents(model, cli, tmp_path):
    model.save(tmp_path / "model")
    new = products(400, seed=1)
    new.assign(label=new.label.where(new.index >= 100, new.parent)).to_csv(tmp_path / "new.csv")
    rows = tmp_path / "model", tmp_path / "new.csv", "--precision", 0.9
    assert "marked parent_only" in cli("score", *rows, "--out", tmp_path / "scores").err
    groups = json.loads(cli("evaluate", *rows, "--json").out)["groups"]
    assert (groups["labelled"], groups["unseen_labels"]) == (300, [])
    assert sum(each["count"] for each in groups["parents"]["per_topic"].values()) == 400
    assert groups["passed"]["parent_only"]["precision"] > 0.95
    assert "give only a parent" in cli("evaluate", *rows).out


def test_calibrate_fits_the_parents_confidence_too(model):
    noisy = products(600, seed=2)
    noisy.loc[:199, "label"] = np.random.default_rng(0).permutation(noisy.label[:200])
    found = model.calibrate(noisy).assign(noisy).groups
    right = (found.parent == noisy.label.map(PARENTS)).mean()
    assert right < 0.85
    assert abs(found.parent_confidence.mean() - right) < 0.04


@pytest.mark.parametrize("form", ["blank", "named", "taxonomy", "items", "groups", "spread"])
def test_labels_that_name_only_a_parent_teach_it(form):
    """The words of the parents are so many that the few classes' labels show hardly any."""
    rows, new = products(1200, words=100), products(300, seed=1, telling=0, words=100)
    is_broad = rows.index >= 60
    rows["label"] = rows.label.mask(is_broad, None if form == "blank" else rows.parent.str.upper())
    rows["user"], new["user"] = rows.index, new.index
    settings, columns = {"spread": True} if form == "spread" else {}, COLUMNS
    if form == "taxonomy":
        settings["taxonomy"] = [{"topic": t, "parent": p} for t, p in PARENTS.items()]
        columns = {"text": "text", "label": "label"}
    if form in ("items", "groups"):
        role = "item_label" if form == "items" else "label"
        columns = {"text": "text", "group": "user", role: "label", "parent": "parent"}

    def accuracy(rows):
        model = scaleda.LogisticLDA(**settings).fit(rows, **columns)
        assert set(model.classes_) == set(PARENTS)
        return (model.assign(new).groups.parent == new.parent).mean()

    assert accuracy(rows) > accuracy(rows[~is_broad]) + 0.2


def test_codes_of_classes_and_of_parents_are_kept_apart():
    rows = products(300)
    classes, parents = (pd.factorize(rows[name], sort=True)[0] for name in ("label", "parent"))
    rows = rows.assign(label=pd.array(classes, "Int64"), parent=parents)
    rows.loc[:49, "label"] = None
    model = scaleda.LogisticLDA(tune=False).fit(rows, **COLUMNS)
    assert model.classes_.tolist() == [0, 1, 2, 3, 4]
    assert [topic["parent"] or topic["topic"] for topic in model.topics_] == [*"10021"]


def test_a_class_under_two_parents_is_refused_unless_one_is_a_slip():
    rows = products(300)
    rows.loc[rows.index[rows.label == "oak"][:2], "parent"] = "fish"
    rows.loc[rows.index[rows.label == "cod"][:25], "parent"] = " FISH"
    model = scaleda.LogisticLDA(tune=False).fit(rows, **COLUMNS)
    assert {t["topic"]: t["parent"] for t in model.topics_} == PARENTS
    with pytest.raises(scaleda.ScaledaError, match="'misc' stands under several parents"):
        model.fit(rows.assign(label=rows.label.mask(rows.index < 60, "misc")), **COLUMNS)


def test_a_retraining_keeps_the_parents(model):
    again = scaleda.LogisticLDA().fit(
        products(300, 3), text="text", label="label", start_from=model
    )
    assert {t["topic"]: t["parent"] for t in again.topics_} == PARENTS

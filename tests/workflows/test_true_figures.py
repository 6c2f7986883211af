"""What scaleda prints of a model is borne out on new rows, whatever the training file held."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import scaleda
from benchmarks.honesty import variants
from scaleda.dataset.random_labels import are_random, draw_places
from scaleda.estimators.base import saved_model
from tests.corpora import TOPICS, headlines, tweets
from tests.report.pages import report
from tests.support import make_dataset, write

DATA = os.environ.get("SCALEDA_TEST_DATA")
COLUMNS = {"text": "text", "label": "topic"}


@pytest.fixture(scope="module")
def model():
    return scaleda.LogisticLDA().fit(headlines(300), **COLUMNS)


@pytest.fixture(scope="module", params=["planted", "huffpost"])
def corpus(request):
    """Training rows and new rows."""
    if request.param == "planted":
        rows = headlines(3300, clarity=0.07).rename(columns={"topic": "label"})
    elif DATA:
        rows = pd.read_parquet(Path(DATA, "huffpost/train.parquet")).sample(3300, random_state=0)
    else:
        pytest.skip("SCALEDA_TEST_DATA is not set")
    return rows[:300], rows[300:]


@pytest.mark.parametrize("name", list(variants(headlines(8).assign(label="a"), 0))[1:])
def test_accuracy_and_precision_hold_with_copies(name, corpus):
    known, new = (variants(rows, 0)[name] for rows in corpus)
    group = "author" if "author" in known else None
    model = scaleda.LogisticLDA(tune=False).fit(known, text="text", label="label", group=group)
    found = model.evaluate(new, precision=0.9)["groups"]
    error = 0.5 / np.sqrt(model.validation_["count"])
    gap = model.validation_["model"]["accuracy"] - found["accuracy"]
    assert -3 * error < gap < 2 * error  # each fold's model has a fifth fewer labels
    assert (found["passed"]["precision"] or 1) >= 0.87


def test_a_viral_post_and_thanks_in_every_group_leave_all_groups_to_validate_on():
    rows = tweets().to_pandas()
    each = rows.drop_duplicates("author")
    rows = pd.concat(
        [rows, each.assign(text="thanks"), each.assign(text="the best thing ever seen")]
    )
    model = scaleda.LogisticLDA(tune=False).fit(rows, group="author", **COLUMNS)
    assert model.validation_["count"] == 120


def test_evaluate_leaves_out_the_training_rows_however_they_are_written(model, cli, tmp_path):
    known, new = headlines(300), headlines(200, seed=1)
    altered = known.assign(text=[f"RT @a: {text.title()} " for text in known.text])
    pd.concat([altered, new]).to_csv(file := tmp_path / "mixed.csv")
    model.save(folder := tmp_path / "model")
    outcome = cli("evaluate", folder, file, "--json")
    found, clean = json.loads(outcome.out), model.evaluate(new)
    assert (found["left_out"], clean["left_out"]) == (300, 0)
    assert found["groups"]["per_topic"] == clean["groups"]["per_topic"]
    assert "Left out 300 rows" in outcome.err
    assert (
        json.loads(cli("evaluate", folder, file, "--json", "--seen").out)["groups"]["count"] == 500
    )
    assert "accuracy" not in model.evaluate(altered)["groups"]


def test_a_retrained_model_knows_the_rows_of_its_parent_too(model):
    child = scaleda.LogisticLDA().fit(headlines(100, seed=2), start_from=model, **COLUMNS)
    assert (
        child.evaluate(pd.concat(headlines(n, s) for n, s in [(300, 0), (100, 2), (50, 3)]))[
            "left_out"
        ]
        == 400
    )


def test_evaluate_says_what_passes_and_lists_the_weakest_class_first(model, cli, tmp_path):
    new = headlines(500, seed=1)
    model.save(folder := tmp_path / "model")
    command = (
        "evaluate",
        folder,
        write(pa.table(new), tmp_path / "new.parquet"),
        "--precision",
        0.95,
    )
    found = json.loads(cli(*command, "--json").out)["groups"]
    groups = model.assign(new, precision=0.95).groups.assign(truth=new.topic)
    passed = groups[groups.status == "ok"]
    assert 0 < found["passed"]["share"] == len(passed) / 500 < 1
    assert found["passed"]["precision"] == (passed.label == passed.truth).mean()
    own = passed[passed.label == "space"]
    assert found["passed"]["per_topic"]["space"] == {
        "count": len(own),
        "share": len(own) / (groups.label == "space").sum(),
        "precision": (own.truth == "space").mean(),
    }
    scores = [row["f1"] for row in found["per_topic"].values()]
    assert scores == sorted(scores)
    assert f"groups that pass: {len(passed) / 500:.1%}" in cli(*command).out


def test_calibrate_restores_the_precision_when_the_mix_has_moved(model, cli, tmp_path):
    """Half of today's rows that read like cooking or start-ups are about space."""

    def today(seed):
        rows = headlines(1500, seed)
        is_moved = rows.topic.isin(["cooking", "startup"]) & (rows.index % 2 == 0)
        return rows.assign(topic=rows.topic.mask(is_moved, "space"))

    new = today(1)
    assert model.evaluate(new, precision=0.9)["groups"]["passed"]["precision"] < 0.8
    model.save(tmp_path / "old")
    today(2).to_csv(sample := tmp_path / "sample.csv")
    cli("calibrate", tmp_path / "old", sample, "--out", tmp_path / "new")
    fresh = scaleda.load(tmp_path / "new")
    np.testing.assert_array_equal(fresh.transform(new), model.transform(new))
    found = fresh.evaluate(new, precision=0.7)["groups"]
    assert found["passed"]["precision"] >= 0.7
    assert found["ece"] < 0.05
    assert (fresh.evaluate(new, precision=0.9)["groups"]["passed"]["precision"] or 1) >= 0.87
    assert saved_model(fresh).fingerprint != saved_model(model).fingerprint
    with pytest.raises(scaleda.ScaledaError, match="trained on these rows"):
        model.calibrate(headlines(300))
    with pytest.raises(scaleda.ScaledaError, match="at least 20 labels"):
        model.calibrate(new[:10])


def test_a_night_says_when_its_mix_is_far_from_the_calibrations(model, cli, tmp_path):
    usual = headlines(2000, seed=1)
    skewed = usual[usual.topic == "space"]
    models = {"trained": model, "calibrated": model.calibrate(skewed)}
    for name, each in models.items():
        each.save(tmp_path / name)
        for number, rows in enumerate((usual, skewed)):
            rows.to_parquet(file := tmp_path / "night.parquet")
            said = cli(
                "nightly",
                tmp_path / name,
                file,
                "--no-track",
                "--out",
                tmp_path / f"{name}{number}",
            ).err
            assert ("scaleda calibrate" in said) == ((rows is skewed) == (each is model))


def test_items_have_no_confidence_until_some_have_labels(tweet_model):
    new = tweets(200, seed=1, purity=0.5).to_pandas()
    result = tweet_model.assign(new, precision=0.6)
    assert result.items.confidence.isna().all()
    assert "ok" not in set(result.items.status)
    assert "ok" in set(result.groups.status)
    assert "ece" not in tweet_model.evaluate(new, item_label="own_topic")["items"]
    fresh = tweet_model.calibrate(tweets(seed=2, purity=0.5), label=None, item_label="own_topic")
    items = fresh.assign(new).items
    assert items.confidence.mean() == pytest.approx((items.topic == new.own_topic).mean(), abs=0.03)
    assert fresh.assign(new).groups.confidence.equals(result.groups.confidence)


def test_chosen_labels_are_judged_by_the_random_ones_among_them():
    pool, new = headlines(1500).reset_index(), headlines(2000, seed=1)
    rows, sheets = pool.drop(columns="topic"), []
    model = scaleda.LogisticLDA(tune=False).fit(
        rows, text="text", id="index", group_labels=pool.topic[:12]
    )
    for _ in range(2):
        sheet = model.label_next(rows, 150, group_labels=sheets)
        sheets.append(pd.Series(pool.topic[sheet.group_id]))  # nothing is carried but the labels
        model.fit(rows, text="text", id="index", group_labels=sheets)
    assert 150 <= model.validation_["count"] < 180
    found = model.evaluate(new, label="topic", precision=0.9)["groups"]
    assert model.validation_["model"]["accuracy"] == pytest.approx(found["accuracy"], abs=0.07)
    assert found["passed"]["precision"] >= 0.87
    assert found["passed"]["share"] > 0.4


@pytest.mark.parametrize("count", [1, 30, 600, 20_000])
def test_labels_that_were_not_chosen_are_all_judged(count):
    ids = np.random.default_rng(count).integers(2**63, size=(20, count)).astype(np.uint64)
    assert all(are_random(each).all() for each in ids)


def test_the_random_labels_are_found_even_if_some_were_skipped():
    ids = np.random.default_rng(0).integers(2**63, size=10_000).astype(np.uint64)
    drawn = ids[np.argsort(draw_places(ids))[:100]]
    labelled = np.concatenate([drawn[::2], np.setdiff1d(ids[:100], drawn)])
    assert np.flatnonzero(are_random(labelled))[:50].tolist() == list(range(50))
    assert are_random(labelled).sum() < 55


def test_a_row_that_is_alone_in_its_class_is_not_doubted_for_that():
    rows = headlines(200, clarity=0.4)
    wrong = TOPICS[TOPICS.index(rows.topic[0]) - 1]
    rows.loc[0, "topic"], rows.loc[200] = wrong, ["tulip and rose bulbs", "garden"]
    suspects = scaleda.LogisticLDA(folds=0).fit(rows, **COLUMNS).label_check(rows, 20)
    assert suspects.group_id[0] == 0
    assert "garden" not in set(suspects.label)


def test_shards_may_have_no_unseen_row_and_new_rows_need_no_label(model, cli, tmp_path):
    model.save(folder := tmp_path / "model")
    rows = pd.concat([headlines(300), headlines(25, seed=1)])
    dataset = make_dataset(pa.table(rows), tmp_path, 40, **COLUMNS).folder
    found = json.loads(cli("evaluate", folder, dataset, "--json").out)
    assert (found["left_out"], found["groups"]["count"]) == (300, 25)
    assert "on 25 answers" in cli("calibrate", folder, dataset, "--out", tmp_path / "new").err
    page = report(model, rows[290:][["text"]], cli, tmp_path)
    assert "trained on 10 of these rows" in page["summary"]

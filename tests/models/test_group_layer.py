"""The fitted group layer: groups and their order help where they can, and never do harm."""

import itertools
from collections import Counter
from copy import copy

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import softmax

import scaleda
from scaleda.dataset import shard_writer
from scaleda.estimators.base import saved_model
from scaleda.models.logistic_lda.group_layer import GroupLayer, LayerModule
from tests.corpora import COMMON, WORDS, conversations, sentence, tweets
from tests.support import assert_same_scores, read_scores

COLUMNS = {"text": "text", "group": "group", "id": "id"}
QUICK = {"tune": False, "folds": 2, "epochs": 6, "ngrams": True}


def fit(rows, settings=QUICK, **columns):
    return scaleda.LogisticLDA(**settings).fit(rows, **COLUMNS, **columns)


def accuracy(model, rows):
    return (model.predict(rows) == rows.topic).mean()


@pytest.fixture(scope="module")
def ordered():
    return fit(conversations(), item_label="topic", order="position")


def test_the_messages_are_those_of_an_exact_chain():
    random = np.random.default_rng(0)
    p, table, ends = (
        softmax(random.normal(size=(7, 3)), 1),
        random.normal(size=(3, 3)),
        random.normal(size=(2, 3)),
    )
    layer = GroupLayer(
        pull=0,
        stay=1,
        follows=table.ravel().tolist(),
        first=ends[0].tolist(),
        last=ends[1].tolist(),
        most_shift=99,
    )
    shifts = LayerModule(layer, 3).shifts(
        p.astype("f"), np.ones(7, "f"), np.array([0, 5, 7]), np.zeros((2, 3), "f")
    )
    expected = np.zeros((5, 3))
    for path in itertools.product(range(3), repeat=5):
        steps = sum(table[a, b] + (a == b) for a, b in itertools.pairwise(path))
        expected[range(5), path] += p[range(5), path].prod() * np.exp(
            steps + ends[0, path[0]] + ends[1, path[-1]]
        )
    found = softmax(np.log(p) + shifts, 1)[:5]
    np.testing.assert_allclose(found, expected / expected.sum(1, keepdims=True), atol=1e-5)


def test_neighbours_explain_small_talk_and_training_says_so(ordered):
    new, plain = conversations(seed=1), fit(conversations(), item_label="topic")
    assert accuracy(ordered, new) > 0.85 > 0.72 > accuracy(plain, new)
    gain = ordered.validation_["group_gain"]
    assert gain["uses_order"]
    assert gain["in_groups"] == pytest.approx(accuracy(ordered, new), abs=0.06)
    assert gain["alone"] < 0.7


def test_the_order_is_that_of_the_column_in_any_form_and_never_of_the_file(ordered, tmp_path):
    ordered.save(tmp_path)
    new = conversations(8, seed=1)
    expected, mixed = ordered.transform(new), new.sample(frac=1, random_state=0)
    times = pd.Timestamp("2026-01-31 23:59:55", tz="CET") + pd.to_timedelta(mixed.position, "s")
    forms = [
        mixed.position.astype(str),
        times,
        times.astype(str),
        mixed.position.map("00:{}:00".format).str.replace(r":(\d):", r":0\1:", regex=True),
    ]
    for form in forms:
        found = scaleda.load(tmp_path).transform(mixed.assign(position=form).drop(columns="id"))
        np.testing.assert_allclose(found, expected[mixed.index], atol=1e-5)
    tied = [ordered.transform(rows.assign(position=0).drop(columns="id")) for rows in (new, mixed)]
    np.testing.assert_allclose(tied[1], tied[0][mixed.index], atol=1e-5)
    with pytest.raises(scaleda.ScaledaError, match="neither a number nor a time"):
        ordered.transform(new.assign(position="first"))
    with pytest.raises(scaleda.ScaledaError, match="`order`"):
        ordered.transform(new, order=None)


def test_a_random_order_is_not_used():
    rows = conversations().assign(position=lambda r: np.random.default_rng(0).random(len(r)))
    assert not fit(rows, item_label="topic", order="position").validation_["group_gain"][
        "uses_order"
    ]


def test_which_topic_follows_which_is_learned():
    def reports(seed):
        rows, random = conversations(seed=seed, size=4), np.random.default_rng(seed)
        topics = np.array(list(WORDS))[(rows.position + rows.id // 4) % 4]
        texts = [
            sentence(random, t) if n % 2 else " ".join(random.choice(COMMON, 7))
            for n, t in enumerate(topics)
        ]
        return rows.assign(topic=topics, text=texts)

    model = fit(
        pd.concat(
            [reports(0), reports(2).assign(id=lambda r: -r.id - 1, group=lambda r: r.group + "b")]
        ),
        item_label="topic",
        order="position",
    )
    assert accuracy(model, reports(1)) > 0.9


def test_without_any_label_the_order_still_helps():
    def noisy(rows):
        random = np.random.default_rng(len(rows))
        words = ([own, own, *random.choice(list(WORDS), 3)] for own in rows.topic)
        return rows.assign(text=[" ".join(random.choice(WORDS[t]) for t in row) for row in words])

    rows, new = noisy(conversations(120, size=24)), noisy(conversations(seed=1, size=24))
    purities = []
    for order in (None, "position"):
        model = fit(rows, {"topics": 4, "epochs": 5}, order=order)
        purities.append(pd.crosstab(model.predict(new), new.topic).max(axis=1).sum() / len(new))
    assert purities[1] > purities[0] + 0.05


def test_groups_that_say_nothing_cost_nothing():
    def rows(seed):
        random, made = np.random.default_rng(seed), tweets(seed=seed, purity=0).to_pandas()
        texts = [sentence(random, topic, 1) + f" w{n}" for n, topic in enumerate(made.own_topic)]
        return made.assign(group=made.author, topic=made.own_topic, text=texts)

    alone = scaleda.LogisticLDA(folds=2).fit(rows(0), text="text", label="topic")
    grouped = fit(rows(0), {"folds": 2}, item_label="topic")
    assert accuracy(grouped, rows(1)) > accuracy(alone, rows(1)) - 0.015


@pytest.mark.parametrize("size", [10, 2000])
def test_an_item_with_clear_evidence_keeps_its_topic(size):
    model = fit(conversations(subjects=1), QUICK | {"pooling": True}, item_label="topic")
    assert saved_model(model).manifest.group_layer.pull > 0.5
    random = np.random.default_rng(0)
    texts = [
        " ".join(WORDS["space"]),
        "great thing",
        *(sentence(random, "cooking") for _ in range(size)),
    ]
    assert list(model.predict(pd.DataFrame({"text": texts, "group": "a"}))[:2]) == [
        "space",
        "cooking",
    ]


def test_a_long_group_is_scored_in_pieces_with_the_same_answers(
    ordered, cli, tmp_path, monkeypatch
):
    ordered.save(tmp_path / "model")
    rows = conversations(30, seed=1).assign(group="one", position=lambda r: r.id)
    rows.sample(frac=1, random_state=0).to_parquet(tmp_path / "rows.parquet")
    monkeypatch.setattr(shard_writer, "BLOCK_BYTES", 5000)
    cli("score", tmp_path / "model", tmp_path / "rows.parquet", "--out", tmp_path / "out")
    expected = ordered.assign(pa.Table.from_pandas(rows))
    assert_same_scores(read_scores(tmp_path / "out", "items"), expected.items)
    assert_same_scores(read_scores(tmp_path / "out", "groups"), expected.groups)


def test_the_memory_of_a_group_informs_its_items_and_its_label():
    model = fit(conversations(subjects=1), QUICK | {"pooling": True}, item_label="topic")
    row = pd.DataFrame({"text": ["great thing"], "group": "a"})
    for topic in ("space", "cooking"):
        found = model.assign(row, memory={"a": {topic: 20}})
        assert (found.items.topic[0], found.groups.label[0]) == (topic, topic)


def test_a_gpu_gives_the_same_answers(ordered, gpu, tmp_path):
    new = conversations(8, seed=1)
    expected = ordered.transform(new)
    ordered.save(tmp_path)
    found = scaleda.load(tmp_path).set_params(gpu=True).transform(new)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_an_explanation_gives_words_the_groups_part_and_the_items_that_carry_a_label(
    ordered, cli, tmp_path
):
    rows = pd.DataFrame({"text": ["rocket orbit today", "great thing", "the comet"], "group": "a"})
    rows = rows.assign(position=range(3), id=[7, 8, 9])
    found = ordered.assign(rows, explain=True)
    assert {word["word"] for word in found.items.explanation[0][:2]} == {"rocket", "orbit"}
    assert found.items.from_group[1] > 0.3 > found.items.from_group[0]
    assert [item["item_id"] for item in found.groups.key_items[0]] == [7, 9, 8]
    ordered.save(tmp_path / "model")
    rows.to_csv(tmp_path / "rows.csv")
    score = "score", tmp_path / "model", tmp_path / "rows.csv", "--out", tmp_path / "scores.csv"
    assert "--explain" in cli(*score, "--words").err
    cli(*score, "--explain", "--overwrite")
    weights = pd.read_csv(tmp_path / "scores.csv").explanation_weights[0].split("|")
    assert list(map(float, weights)) == pytest.approx(
        [w["weight"] for w in found.items.explanation[0]], abs=1e-3
    )


def test_confidence_holds_for_a_row_whose_group_is_known_only_from_memory(ordered):
    """It has no neighbours to hear then, and counts of answers are sharper than what it knows."""
    rows = conversations(400, seed=1)
    is_last = rows.position == rows.groupby("group").position.transform("max")
    memory, without = ordered.assign(rows[~is_last]).items, copy(ordered)
    calibration = saved_model(ordered).manifest.calibration.model_copy(update={"remembered": {}})
    without._saved = saved_model(ordered).with_facts(calibration=calibration)

    def error(model):
        found = model.assign(rows[is_last], memory=memory).items
        return abs(found.confidence.mean() - (found.topic == rows.topic[is_last]).mean())

    assert error(ordered) < 0.15 < error(without)


def test_earlier_scores_count_by_their_shares_unless_their_topic_was_corrected(ordered):
    rows = conversations(1, seed=2)
    earlier, new = ordered.assign(rows[:2]).items, rows[2:3]
    group, (first, second) = earlier.group_id[0], earlier.topics

    def shares(memory):
        return {
            each["topic"]: each["share"]
            for each in ordered.assign(new, memory=memory).groups.topics[0]
        }

    def counts(listed):
        return Counter({e["topic"]: e["share"] / sum(e["share"] for e in listed) for e in listed})

    assert shares(earlier) == pytest.approx(
        shares({group: counts(first) + counts(second)}), abs=1e-5
    )
    assert shares(earlier) != pytest.approx(shares(earlier[["group_id", "topic"]]), abs=1e-5)
    corrected = earlier.assign(topic=[right := first[1]["topic"], second[0]["topic"]])
    expected = shares({group: Counter([right]) + counts(second)})
    assert shares(corrected) == pytest.approx(expected, abs=1e-5)
    assert shares(earlier[:0]) == shares({})

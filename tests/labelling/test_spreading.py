"""A few labels, spread to the rows that have none."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import scaleda
from scaleda.dataset.splits import EVERYTHING
from scaleda.models.spreading import batches
from scaleda.models.spreading.phrases import unless_contradicted
from scaleda.storage.location import Location
from scaleda.training.batches import ExtendedBatches
from scaleda.training.checkpoint import Checkpoint
from scaleda.training.distributed import Communicator
from scaleda.training.loop import Trainer
from tests.corpora import documents, pins, tweets
from tests.support import make_dataset, prepare
from tests.workers import train_until


def subjects(count, seed):
    """Short texts of 4 subjects with 40 words each, so that a few labels show few of the words."""
    random, topics = np.random.default_rng(seed), np.arange(count) % 4
    words = np.random.default_rng(0).choice(list("bcdfghklmnprstvz"), (4, 40, 7))
    texts = [" ".join(map("".join, random.choice(words[topic], 5))) for topic in topics]
    return pd.DataFrame({"text": texts, "topic": topics.astype(str)})


def few(rows, count, column="topic"):
    return rows.assign(few=rows[column].where(rows.index < count))


def test_unlabelled_rows_teach_the_words_that_no_labelled_row_has():
    rows, new = few(subjects(800, 0), 8), subjects(400, 1)
    spread, alone = (
        scaleda.LogisticLDA(**given).fit(rows, text="text", label="few").score(new, new.topic)
        for given in ({}, {"spread": False})
    )
    assert alone < 0.85 < 0.97 < spread


def test_tags_are_spread_too():
    rows, new = (subjects(n, n).assign(tags=lambda r: r.topic.map(list)) for n in (800, 400))
    spread, alone = (
        scaleda.LogisticLDA(spread=on).fit(few(rows, 12, "tags"), text="text", label="few")
        for on in (True, False)
    )
    assert spread.score(new, new.tags) > alone.score(new, new.tags) + 0.15


def test_validation_turns_spreading_off_where_neighbours_have_other_labels():
    """The label is one word's doing, and the subjects that make the neighbourhoods say nothing."""
    rows = subjects(900, 0)
    verdicts = np.random.default_rng(0).choice(["yes", "no"], len(rows))
    rows = rows.assign(text=rows.text + " " + verdicts, verdict=verdicts)
    chosen = [
        scaleda.LogisticLDA().fit(few(rows, 60, column), text="text", label="few").best_params_
        for column in ("verdict", "topic")
    ]
    assert [settings.get("spread", False) for settings in chosen] == [False, True]


@pytest.mark.parametrize("level", ["label", "item_label"])
def test_vectors_in_groups(level):
    rows, column = pins().to_pandas(), "topic" if level == "label" else "own_topic"
    rows["few"] = rows[column].where(rows.author.isin([f"g{n}" for n in range(4)]))
    model = scaleda.LogisticLDA(spread=True)
    model.fit(rows, vector="vector", group="author", **{level: "few"})
    new = pins(seed=1).to_pandas()
    assert model.score(new, new.own_topic) > 0.9


def test_the_sample_is_bounded_and_yet_has_every_labelled_item(monkeypatch, tmp_path):
    rows = tweets(400).to_pandas()
    rows["few"] = rows.own_topic.where(rows.id % 100 == 0)
    table = pa.Table.from_pandas(rows)
    dataset = make_dataset(table, tmp_path, text="text", group="author", item_label="few")
    monkeypatch.setattr(batches, "MOST_POINTS", 100)
    monkeypatch.setattr(batches, "SUREST", 0)  # so that only the user's own labels are left
    monkeypatch.setattr("scaleda.batching.sample.MOST_WORDS", 2000)
    sample = ExtendedBatches(prepare(dataset).job, Communicator()).sample(EVERYTHING)
    assert len(np.unique(sample.keys[sample.item_labels >= 0])) == rows.few.count()
    assert len(sample.keys) < 200


def spread_and_train(job, epochs=None):
    comm = Communicator.current()
    if epochs:
        return train_until(job, epochs, ExtendedBatches(job, comm))
    trainer = Trainer(job, comm, batches=ExtendedBatches(job, comm))
    return {name: value.numpy() for name, value in trainer.run().model.items()}


@pytest.fixture
def job(tmp_path):
    table = documents()
    table = table.append_column("few", [table["topic"].to_pylist()[:8] + [None] * 152])
    job = prepare(make_dataset(table, tmp_path, text="text", label="few"), other=True).job
    assert job.add_labels
    return job


def test_two_workers_learn_what_one_does(job, on_two_workers):
    expected, (first, second) = spread_and_train(job), on_two_workers(spread_and_train, job)
    np.testing.assert_equal(first, second)
    for name, value in expected.items():
        np.testing.assert_allclose(first[name], value, atol=1e-3)


def test_a_resumed_run_ends_with_the_same_weights(job, tmp_path):
    expected, job = spread_and_train(job), replace(job, checkpoint=Location.of(tmp_path / "last"))
    spread_and_train(job, epochs=1)
    assert Checkpoint.read(job.checkpoint).state.epoch == 1
    np.testing.assert_equal(spread_and_train(job), expected)


def test_labels_overrule_a_phrase_that_stands_in_other_topics_too():
    by_phrase, labels = np.array([0, 0, 0, 0, 1, 1, 2, -1]), np.array([0, 1, 1, -1, 1, -1, -1, 2])
    assert unless_contradicted(by_phrase, labels).tolist() == [-1, -1, -1, -1, 1, 1, 2, -1]

"""The teachers here read words and vectors. tests/encoders/test_pretrained.py has a network."""

import re

import numpy as np
import pytest

import scaleda
from scaleda.estimators.base import saved_model
from tests.corpora import TOPICS, documents, pins, reviews, tweets
from tests.support import write

TWEETS = {"text": "text", "group": "author", "id": "id"}


def with_vectors(rows):
    """A second part that says nothing, so that a document becomes one item."""
    return rows.append_column("vector", [[[1.0, n % 2] for n in range(len(rows))]])


@pytest.mark.parametrize("labels", [{"label": "topic"}, {}], ids=["labelled", "discovered"])
def test_a_student_keeps_the_topics_and_gives_the_answers(labels, cli, tmp_path):
    teacher = scaleda.LogisticLDA(4).fit(tweets(), **TWEETS, **labels)
    teacher.save(tmp_path / "teacher")
    cli("topics", "rename", tmp_path / "teacher", teacher.topics_[0]["topic"], "First")
    rows = write(tweets(600, seed=1).select(["author", "text"]), tmp_path / "rows.parquet")
    said = cli(
        "distill", tmp_path / "teacher", rows, "--no-track", "--out", tmp_path / "student"
    ).err
    teacher, student = (scaleda.load(tmp_path / name) for name in ("teacher", "student"))
    assert saved_model(student).topics == saved_model(teacher).topics
    assert student.topics_[0]["name"] == "First"

    new = tweets(seed=2, purity=0.5)
    agreement = np.mean(student.predict(new) == teacher.predict(new))
    reported = re.search(r"held-out groups, it agrees .* ([\d.]+)% of items", said)[1]
    assert agreement > 0.95
    assert float(reported) == pytest.approx(100 * agreement, abs=4)
    assert "times as fast" in said


@pytest.mark.parametrize("label", ["tags", "rating"])
def test_tags_and_numbers_are_distilled_from_the_text_of_several_parts(label):
    teacher = scaleda.LogisticLDA().fit(
        with_vectors(reviews()), text="text", vector="vector", label=label
    )
    student = teacher.distill(with_vectors(reviews(800, seed=1)).select(["text", "vector"]))
    new = reviews(seed=2)
    assert student.score(new, new[label].to_pylist()) > 0.9
    assert student.imitation_["agreement"]["groups"] > 0.9


def test_a_student_is_calibrated_without_a_label():
    def noisy(count, seed):
        rows, random = with_vectors(documents(count, seed)), np.random.default_rng(seed)
        labels = np.where(random.random(count) < 0.4, random.choice(TOPICS, count), rows["topic"])
        return rows.append_column("noisy", [labels])

    teacher = scaleda.LogisticLDA(validation=0.4).fit(
        noisy(1000, 0), text="text", vector="vector", label="noisy"
    )
    student, new = teacher.distill(noisy(1000, 1).select(["text", "vector"])), noisy(1000, 2)
    assert not saved_model(student).uncalibrated
    confidence = np.mean(student.assign(new).groups["confidence"])
    assert confidence == pytest.approx(student.score(new, new["noisy"]), abs=0.06)


def test_what_cannot_be_distilled_is_explained(tweet_model):
    with pytest.raises(scaleda.ScaledaError, match="has no text column"):
        scaleda.LogisticLDA(epochs=1, folds=0).fit(pins(8), vector="vector", label="topic").distill(
            pins(8)
        )
    with pytest.raises(scaleda.ScaledaError, match="belong to its words"):
        scaleda.LDA(2, epochs=1, folds=0).fit(documents(20), text="text").distill(documents(20))
    with pytest.raises(scaleda.ScaledaError, match="topics cannot be set"):
        tweet_model.distill(tweets(8), settings={"topics": 9})


@pytest.mark.engines
def test_a_student_is_promoted_against_its_teacher(cli, tmp_path):
    known, new = (write(tweets(200, seed), tmp_path / f"{seed}.parquet") for seed in (0, 1))
    columns = "--text text --group author --label topic".split()
    cli("train", "logistic-lda", known, *columns, "--register", "posts")
    assert (
        "@challenger" in cli("distill", "models:/posts@champion", known, "--register", "posts").err
    )
    assert cli("promote", "posts", new, "--margin", -0.03).out.strip() == "models:/posts/2"
